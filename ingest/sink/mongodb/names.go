package mongodb

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
)

const srvScheme = "mongodb+srv://"

// Namespace names a collection.
type Namespace struct{ Database, Collection string }

func (n Namespace) String() string { return n.Database + "." + n.Collection }

// ValidateDatabase says why MongoDB would refuse to store in a database of this name.
func ValidateDatabase(name string) error {
	switch {
	case name == "" || len(name) > 63:
		return errors.New("a database name has 1 to 63 bytes")
	case strings.ContainsAny(name, "/\\. \"$\x00"):
		return errors.New(`a database name has no space and none of / \ . " $`)
	case name == "admin" || name == "config" || name == "local":
		return errors.New("MongoDB keeps this database for itself; use another")
	}
	return nil
}

// ValidateCollection says why MongoDB would refuse a collection of this name.
func ValidateCollection(name string) error {
	switch {
	case name == "" || len(name) > 190: // with any database, within the 255 of a namespace
		return errors.New("a collection name has 1 to 190 bytes")
	case strings.ContainsAny(name, "$\x00") || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "system."):
		return errors.New(`a collection name has no $ and does not start with "." or "system."`)
	}
	return nil
}

// ValidateURI says why uri cannot be used, without asking DNS and without
// quoting its password.
func ValidateURI(uri string) error {
	_, err := parseOffline(uri)
	return err
}

// parseOffline parses uri as if it named its hosts itself, because the driver
// resolves a mongodb+srv name while it parses.
func parseOffline(uri string) (*connstring.ConnString, error) {
	rest, srv := strings.CutPrefix(uri, srvScheme)
	if srv {
		uri = "mongodb://" + rest
	}
	parsed, err := connstring.Parse(uri)
	if err == nil {
		if srv {
			uri = regexp.MustCompile(`(?i)\bsrv(MaxHosts|ServiceName|AllowedHostsSuffix)=[^&;]*`).ReplaceAllString(uri, "")
		}
		if parsed.WNumberSet && parsed.WNumber == 0 {
			return nil, errors.New("w=0 hides failed writes, so messages would be lost; remove it, or use w=1 or w=majority")
		}
		err = options.Client().ApplyURI(uri).Validate()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; write mongodb://user:password@host:27017/?option=value, with any of : / ? # @ %% in the password percent-encoded", err)
	case srv && (len(parsed.Hosts) > 1 || strings.Contains(parsed.Hosts[0], ":")):
		return nil, errors.New("mongodb+srv takes one host name and no port")
	}
	return parsed, nil
}

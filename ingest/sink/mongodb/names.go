package mongodb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
)

const (
	srvScheme = "mongodb+srv://"
	// writeTimeoutOption is one that the driver has dropped, and we still apply.
	writeTimeoutOption = "wtimeoutms"
)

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

// IgnoredOptions returns the options of a valid uri that have no effect, in lower case.
func IgnoredOptions(uri string) []string {
	parsed, err := parseOffline(uri)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(parsed.UnknownOptions)), func(option string) bool {
		return option == writeTimeoutOption || strings.HasPrefix(option, "offlinesrv")
	})
}

// srvOptions are those that the driver takes only with mongodb+srv. A prefix hides them from it.
const srvOptions = `(?i)\bsrv(MaxHosts|ServiceName|AllowedHostsSuffix)=`

// parseOffline parses uri as if it named its hosts itself, because the driver
// resolves a mongodb+srv name while it parses.
func parseOffline(uri string) (*connstring.ConnString, error) {
	const form = "write mongodb://user:password@host:27017/?option=value, with any of : / ? # @ % in the password percent-encoded"
	if strings.Count(uri, "@") > 1 { // the driver may take a part of the password for the host, which logs show
		return nil, errors.New("it has more than one @; " + form)
	}
	rest, srv := strings.CutPrefix(uri, srvScheme)
	if srv {
		uri = "mongodb://" + regexp.MustCompile(srvOptions).ReplaceAllString(rest, "offline$0")
	}
	parsed, err := connstring.Parse(uri)
	if err == nil && parsed.WNumberSet && parsed.WNumber == 0 {
		return nil, errors.New("w=0 hides failed writes, so messages would be lost; remove it, or use w=1 or w=majority")
	}
	if err == nil {
		err = options.Client().ApplyURI(uri).Validate()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; %s", err, form)
	case srv && (len(parsed.Hosts) > 1 || strings.Contains(parsed.Hosts[0], ":")):
		return nil, errors.New("mongodb+srv takes one host name and no port")
	}
	parsed.SRVServiceName = cmp.Or(append(parsed.UnknownOptions["offlinesrvservicename"], "mongodb")...)
	return parsed, nil
}

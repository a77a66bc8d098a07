package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"

	"github.com/spillway-edge/spillway/ingest/health"
)

// The server's error codes that the daemon acts on.
const (
	unauthorized         = 13
	overflow             = 15
	authenticationFailed = 18
	invalidBSON          = 22
	NamespaceNotFound    = 26
	NamespaceExists      = 48
	invalidNamespace     = 73
	notSupportedOnView   = 166
	atlasError           = 8000
	objectTooLarge       = 10334
	duplicateKey         = 11000
	databaseDifferCase   = 13297
)

// documentFaults are the errors of one document that no retry can mend. All others
// are retried, so that no outage is ever taken for a bad message.
var documentFaults = []int64{
	overflow, invalidBSON, objectTooLarge, 17419, 17420, // too deep or too large
	2, 52, 53, 66, // a value, a field name or an _id that is not allowed
	121,                                      // the validator
	duplicateKey,                             // on an index other than _id
	171, 201, 16746, 16766, 5930501, 7246301, // arrays that an index cannot take
	16732, 16733, 17261, 17262, // a text index
	13026, 13027, 13067, 13068, 13654, 16433, 16804, // a 2d index
	16755, 16756, 167551, 183493, 183934, // a 2dsphere index
}

var (
	// ErrDown is in the error of a command that failed because the link is down.
	ErrDown = errors.New("MongoDB is away")
	// errRights stands for a refusal that is foreseen from the user's privileges.
	errRights = errors.New("the user lacks a right")
	// ErrUnconfirmed is in the error of a write that the server has made, but could still take back.
	ErrUnconfirmed = errors.New("the write concern is not met")
)

// Code returns the server's code for err, or 0.
func Code(err error) int {
	e, _ := errors.AsType[driver.Error](err)
	return int(e.Code)
}

// IsDuplicate reports whether a command failed on a unique index.
func IsDuplicate(err error) bool { return Code(err) == duplicateKey }

// IsDenied reports whether the server is well but will not let the daemon use the collection.
func IsDenied(err error) bool {
	return IsRefused(err) && slices.Contains([]int{unauthorized, invalidNamespace, notSupportedOnView, atlasError, databaseDifferCase}, Code(err))
}

// failsOnContent reports whether a whole command failed because of a document in it.
func failsOnContent(err error) bool {
	code := Code(err)
	return code == overflow || code == invalidBSON || code == objectTooLarge || errors.Is(err, driver.ErrDocumentTooLarge)
}

// repeatsID tells "already stored" from a conflict on some other unique index.
func repeatsID(e driver.WriteError) bool {
	pattern, _ := e.Raw.Lookup("keyPattern").DocumentOK()
	keys, _ := pattern.Elements() // an absent pattern has none
	return e.Code == duplicateKey && len(keys) == 1 && keys[0].Key() == "_id"
}

func refusal(e driver.WriteError) string {
	reason := fmt.Sprintf("%s (code %d)", e.Message, e.Code)
	if details, ok := e.Details.Lookup("details").DocumentOK(); ok { // which rule of the validator
		reason += ": " + bson.Raw(details).String()
	}
	return reason
}

// IsRefused reports whether err is the reply of a server that is otherwise well.
func IsRefused(err error) bool {
	if errors.Is(err, ErrDown) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	if e, ok := errors.AsType[driver.Error](err); ok {
		return e.Code != 0 && !e.NotPrimary() && !e.NodeIsRecovering()
	}
	_, ok := errors.AsType[driver.WriteCommandError](err)
	return ok || errors.Is(err, errRights)
}

func isAuth(err error) bool {
	_, signingIn := errors.AsType[*auth.Error](err)
	code := Code(err)
	return code == authenticationFailed || signingIn && code == atlasError
}

// hungUpOnTLS is how a server without TLS answers it. The driver does not pass on
// at what stage, so one that has ever answered is taken to have died instead.
func (l *Link) hungUpOnTLS(err error) bool {
	return l.parsed.SSL && !l.reached.Load() && health.HungUp(err)
}

// Diagnose turns an error of the link or of a command into its cause and remedy.
func (l *Link) Diagnose(err error) health.Problem {
	problem := func(code, what, remedy string) health.Problem {
		return health.Problem{Code: "mongo-" + code, Message: fmt.Sprintf("%s %s: %v", l.peer.Name, what, err), Remedy: remedy}
	}
	e, _ := errors.AsType[driver.Error](err)
	switch {
	case isAuth(err):
		return problem("credentials", "refuses the credentials", "Correct the user, the password and authSource in mclient.connection-string.")
	case e.Code == unauthorized, errors.Is(err, errRights):
		return problem("rights", "denies access",
			"Put a user in mclient.connection-string, and grant it the role readWrite on each database that the configuration names.")
	case errors.Is(err, errNoPrimary), e.NotPrimary(), e.NodeIsRecovering():
		return problem("no-primary", "has no primary", "An election takes seconds. If this lasts, bring back a majority of the replica set, and list all members in mclient.connection-string.")
	case errors.Is(err, errWrongSet):
		return problem("replica-set", "is not the expected deployment", "Correct replicaSet and the hosts in mclient.connection-string.")
	case errors.Is(err, ErrUnconfirmed):
		return problem("write-concern", "does not confirm writes", "Bring back the replica set's missing members, or lower w in mclient.connection-string.")
	case l.hungUpOnTLS(err):
		return problem("tls", "hung up on TLS", "Check that the server has TLS on at this port, and whether it wants a client certificate.")
	case e.Code == notSupportedOnView, e.Code == databaseDifferCase, e.Code == invalidNamespace:
		return problem("collection", "cannot store in a sink's collection", "Correct the sink's database and collection. It cannot be a view, and the case of a database's name matters.")
	case e.Code != 0 && !errors.Is(err, context.DeadlineExceeded):
		return problem("error", "reports an error", "Read the server's log. Messages wait in the buffer meanwhile.")
	default:
		return l.peer.Diagnose(err)
	}
}

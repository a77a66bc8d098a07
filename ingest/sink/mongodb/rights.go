package mongodb

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Right is an action, such as "insert", on a collection.
type Right struct {
	Namespace
	Action string
}

type privilege struct {
	Resource struct {
		// An empty name means any. A resource without them is not a collection.
		Database   *string `bson:"db"`
		Collection *string `bson:"collection"`
		Any        bool    `bson:"anyResource"`
	} `bson:"resource"`
	Actions []string `bson:"actions"`
}

// CheckRights names the first of rights that the user lacks. It writes nothing.
func (l *Link) CheckRights(ctx context.Context, rights []Right) error {
	var status struct {
		AuthInfo struct {
			Users      []bson.Raw  `bson:"authenticatedUsers"`
			Privileges []privilege `bson:"authenticatedUserPrivileges"`
		} `bson:"authInfo"`
	}
	if err := l.Command(ctx, "admin", bson.D{{Key: "connectionStatus", Value: 1}, {Key: "showPrivileges", Value: true}}, &status); err != nil {
		return err
	}
	if len(status.AuthInfo.Users) == 0 { // then the server allows either everything or nothing
		return l.Command(ctx, "admin", bson.D{{Key: "listDatabases", Value: 1}, {Key: "nameOnly", Value: true}}, nil)
	}
	for _, right := range rights {
		if !slices.ContainsFunc(status.AuthInfo.Privileges, right.grantedBy) {
			return fmt.Errorf("%w: %s on %s", errRights, right.Action, right.Namespace)
		}
	}
	return nil
}

func (r Right) grantedBy(p privilege) bool {
	covers := func(pattern *string, name string) bool { return pattern != nil && (*pattern == "" || *pattern == name) }
	return (p.Resource.Any || covers(p.Resource.Database, r.Database) && covers(p.Resource.Collection, r.Collection)) &&
		(slices.Contains(p.Actions, r.Action) || slices.Contains(p.Actions, "anyAction"))
}

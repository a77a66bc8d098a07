package api

import (
	"slices"

	"github.com/spillway-edge/spillway/ingest/topic"
)

// publicRole in the ACL opens its filters to anyone.
const publicRole = "$unauthenticated"

// account is a user as one configuration has it. It never changes.
type account struct {
	UserID string   `json:"userid"`
	Roles  []string `json:"roles"`
	// Filters are all that the ACL grants the roles and the public.
	Filters []string `json:"filters"`

	secret *secret // nil for the anonymous account
}

func (a *account) anonymous() bool { return a.secret == nil }

// grants reports whether one of the account's filters contains filter.
func (a *account) grants(filter string) bool {
	return slices.ContainsFunc(a.Filters, func(granted string) bool { return topic.Contains(granted, filter) })
}

// users are the accounts of one configuration.
type users struct {
	byID    map[string]*account // the anonymous one is under ""
	byToken map[digest]*account
}

// newUsers keeps the secrets of old that have not changed, so that a reload signs nobody out.
func newUsers(o *Options, old *users) *users {
	all := &users{byID: map[string]*account{}, byToken: map[digest]*account{}}
	add := func(userid string, roles []string, secret *secret) *account {
		filters := append([]string{}, o.Authorizer.ACL[publicRole]...)
		for _, role := range roles {
			filters = append(filters, o.Authorizer.ACL[role]...)
		}
		slices.Sort(filters)
		all.byID[userid] = &account{userid, append([]string{}, roles...), slices.Compact(filters), secret}
		return all.byID[userid]
	}
	for i := range o.Users {
		u := &o.Users[i]
		secret := newSecret(u)
		if was := old.byID[u.UserID]; was != nil && !was.anonymous() && was.secret.configured == secret.configured {
			secret = was.secret
		}
		if a := add(u.UserID, u.Roles, secret); u.Token != "" {
			all.byToken[digestOf(string(u.Token))] = a
		}
	}
	add("", nil, nil)
	return all
}

// stillAllow reports whether whoever signed in as was may still read filters.
func (u *users) stillAllow(was *account, filters []string) bool {
	now := u.byID[was.UserID]
	return now != nil && now.secret == was.secret && !slices.ContainsFunc(filters, func(f string) bool { return !now.grants(f) })
}

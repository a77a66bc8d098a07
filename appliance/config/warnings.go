package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-edge/spillway/api"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

// mqtt5Keys have no effect over MQTT 3.1.1.
var mqtt5Keys = []string{
	"mqtt-client.session-expiry-seconds",
	"mqtt-client.receive-maximum",
	"mqtt-client.will.delay-seconds",
	"mqtt-client.will.message-expiry-seconds",
}

// Warnings names the settings that are legal but surely unintended. No two have the same code.
func (c *Config) Warnings() []health.Problem {
	var found warnings
	if !c.places[""].set {
		found.add("config-empty", "the configuration is empty, so every key has its default", "If the file was lost, restore it.")
	}
	if !c.Client.Enabled {
		found.add("config-client-off", "mqtt-client is switched off, so no message arrives and the daemon is never ready",
			"Set mqtt-client.enabled to true.")
	}
	c.warnAboutStorage(&found)
	c.warnAboutHTTP(&found)

	ignored := slices.DeleteFunc(slices.Clone(mqtt5Keys), func(key string) bool { return !c.places[key].set })
	if c.Client.ProtocolVersion == "3" && len(ignored) > 0 {
		found.add("config-mqtt5-keys", "MQTT 5 keys have no effect under MQTT 3.1.1: "+strings.Join(ignored, ", "),
			"Remove them, or set mqtt-client.protocol-version to auto or 5.")
	}
	return found
}

func (c *Config) warnAboutStorage(found *warnings) {
	if c.Writer.Enabled && !c.Stores() {
		found.add("config-no-sinks", "there are no sinks, so nothing is stored",
			"Add an entry to mqtt-mongo-writer.mongo-sink, or set mqtt-mongo-writer.enabled to false.")
	}
	if ignored := mongodb.IgnoredOptions(string(c.Mongo.ConnectionString)); len(ignored) > 0 {
		found.add("config-mongo-options", fmt.Sprintf("mclient.connection-string has options that have no effect: %q", ignored),
			"Correct their spelling, or remove them.")
	}
	if c.Profile != Durable || !c.Stores() {
		return
	}
	for i, sink := range c.Writer.Sinks {
		if sink.QoS == 0 {
			found.add("config-durable-qos0",
				fmt.Sprintf("the profile is durable, but mongo-sink[%d] has QoS 0, which the broker never sends again", i),
				"Set the sink's qos to 1 or 2.")
			break
		}
	}
	if c.Client.CleanSession || c.Client.SessionExpiry == 0 && c.Client.ProtocolVersion != "3" {
		found.add("config-durable-clean-session",
			"the profile is durable, but with a clean session the broker keeps nothing while the daemon is away",
			"Set mqtt-client.clean-session to false, and session-expiry-seconds above 0.")
	}
}

func (c *Config) warnAboutHTTP(found *warnings) {
	http := &c.API
	if !http.HTTP.Enabled && http.HTTPS == nil {
		return
	}
	if len(http.Users) == 0 && len(http.Authorizer.ACL["$unauthenticated"]) == 0 {
		found.add("config-no-users", "there are no users, so nobody can sign in over HTTP",
			"Make an entry for users with: spillway user NAME --role ROLE")
	}
	if i := slices.IndexFunc(http.Users, func(u api.User) bool { return api.IsBcrypt(u.Password) }); i >= 0 {
		found.add("config-hash-as-password",
			fmt.Sprintf("users[%d].password looks like a bcrypt hash, so only the hash itself signs in", i),
			"Rename the key to password-hash.")
	}
	granted := 0
	for _, filters := range http.Authorizer.ACL {
		granted += len(filters)
	}
	if granted == 0 && (http.REST.Enabled || http.SSE.Enabled) {
		found.add("config-empty-acl", "the ACL is empty, so REST and SSE refuse every topic",
			"List the topic filters of each role in mqtt-topic-authorizer.acl.")
	}
	switch {
	case !http.REST.Enabled:
	case !c.Router.Cache:
		found.add("config-rest-no-cache", "the last-value cache is off, so REST answers 404 for every topic",
			"Set mqtt-router.last-message-cache to true, or mqtt-rest.enabled to false.")
	case !c.Stores() && len(c.Router.Subscriptions) == 0:
		found.add("config-rest-unsubscribed", "nothing is subscribed, so REST has a value only while an SSE client watches its topic",
			"List the topics in mqtt-router.subscriptions, or set mqtt-rest.enabled to false.")
	}
}

type warnings []health.Problem

func (w *warnings) add(code, message, remedy string) {
	*w = append(*w, health.Problem{Code: code, Message: message, Remedy: remedy, Notice: true})
}

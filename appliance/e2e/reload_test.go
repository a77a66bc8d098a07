package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

// hangUp sends SIGHUP, and waits until the log has text once more.
func (g *gateway) hangUp(text string) {
	g.t.Helper()
	before := strings.Count(g.Log(), text)
	g.Signal(syscall.SIGHUP)
	g.Await(text, func() bool { return strings.Count(g.Log(), text) > before })
}

func TestReloadUnderLoadDropsNothing(t *testing.T) {
	t.Parallel()
	each(t, []string{"telemetry", "durable"}, func(t *testing.T, profile string) {
		const rounds, perRound = 8, 100
		g := newGateway(t)
		g.set(`profile: %s`, profile)
		g.start()
		stream, publisher := g.Stream("/mqtt-sse?topic=sensors/a"), g.broker.Client()
		for round := range rounds {
			g.set(`mqtt-topic-authorizer: {acl: {role%d: [a]}}`, round)
			for _, payload := range numbered(round*perRound, (round+1)*perRound) {
				rig.Check(t, publisher.Publish(rig.Message{Topic: "sensors/a", Payload: []byte(payload), QoS: 1}))
			}
			rig.Check(t, publisher.Flush())
			g.hangUp("configuration reloaded")
		}
		all := numbered(0, rounds*perRound)
		g.wantStored(all...)
		wantEqual(t, "streamed", stream.Messages(len(all)), all)
	})
}

func TestReloadClosesStreamsThatAreNoLongerAllowed(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`
users: [{userid: tester, token: %s, roles: [admin]}, {userid: gone, token: gone, roles: [admin]}, {userid: hmi, token: hmi, roles: [reader]}]
mqtt-topic-authorizer: {acl: {reader: ["sensors/#"]}}`, token)
	g.start()
	userRemoved := g.Stream("/mqtt-sse?topic=sensors/a", "Authorization: Bearer gone")
	grantRemoved := g.Stream("/mqtt-sse?topic=sensors/b", "Authorization: Bearer hmi")
	allowed := g.Stream("/mqtt-sse?topic=sensors/a", "Authorization: Bearer hmi")

	g.set(`
users: [{userid: tester, token: %s, roles: [admin]}, {userid: hmi, token: hmi, roles: [reader]}]
mqtt-topic-authorizer: {acl: {reader: [sensors/a]}}`, token)
	g.hangUp("configuration reloaded")
	g.Await("the two streams to end", func() bool { return userRemoved.Ended() && grantRemoved.Ended() })
	g.publish("sensors/a", "after")
	wantEqual(t, "streamed", allowed.Messages(1), []string{"after"})
	if r := g.Get("/mqtt/stats", "Authorization: Bearer gone"); r.Status != http.StatusUnauthorized {
		t.Errorf("the removed user gets %d", r.Status)
	}
}

func TestReloadOfABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.start()
	stream := g.Stream("/mqtt-sse?topic=sensors/a")
	g.set(`{users: [], mqtt-sse: {default-qos: 3}}`)
	g.hangUp("mqtt-sse.default-qos is")
	g.publish("sensors/a", "after")
	wantEqual(t, "streamed", stream.Messages(1), []string{"after"})
	g.wantStored("after") // which signs in as a user that the bad file removes
}

func TestReloadAppliesTheLogLevelAndVariablesAndNamesTheRest(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	dir := t.TempDir()
	g.set(`{logging: {log-level: error}, users: [{userid: tester, token: "${TOKEN}", roles: [admin]}]}`)
	g.Args = append(g.Args, "--env-file", rig.WriteFile(t, dir, "env", "TOKEN="+token))
	g.Env = append(g.Env, "TOKEN="+token) // as systemd passes it, from the same file
	g.start()
	if log := g.Log(); log != "" {
		t.Fatalf("at the level error, the log has:\n%s", log)
	}

	g.Token = "rotated"
	rig.WriteFile(t, dir, "env", "TOKEN=rotated")
	g.set(`{logging: {log-level: info}, profile: durable, mqtt-client: {keep-alive-seconds: 5}}`)
	g.hangUp("need a restart: profile, mqtt-client.keep-alive-seconds")
	if profile := getJSON[struct{ Profile string }](g, "/mqtt/status").Profile; profile != "telemetry" {
		t.Errorf("the profile is now %s", profile)
	}
	g.awaitProblem("config-needs-restart")

	g.set(`{profile: ~, mqtt-client: {keep-alive-seconds: ~}}`)
	g.hangUp("problem resolved")
	if g.hasProblem("config-needs-restart") {
		t.Error("status asks for a restart after the changes were taken back")
	}
}

package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/spillway-edge/spillway/ingest/setting"
)

func mustParse(t *testing.T, yaml string) *Config {
	t.Helper()
	c, err := Parse([]byte(yaml))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, yaml)
	}
	return c
}

func wantSame(t *testing.T, yaml, as string) {
	t.Helper()
	got, want := mustParse(t, yaml), mustParse(t, as)
	got.places, want.places = nil, nil
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%q differs from %q in %v", yaml, as, got.NeedsRestart(want))
	}
}

func TestReadsEveryKindOfValue(t *testing.T) {
	c := mustParse(t, string(read(t, "testdata/full.yaml")))
	sink := c.Writer.Sinks[0]
	got := fmt.Sprintln(c.Profile, c.Client.ClientID, c.API.HTTP.Port, string(c.API.Users[0].Password), c.API.Authorizer.ACL,
		c.Client.ProtocolVersion, c.Client.MaxMessageBytes, c.Client.Will.Retain, *c.API.SSE.Pipeline[0].Stages[0].JSONPath,
		sink.QoS, sink.PayloadFormat, c.Writer.Buffer.Capacity, c.Writer.Buffer.Strategy, c.WAL.MaxBytes)
	want := "durable spillway-line-3 8081 0123 map[reader:[sensors/#]] 5 1048576 true $.value 2 raw 25000 blocking-queue 2147483648\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestFilesFromWindowsReadTheSame(t *testing.T) {
	unix := string(read(t, "testdata/full.yaml"))
	windows := "\ufeff" + strings.ReplaceAll(unix, "\n", "\r\n")
	wantSame(t, windows, unix)
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	wantSame(t, string(wide), unix)
}

func TestSpellingsThatMeanTheSame(t *testing.T) {
	t.Setenv("SPILLWAY_TEST_PORT", "81")
	for _, same := range [][2]string{
		{"# nothing\n", ""},
		{"---\nprofile: durable\n...\n---\n", "profile: durable"},
		{"profile: ~\nmqtt-client:\nwal: {max-bytes: null}\nhttps-listener: ~\nusers:\nplugins-args:", ""},
		{"core:\n  name: # the host name", ""},
		{"profile: DURABLE", "profile: durable"},
		{`http-listener: {port: "81"}`, "http-listener: {port: 81}"},
		{`http-listener: {port: 081}`, "http-listener: {port: 81}"},
		{`http-listener: {port: "${SPILLWAY_TEST_PORT}"}`, "http-listener: {port: 81}"},
		{"mqtt-client: {session-expiry-seconds: 0xFFFFFFFF}", ""},
		{"mqtt-client: {tls: Yes, clean-session: 'true'}", "mqtt-client: {tls: true, clean-session: true}"},
		{"wal: {max-bytes: 1.5 gb, min-free-bytes: 64MiB}", "wal: {max-bytes: 1610612736, min-free-bytes: 67_108_864}"},
		{"plugins-args: {mqtt-sse: {default-qos: 2}}", "mqtt-sse: {default-qos: 2}"},
		{"wal: {enabled: true}\nmqtt-status: {enabled: true}", ""},
		{"https-listener: {enabled: false, port: 1}\nmqtt-client: {will: {enabled: false}}", ""},
		{
			"x-sink: &sink {topic: a, database: d, collection: c, qos: 2}\nmqtt-mongo-writer: {mongo-sink: [*sink, {topic: b, <<: *sink}]}",
			"mqtt-mongo-writer: {mongo-sink: [{topic: a, database: d, collection: c, qos: 2}, {topic: b, database: d, collection: c, qos: 2}]}",
		},
	} {
		wantSame(t, same[0], same[1])
	}
}

func TestTextStaysAsTyped(t *testing.T) {
	secretFile := filepath.Join(t.TempDir(), "secret")
	write(t, secretFile, "from ${file} \r\n")
	t.Setenv("SPILLWAY_TEST", "a: b # ${NOT_AGAIN}")
	for typed, want := range map[string]setting.Secret{
		"0123": "0123", "1e3": "1e3", "0x1F": "0x1F", "1.50": "1.50", "no": "no", "TRUE": "TRUE", "2024-01-01": "2024-01-01",
		`"~"`: "~", "'null'": "null", "!!str null": "null", "$2a$10$x": "$2a$10$x", "pa$$word$": "pa$$word$", "a#b": "a#b",
		"$${HOME}":                   "${HOME}",
		"<${SPILLWAY_TEST}>":         "<a: b # ${NOT_AGAIN}>",
		"${file:" + secretFile + "}": "from ${file} ",
	} {
		if got := mustParse(t, "mqtt-client:\n  username: u\n  password: "+typed).Client.Password; got != want {
			t.Errorf("password: %s is %q, want %q", typed, string(got), string(want))
		}
	}
}

func TestReadsAFileInRESTHeartsStyle(t *testing.T) {
	c := mustParse(t, string(read(t, "testdata/restheart.yaml")))
	if c.Client.ClientID != "restheart-default" || c.Client.Will != nil || c.Writer.Enabled || c.Router.Subscriptions[0].QoS != 1 {
		t.Errorf("got %+v", c)
	}
}

func TestStateDir(t *testing.T) {
	here, _ := os.Getwd()
	for _, c := range []struct{ yaml, systemd, xdg, want string }{
		{"state-dir: /a", "/b", "/c", "/a"},
		{"state-dir: a", "", "", filepath.Join(here, "a")},
		{"", "/b:/other", "/c", "/b"},
		{"", "", "/c", "/c/spillway"},
		{"", "", "", "/home/operator/.local/state/spillway"},
	} {
		t.Setenv("HOME", "/home/operator")
		t.Setenv("STATE_DIRECTORY", c.systemd)
		t.Setenv("XDG_STATE_HOME", c.xdg)
		if got := mustParse(t, c.yaml).StateDir; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestStateDirOfAFaultyFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "spillway.yaml")
	for yaml, want := range map[string]string{
		"state-dir: /a\nprofile: wrong":     "/a",
		"state-dir: ${SPILLWAY_TEST_UNSET}": "",
		"state_dir: /a":                     "",
		"state-dir: /a\n\tprofile":          "",
	} {
		write(t, file, yaml)
		if got, err := StateDir(file); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", yaml, got, err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	const (
		hash   = "$2a$10$bU97j4Dr8XU8RzmmU/fQmeOwPn9dRypvNDVKrjQKei4XUgY1BraBy"
		access = "users: [{userid: a, token: b}]\nmqtt-topic-authorizer: {acl: {r: [a]}}\n"
		sinks  = "mqtt-mongo-writer: {mongo-sink: [{topic: a, database: d, collection: c}]}\n"
	)
	for yaml, want := range map[string]string{
		"":             "empty no-sinks no-users empty-acl rest-unsubscribed",
		access + sinks: "",
		"mqtt-mongo-writer: {enabled: false}\nhttp-listener: {enabled: false}":                    "",
		sinks + "mqtt-topic-authorizer: {acl: {$unauthenticated: [a]}}":                           "",
		access + "mqtt-router: {subscriptions: [{topic: a}]}":                                     "no-sinks",
		sinks + strings.Replace(access, "token: b", "password: "+hash, 1):                         "hash-as-password",
		access + sinks + "mclient: {connection-string: 'mongodb://db/?tsl=true'}":                 "mongo-options",
		access + sinks + "mqtt-client: {enabled: false}":                                          "client-off",
		access + sinks + "mqtt-router: {last-message-cache: false}":                               "rest-no-cache",
		access + sinks + "mqtt-client: {protocol-version: 3, receive-maximum: ~}":                 "",
		access + sinks + "mqtt-client: {protocol-version: 3, will: {topic: a, delay-seconds: 1}}": "mqtt5-keys",
		access + sinks + "profile: durable\nmqtt-client: {clean-session: true}":                   "durable-clean-session",
		access + sinks + "profile: durable\nmqtt-client: {session-expiry-seconds: 0}":             "durable-clean-session",
		access + strings.Replace(sinks, "topic", "qos: 0, topic", 1) + "profile: durable":         "durable-qos0",
	} {
		var codes []string
		for _, warning := range mustParse(t, yaml).Warnings() {
			codes = append(codes, strings.TrimPrefix(warning.Code, "config-"))
		}
		if got := strings.Join(codes, " "); got != want {
			t.Errorf("%s\ngot %q, want %q", yaml, got, want)
		}
	}
}

func TestNeedsRestart(t *testing.T) {
	got := mustParse(t, "").NeedsRestart(mustParse(t, `
profile: durable
logging: {log-level: debug, format: json}
cors-origins: []
users: [{userid: a, token: b}]
mqtt-topic-authorizer: {acl: {r: [a]}}
mqtt-sse: {default-qos: 2, pipeline: [{topic: a, stages: [{type: throttle}]}]}
mqtt-client: {will: {topic: a}}
mclient: {connection-string: "mongodb://db"}
`))
	want := []string{"profile", "logging.format", "mqtt-sse.default-qos", "mqtt-client.will", "mclient.connection-string"}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A renamed key must not silently drop out of the tables that name it.
func TestTablesNameRealKeys(t *testing.T) {
	declared := declaredKeys("", reflect.TypeFor[Config]())
	for _, key := range slices.Concat(reloadable, mqtt5Keys) {
		if !slices.Contains(declared, key) {
			t.Errorf("there is no key %s", key)
		}
	}
	for key := range restheartKeys {
		if slices.Contains(declared, key) || parent(key) != "" && !slices.Contains(declared, parent(key)) {
			t.Errorf("the advice for %s can never be given", key)
		}
	}
}

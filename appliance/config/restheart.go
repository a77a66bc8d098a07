package config

const restheartOnly = "is a RESTHeart setting with no meaning here; "

// restheartKeys says what to do about each key that only RESTHeart has.
var restheartKeys = map[string]string{
	"mqtt-client.tls-trust-store":              "export its certificates as PEM (keytool -list -rfc) and name that file in tls-ca-file",
	"mqtt-client.tls-trust-store-password":     "use tls-ca-file, a PEM file that needs no password",
	"mqtt-mongo-writer.buffer.max-wait-ms":     "remove it to wait for room without loss, or set strategy to drop-incoming or ring-buffer to drop instead",
	"mqtt-mongo-writer.buffer.overflow-action": "use strategy: blocking-queue, ring-buffer, drop-incoming or spill",
	"mqtt-mongo-writer.drain.max-retries": "remove it: an outage is retried for ever, starting at retry-delay-ms, " +
		"and a document that MongoDB refuses goes to dead-letter-collection at once",
	"mqtt-mongo-writer.dead-letter-file":  "use dead-letter-collection; if MongoDB refuses that too, they go to dead-letters.jsonl in state-dir",
	"mqtt-rest.uri":                       "the path is always /mqtt; rewrite it in a reverse proxy",
	"mqtt-sse.uri":                        "the path is always /mqtt-sse; rewrite it in a reverse proxy",
	"mqtt-stats.uri":                      "the path is always /mqtt/stats; rewrite it in a reverse proxy",
	"mqtt-rest.secure":                    "to open topics to anyone, grant them to the role $unauthenticated in mqtt-topic-authorizer.acl",
	"mqtt-sse.secure":                     "to open topics to anyone, grant them to the role $unauthenticated in mqtt-topic-authorizer.acl",
	"https-listener.keystore-path":        "use cert-file and key-file, both PEM",
	"https-listener.keystore-password":    "use cert-file and key-file, both PEM",
	"https-listener.certificate-password": "use cert-file and key-file, both PEM",
	"logging.log-to-console":              "the log always goes to standard error, and from there to the journal",
	"logging.log-to-file":                 "the log always goes to standard error, and from there to the journal",
	"fileRealmAuthenticator":              "list the accounts under users",
	"mongoRealmAuthenticator":             "list the accounts under users",
	"fileAclAuthorizer":                   "grant topics to roles in mqtt-topic-authorizer.acl",
	"mongoAclAuthorizer":                  "grant topics to roles in mqtt-topic-authorizer.acl",
	"mongo":                               "remove it: Spillway serves no MongoDB API, and its server is mclient.connection-string",
}

// isBlankWill recognises the way that RESTHeart's sample file says "no will".
func isBlankWill(path string, entries []entry) bool {
	blank := func(key string) bool {
		i := indexOfKey(entries, key)
		return i >= 0 && isNull(entries[i].value)
	}
	return path == "mqtt-client.will" && blank("topic") && blank("payload")
}

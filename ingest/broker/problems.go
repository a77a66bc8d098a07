package broker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/eclipse/paho.golang/packets"

	"github.com/spillway-edge/spillway/ingest/health"
)

// refusal is the MQTT 5 reason code of a CONNACK or DISCONNECT. The return codes
// of 3.1.1 are mapped to these.
type refusal byte

const (
	refusedVersion      refusal = 0x84
	refusedClientID     refusal = 0x85
	refusedCredentials  refusal = 0x86
	refusedUnauthorized refusal = 0x87
	refusedUnavailable  refusal = 0x88
	sessionTakenOver    refusal = 0x8E
)

func (r refusal) Error() string {
	text := (&packets.Connack{ReasonCode: byte(r)}).Reason()
	if text == "" {
		text = (&packets.Disconnect{ReasonCode: byte(r)}).Reason()
	}
	name, _, _ := strings.Cut(text, " - ")
	return fmt.Sprintf("%s (0x%02X)", name, byte(r))
}

var (
	errTLSFiles     = errors.New("cannot read the TLS files")
	errTLSHandshake = errors.New("TLS handshake")
)

// diagnose names the likely cause of a failed or lost connection.
func diagnose(o *Options, err error) health.Problem {
	peer := health.Peer{Code: "broker", Name: "the broker at " + o.URL, AddressKey: "mqtt-client.broker-url"}
	problem := func(code, what, remedy string) health.Problem {
		return health.Problem{Code: code, Message: fmt.Sprintf("%s %s: %v", peer.Name, what, err), Remedy: remedy}
	}
	var refused refusal
	switch {
	case errors.Is(err, refusedCredentials), errors.Is(err, refusedUnauthorized):
		return problem("broker-credentials", "refused our credentials", "Correct mqtt-client.username and password, or the broker's password file.")
	case errors.Is(err, refusedVersion):
		return problem("broker-protocol", "refused the protocol version", "Set mqtt-client.protocol-version to auto.")
	case errors.Is(err, refusedClientID):
		return problem("broker-client-id", "refused the client id "+o.ClientID, "Set a mqtt-client.client-id that the broker accepts.")
	case errors.As(err, &refused):
		return problem("broker-rejected", "turned the connection away", "Read the broker's log.")
	case errors.Is(err, errMalformed):
		return problem("broker-protocol", "sent something unreadable", "Check that the scheme and port of mqtt-client.broker-url belong to an MQTT listener.")
	case errors.Is(err, errTLSFiles):
		return problem("broker-tls", "was not tried", "Restore the files of mqtt-client.tls-ca-file, tls-cert-file and tls-key-file, readable by the service.")
	case errors.Is(err, errTLSHandshake) && health.HungUp(err):
		return problem("broker-tls", "hung up on TLS", "Check that the port of mqtt-client.broker-url is the broker's TLS listener.")
	}
	return peer.Diagnose(err)
}

func idConflict(clientID string) health.Problem {
	return health.Problem{
		Code:    "broker-client-id-conflict",
		Message: fmt.Sprintf("the broker keeps closing the connection: another client seems to use the client id %q", clientID),
		Remedy:  "Give each gateway its own mqtt-client.client-id or core.name.",
	}
}

var (
	sessionLost = health.Problem{
		Code:    "broker-session-lost",
		Message: "the broker forgot the session: what was published while the daemon was away is lost",
		Remedy:  "Turn on persistence in the broker, with a short autosave interval, and check mqtt-client.session-expiry-seconds.",
		Notice:  true,
	}
	sessionAbandoned = health.Problem{
		Code:    "broker-session-abandoned",
		Message: "the last run had sinks and this one has none, so what the broker has queued for them is discarded",
		Remedy:  "If that is a mistake, restore mqtt-mongo-writer. To pause storing and keep the queue, stop the daemon instead.",
		Notice:  true,
	}
	inheritedFilters = health.Problem{
		Code:    "broker-inherited-filters",
		Message: "the broker's session holds another program's filters; their copies are skipped, but they fill the broker's queue",
		Remedy:  "When nothing is being published, start once with mqtt-client.clean-session: true.",
		Notice:  true,
	}
	gaveUp = health.Problem{
		Code:    "broker-reconnect-off",
		Message: "the connection to the broker is lost, and reconnecting is switched off",
		Remedy:  "Restart the daemon, and remove mqtt-client.reconnect.enabled: false.",
	}
)

// oversize leaves the topic out, because users may read status whatever their ACL.
func oversize(o *Options, size uint32) health.Problem {
	return health.Problem{
		Code:    "message-too-large",
		Message: fmt.Sprintf("a message of %d bytes was skipped: the limit is %d", size, o.MaxMessageBytes),
		Remedy:  "Publish smaller messages, or raise mqtt-client.max-message-bytes. If a sink matches, a dead letter has the topic.",
		Notice:  true,
	}
}

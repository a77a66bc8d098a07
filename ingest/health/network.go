package health

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// Peer is a server that the daemon connects to.
type Peer struct {
	// Code starts the codes of its problems: "broker" or "mongo".
	Code string
	// Name is the peer in a sentence, without secrets: "the broker at plc:1883".
	Name string
	// AddressKey is the setting that says where it is.
	AddressKey string
}

// Diagnose turns a failure to reach the peer into its likely cause and remedy.
func (p Peer) Diagnose(err error) Problem {
	var (
		dns         *net.DNSError
		certificate *tls.CertificateVerificationError
		notTLS      tls.RecordHeaderError
		operation   *net.OpError
	)
	problem := func(code, what, remedy string) Problem {
		return Problem{Code: p.Code + "-" + code, Message: fmt.Sprintf("%s %s: %v", p.Name, what, err), Remedy: remedy}
	}
	switch {
	case errors.As(err, &dns):
		return problem("dns", "cannot be found in DNS", "Check the host name in "+p.AddressKey+" and this machine's DNS server.")
	case errors.As(err, &certificate):
		return problem("tls", "has a TLS certificate that cannot be trusted",
			"Give the CA file that signed it, use a host name that it lists, and check this machine's clock.")
	case errors.As(err, &notTLS):
		return problem("tls", "does not speak TLS on this port", "Check the port and the TLS setting in "+p.AddressKey+".")
	case errors.As(err, &operation) && operation.Op == "remote error": // how crypto/tls reports an alert
		return problem("tls", "refused the TLS handshake", "Check that the client certificate is set, valid and signed by a CA that the server trusts.")
	case errors.Is(err, syscall.ECONNREFUSED):
		return problem("refused", "refuses connections", "Start it, or correct the port in "+p.AddressKey+".")
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return problem("no-route", "has no route from this machine", "Check the cable, the uplink and the address in "+p.AddressKey+".")
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded), errors.Is(err, syscall.ETIMEDOUT):
		return problem("timeout", "does not answer", "Check the uplink, any firewall between the two, and that the server is not frozen.")
	default:
		return problem("unreachable", "dropped the connection", "Read the server's log, and check that "+p.AddressKey+" matches its port and TLS setting.")
	}
}

// HungUp reports whether err is the peer closing the connection without a word.
func HungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

package health

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAFlappingLinkDoesNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		mon := NewMonitor(zap.New(core))
		for range 3600 {
			mon.Raise("link", Problem{Code: "down"})
			if len(mon.Problems()) != 1 {
				t.Fatal("the problem is not listed")
			}
			mon.Clear("link")
			time.Sleep(time.Second)
		}
		if got := logs.Len(); got != 8 || len(mon.Problems()) != 0 {
			t.Errorf("an hour gave %d lines, want four problems and their ends; left: %v", got, mon.Problems())
		}
	})
}

func TestAnEventClearsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mon := NewMonitor(zap.NewNop())
		mon.RaiseFor("a", time.Minute, Problem{Code: "once"})
		before := len(mon.Problems())
		time.Sleep(time.Minute)
		if after := len(mon.Problems()); before != 1 || after != 0 {
			t.Errorf("%d problems before, %d after", before, after)
		}
	})
}

func TestDiagnoseTellsCausesApart(t *testing.T) {
	for err, want := range map[error]string{
		&net.DNSError{IsTimeout: true}:                     "x-dns",
		&tls.CertificateVerificationError{Err: io.EOF}:     "x-tls",
		&net.OpError{Op: "remote error", Err: io.EOF}:      "x-tls",
		&net.OpError{Op: "dial", Err: syscall.ENETUNREACH}: "x-no-route",
		syscall.ECONNREFUSED:                               "x-refused",
		context.DeadlineExceeded:                           "x-timeout",
		io.EOF:                                             "x-unreachable",
	} {
		if p := (Peer{Code: "x"}).Diagnose(fmt.Errorf("wrapped: %w", err)); p.Code != want || p.Remedy == "" {
			t.Errorf("%v gives %+v, want %s", err, p, want)
		}
	}
}

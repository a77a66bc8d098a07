package systemd

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestWatchdogIsFedOnlyWhileAlive(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "notify")
	manager, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer manager.Close()
	t.Setenv("NOTIFY_SOCKET", socket)
	t.Setenv("WATCHDOG_USEC", "4000")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	beats := 0
	Supervise(ctx, Service{
		Alive: func() bool {
			if beats++; beats == 3 {
				cancel()
			}
			return beats == 2
		},
		Status: func() string { return "two\nlines" },
	})

	const line = "STATUS=two; lines"
	want := []string{"READY=1", line, "WATCHDOG=1", line, line}
	var got []string
	_ = manager.SetReadDeadline(time.Now().Add(time.Minute))
	for datagram := make([]byte, 100); len(got) < len(want); {
		n, _, err := manager.ReadFrom(datagram)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(datagram[:n]))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

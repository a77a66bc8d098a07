package appliance

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/spillway-edge/spillway/ingest/health"
)

// controlSocket serves status and profiles to whoever can enter state-dir.
const controlSocket = "spillway.sock"

// socketPath names the socket through the open directory, because a socket's path
// is limited to 107 bytes and state-dir's is not.
func socketPath(dir *os.File) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), controlSocket)
}

// serveControl serves the socket until ctx ends. Messages flow without it.
func (d *Daemon) serveControl(ctx context.Context) {
	if err := d.control(ctx); ctx.Err() == nil {
		d.mon.Raise("control", health.Problem{
			Code: "status-socket", Message: "spillway status cannot reach this daemon: " + err.Error(),
			Remedy: "Check the free space and permissions of state-dir, and restart.", Notice: true,
		})
	}
}

func (d *Daemon) control(ctx context.Context) error {
	dir, err := os.Open(d.cfg.StateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	_ = os.Remove(socketPath(dir)) // left by a crash: we hold the directory's lock
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socketPath(dir))
	if err != nil {
		return err
	}
	// The socket outlives the lock, so on closing its name may be the next daemon's.
	listener.(*net.UnixListener).SetUnlinkOnClose(false)

	// Importing net/http/pprof would publish profiles on an embedding program's server.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(apiView{d}.StatusJSON()) })
	mux.HandleFunc("GET /debug/pprof/profile", serveCPUProfile)
	mux.HandleFunc("GET /debug/pprof/{name}", func(w http.ResponseWriter, r *http.Request) {
		if profile := pprof.Lookup(r.PathValue("name")); profile != nil {
			_ = profile.WriteTo(w, 0)
		} else {
			http.NotFound(w, r)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(listener)
}

func serveCPUProfile(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.ParseFloat(r.FormValue("seconds"), 64)
	if err == nil {
		err = pprof.StartCPUProfile(w)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds * float64(time.Second))):
	case <-r.Context().Done():
	}
}

// ReadStatus asks the daemon that runs on stateDir. If none does, the error is
// fs.ErrNotExist or syscall.ECONNREFUSED.
func ReadStatus(stateDir string) (Status, error) {
	dir, err := os.Open(stateDir)
	if err != nil {
		return Status{}, err
	}
	defer dir.Close()
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socketPath(dir))
		},
	}}
	response, err := client.Get("http://spillway/status")
	if err != nil {
		return Status{}, err
	}
	defer response.Body.Close()
	var status Status
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}

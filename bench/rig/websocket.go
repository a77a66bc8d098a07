package rig

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/coder/websocket"
)

// startWebSocket serves MQTT over WebSocket, at any path, in front of the plain
// listener at broker: conda-forge's Mosquitto is built without it. With certs it uses TLS.
func startWebSocket(t T, broker string, certs *Certs) (addr string) {
	t.Helper()
	addr = Loopback(Port(t))
	listener, err := net.Listen("tcp", addr)
	Check(t, err)
	if certs != nil {
		pair, err := tls.LoadX509KeyPair(certs.ServerCert, certs.ServerKey)
		Check(t, err)
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}})
	}
	server := &http.Server{ReadHeaderTimeout: Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bridge(w, r, broker)
	})}
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		_ = server.Close() // open bridges end with the broker
		wg.Wait()
	})
	return addr
}

func bridge(w http.ResponseWriter, r *http.Request, addr string) {
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}})
	if err != nil {
		return
	}
	defer func() { _ = ws.CloseNow() }()
	if ws.Subprotocol() != "mqtt" {
		return
	}
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	client := websocket.NetConn(r.Context(), ws, websocket.MessageBinary)
	var wg sync.WaitGroup
	wg.Go(func() {
		_, _ = io.Copy(client, broker)
		_ = client.Close()
	})
	_, _ = io.Copy(broker, client)
	_ = broker.Close()
	wg.Wait()
}

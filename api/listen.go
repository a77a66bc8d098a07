package api

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest/health"
)

type listener struct {
	net.Listener
	key string // of its block
}

// Listen opens the ports, all or none.
func (s *Server) Listen() error {
	if l := s.cfg.HTTP; l.Enabled {
		if err := s.listen("http-listener", l.Host, l.Port, nil); err != nil {
			return err
		}
	}
	if l := s.cfg.HTTPS; l != nil {
		return s.listen("https-listener", l.Host, l.Port, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.policy.Load().certificate, nil },
		})
	}
	return nil
}

func (s *Server) listen(key, host string, port int, secure *tls.Config) error {
	l, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		s.closeListeners()
		return fmt.Errorf("%s: %w; choose another host or port, or stop what uses it", key, err)
	}
	l = coarseListener{l}
	scheme := "http"
	if secure != nil {
		l, scheme = tls.NewListener(l, secure), "https"
	}
	s.listeners = append(s.listeners, listener{l, key})
	s.mon.Log.Info("listening", zap.String("url", scheme+"://"+l.Addr().String()))
	return nil
}

// Addr returns the address of the HTTP listener, else that of the HTTPS one, else nil.
func (s *Server) Addr() net.Addr {
	if len(s.listeners) == 0 {
		return nil
	}
	return s.listeners[0].Addr()
}

func (s *Server) closeListeners() {
	for _, l := range s.listeners {
		_ = l.Close()
	}
}

// serve accepts on l until it is closed. fasthttp gives up when descriptors run
// out, which passes, so it is started again.
func (s *Server) serve(ctx context.Context, l listener) {
	for {
		err := s.http.Serve(l)
		if err == nil {
			return
		}
		s.mon.RaiseFor(l.key, time.Minute, health.Problem{
			Code:    "http-accept",
			Message: fmt.Sprintf("%s cannot accept connections: %v", l.key, err),
			Remedy:  "Raise the limit on open files (LimitNOFILE), or lower mqtt-sse.max-connections.",
			Notice:  true,
		})
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (l *HTTPSListener) certificate() (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(l.CertFile, l.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cert-file and key-file must be a readable PEM certificate and its key: %w", err)
	}
	return &certificate, nil
}

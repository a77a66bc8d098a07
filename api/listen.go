package api

import (
	"crypto/tls"
	"fmt"
)

const anyOrigin = "*"

func (l *HTTPSListener) certificate() (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(l.CertFile, l.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cert-file and key-file must be a readable PEM certificate and its key: %w", err)
	}
	return &certificate, nil
}

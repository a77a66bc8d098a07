package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Certs are the PEM files of a throwaway authority, of a server for localhost and
// 127.0.0.1, and of a client.
type Certs struct {
	CA, ServerCert, ServerKey, ClientCert, ClientKey string
	// Trust is a client's configuration that trusts the authority.
	Trust *tls.Config
}

// NewCerts makes a new authority and its certificates.
func NewCerts(t T) Certs {
	t.Helper()
	dir := t.TempDir()
	var (
		ca    *x509.Certificate
		caKey *ecdsa.PrivateKey
	)
	// The first certificate signs itself and all later ones.
	issue := func(name string, cert *x509.Certificate) (certFile, keyFile string) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		Check(t, err)
		cert.Subject = pkix.Name{CommonName: name}
		cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		if cert.IsCA {
			ca, caKey = cert, key
		}
		certDER, err := x509.CreateCertificate(rand.Reader, cert, ca, &key.PublicKey, caKey)
		Check(t, err)
		if cert.IsCA {
			ca, err = x509.ParseCertificate(certDER)
			Check(t, err)
		}
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		Check(t, err)
		return WriteFile(t, dir, name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))),
			WriteFile(t, dir, name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	}

	c := Certs{Trust: &tls.Config{RootCAs: x509.NewCertPool()}}
	c.CA, _ = issue("authority", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	c.ServerCert, c.ServerKey = issue("localhost", &x509.Certificate{
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	c.ClientCert, c.ClientKey = issue("client", &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	c.Trust.RootCAs.AddCert(ca)
	return c
}

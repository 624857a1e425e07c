// Package credentials holds what a process proves itself with, and whom it trusts:
// the cluster secrets, certificates and authorities. It reads them from their files,
// and again when those change. It opens no connection.
package credentials

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// A Set is a process's credentials at one moment. It never changes.
type Set struct {
	// Secrets holds the cluster secret, or two during a rotation, the older first.
	// A process without any has the empty one.
	Secrets []string
	// ForClients serves tls-port, and is nil without it.
	ForClients *tls.Config
	// ForMetrics serves metrics-port, and is nil without metrics-tls.
	ForMetrics *tls.Config
	// ForPeers serves the control port, and Outgoing dials. They are nil without the files for them.
	ForPeers, Outgoing *tls.Config
	// RequireTLS says that nothing may pass between control ports unencrypted.
	RequireTLS bool
	// CertificateExpiry and AuthorityExpiry are when the first of the process's own certificates
	// ends, and the first of the authorities that it trusts. They are zero without any.
	CertificateExpiry, AuthorityExpiry time.Time
	// Server and Client are the certificates of tls-cert-file and tls-client-cert-file, and
	// Authority is the first to end. Each may be nil.
	Server, Client, Authority *x509.Certificate
}

// LoadSecrets returns the secrets in a file, if one is named, or else the given one.
func LoadSecrets(secret, file string) ([]string, error) {
	if file == "" {
		return []string{secret}, nil
	}
	secrets, err := config.ReadSecrets(file, config.MaxSecrets)
	if err != nil {
		return nil, fmt.Errorf("cluster-secret-file: %w", err)
	}
	return secrets, nil
}

// loadTLS reads the files that the settings name. It leaves Secrets empty.
func loadTLS(settings *config.Common) (set Set, err error) {
	t := &settings.TLS
	set.RequireTLS = t.BetweenProcesses()
	if !t.InUse() && t.Server.CertFile == "" {
		return set, nil
	}
	inDir := func(pair config.KeyPair) config.KeyPair {
		return config.KeyPair{CertFile: settings.Path(pair.CertFile), KeyFile: settings.Path(pair.KeyFile), KeyPass: pair.KeyPass}
	}
	server, err := loadKeyPair(inDir(t.Server))
	if err != nil {
		return set, fmt.Errorf("tls-cert-file and tls-key-file: %w", err)
	}
	client := server
	if cmp.Or(t.Client.CertFile, t.Client.KeyFile) != "" {
		if client, err = loadKeyPair(inDir(t.Client)); err != nil {
			return set, fmt.Errorf("tls-client-cert-file and tls-client-key-file: %w", err)
		}
	}
	authorities, trusted, err := loadAuthorities(settings.Path(t.CACertFile), settings.Path(t.CACertDir))
	switch {
	case err != nil:
		return set, fmt.Errorf("tls-ca-cert-file or tls-ca-cert-dir: %w", err)
	case authorities == nil && set.RequireTLS:
		return set, errors.New("tls-cluster and tls-replication need tls-ca-cert-file or tls-ca-cert-dir")
	case authorities == nil && t.Port != 0 && t.AuthClients != "no":
		return set, errors.New("tls-auth-clients needs tls-ca-cert-file or tls-ca-cert-dir: name one, or set tls-auth-clients no")
	}

	set.CertificateExpiry, set.AuthorityExpiry = firstExpiry(slices.Concat(server.Certificate, client.Certificate)), firstExpiry(trusted)
	if set.Server, set.Authority = server.Leaf, firstToEnd(trusted); client != server {
		set.Client = client.Leaf
	}
	lowest, highest := t.Versions()
	serving := func(demand tls.ClientAuthType, resumes bool) *tls.Config {
		return &tls.Config{
			Certificates: []tls.Certificate{*server}, ClientCAs: authorities, ClientAuth: demand,
			MinVersion: lowest, MaxVersion: highest, SessionTicketsDisabled: !resumes,
		}
	}
	if t.Port != 0 {
		demands := map[string]tls.ClientAuthType{"yes": tls.RequireAndVerifyClientCert, "optional": tls.VerifyClientCertIfGiven}
		set.ForClients = serving(demands[t.AuthClients], t.SessionCaching)
	}
	if t.Metrics {
		set.ForMetrics = serving(tls.NoClientCert, t.SessionCaching) // Probes have no certificate.
	}
	if authorities != nil {
		set.ForPeers, set.Outgoing = serving(tls.RequireAndVerifyClientCert, false), dialing(authorities, client, "")
		set.Outgoing.MinVersion, set.Outgoing.MaxVersion = lowest, highest
	}
	return set, nil
}

// A Tool describes the TLS of a program that only dials.
type Tool struct {
	// KeyPair may be empty.
	config.KeyPair
	// CACertFile is empty for the system's authorities.
	CACertFile string
	// ServerName, unless empty, must be in the server's certificate. The system's authorities need it.
	ServerName string
}

// Config reads the tool's files.
func (t Tool) Config() (*tls.Config, error) {
	var own *tls.Certificate
	authorities, _, err := loadAuthorities(t.CACertFile, "")
	if err == nil && cmp.Or(t.CertFile, t.KeyFile) != "" {
		own, err = loadKeyPair(t.KeyPair)
	}
	if err != nil {
		return nil, err
	}
	return dialing(authorities, own, t.ServerName), nil
}

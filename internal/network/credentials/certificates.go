package credentials

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// maxPEMBytes is many times a bundle of all public authorities.
const maxPEMBytes = 16 << 20

// readPEM refuses pipes and devices, which CONFIG SET would wait on for ever.
func readPEM(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxPEMBytes {
		return nil, fmt.Errorf("%s is not a file of at most %d MB", path, maxPEMBytes>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxPEMBytes))
}

func loadKeyPair(files config.KeyPair) (*tls.Certificate, error) {
	if files.CertFile == "" || files.KeyFile == "" {
		return nil, errors.New("TLS needs both a certificate and its key")
	}
	chain, chainErr := readPEM(files.CertFile)
	key, keyErr := readPEM(files.KeyFile)
	err := cmp.Or(chainErr, keyErr)
	if err != nil {
		return nil, err
	}
	if key, err = decrypted(key, files.KeyPass); err != nil {
		return nil, fmt.Errorf("%s is encrypted, and its passphrase is missing or wrong: %w", files.KeyFile, err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", files.CertFile, files.KeyFile, err)
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("%s expired on %s", files.CertFile, pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	return &pair, nil
}

// decrypted undoes either of OpenSSL's ways to encrypt a key.
func decrypted(text []byte, passphrase string) (_ []byte, err error) {
	block, rest := pem.Decode(text)
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	switch {
	case block == nil:
		return text, nil
	case block.Type == "ENCRYPTED PRIVATE KEY":
		var key any
		if key, err = pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(passphrase)); err == nil {
			block.Type = "PRIVATE KEY"
			block.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
		}
	case block.Headers["DEK-Info"] != "":
		block.Bytes, err = x509.DecryptPEMBlock(block, []byte(passphrase)) //nolint:staticcheck // Users have such keys.
	}
	return pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}), err
}

// filesIn lists a directory, and nothing for the empty name.
func filesIn(dir string) (paths []string, err error) {
	if dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths, err
}

// loadAuthorities returns a pool and its certificates, or nil if both names are empty.
func loadAuthorities(file, dir string) (pool *x509.CertPool, trusted [][]byte, err error) {
	if file == "" && dir == "" {
		return nil, nil, nil
	}
	pool = x509.NewCertPool()
	trust := func(text []byte) bool {
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				trusted = append(trusted, block.Bytes)
			}
		}
		return pool.AppendCertsFromPEM(text)
	}
	if file != "" {
		text, err := readPEM(file)
		if err != nil {
			return nil, nil, err
		}
		if !trust(text) {
			return nil, nil, fmt.Errorf("%s holds no certificate in PEM", file)
		}
	}
	paths, err := filesIn(dir)
	found := file != ""
	for _, path := range paths {
		text, _ := readPEM(path) // Such directories hold other things too.
		found = trust(text) || found
	}
	if err == nil && !found {
		err = fmt.Errorf("%s holds no certificate in PEM", dir)
	}
	return pool, trusted, err
}

// firstToEnd takes certificates in DER. It returns nil without any.
func firstToEnd(certificates [][]byte) (first *x509.Certificate) {
	for _, encoded := range certificates {
		if c, err := x509.ParseCertificate(encoded); err == nil && (first == nil || c.NotAfter.Before(first.NotAfter)) {
			first = c
		}
	}
	return first
}

func firstExpiry(certificates [][]byte) time.Time {
	return cmp.Or(firstToEnd(certificates), new(x509.Certificate)).NotAfter
}

// dialing trusts the system's authorities if it is given none. With authorities of its
// own and no name it takes any server that they have signed, as Redis does: peers are
// dialled by addresses that certificates seldom list.
func dialing(authorities *x509.CertPool, own *tls.Certificate, name string) *tls.Config {
	c := &tls.Config{RootCAs: authorities, ServerName: name}
	if own != nil {
		// Unlike Certificates, this shows it to a server that will refuse it too, whose error then says why.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }
	}
	if authorities == nil || name != "" {
		return c
	}
	c.InsecureSkipVerify = true
	c.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return c
}

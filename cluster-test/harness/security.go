package harness

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/renameio/v2"

	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/testing/certtest"
)

// secureVariable, if set, makes every group Secure.
const secureVariable = "HOLDFAST_TEST_SECURE"

// Security is what a Secure group has: mutual TLS on all ports, a cluster secret, and a
// user in place of the default one. Its methods take nil for a group that has none of it.
type Security struct {
	certtest.Files
	SecretFile     string
	User, Password string
	Encrypted      bool

	t       testing.TB
	aclFile string
}

func newSecurity(t testing.TB, options Options) *Security {
	if !options.Secure && os.Getenv(secureVariable) == "" {
		return nil
	}
	dir := t.TempDir()
	s := &Security{
		Files: certtest.New(t), SecretFile: filepath.Join(dir, "cluster-secret"), User: "tester", Password: rand.Text(),
		Encrypted: !options.Unencrypted, t: t, aclFile: filepath.Join(dir, "users.acl"),
	}
	s.SetSecrets(rand.Text())
	s.write(s.aclFile, fmt.Sprintf("user default off\nuser %s on >%s ~* &* +@all\n", s.User, s.Password))
	return s
}

func (s *Security) write(path, text string) {
	if err := renameio.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// SetSecrets replaces the file that all processes read.
func (s *Security) SetSecrets(secrets ...string) { s.write(s.SecretFile, strings.Join(secrets, "\n")) }

// Secrets returns those in the file.
func (s *Security) Secrets() []string {
	secrets, err := credentials.LoadSecrets("", s.SecretFile)
	if err != nil {
		s.t.Fatal(err)
	}
	return secrets
}

func (s *Security) cliFlags() []string {
	if s == nil {
		return nil
	}
	if !s.Encrypted {
		return []string{"--cluster-secret-file", s.SecretFile}
	}
	return append(s.Flags(), "--cluster-secret-file", s.SecretFile)
}

func (s *Security) processFlags(port int) []string {
	if s == nil {
		return nil
	}
	flags := s.cliFlags()
	if s.Encrypted {
		flags = append(flags, "--port", "0", "--tls-port", fmt.Sprint(port), "--tls-cluster", "yes")
	}
	return flags
}

// Login returns what a client needs.
func (s *Security) Login() (user, password string, _ *tls.Config) {
	if s == nil {
		return "", "", nil
	}
	if !s.Encrypted {
		return s.User, s.Password, nil
	}
	return s.User, s.Password, s.Client()
}

// dialer follows the secret's file until the test ends.
func (s *Security) dialer() control.Dialer {
	if s == nil {
		return control.Dialer{}
	}
	return control.Dialer{Credentials: s.Watched("--cluster-secret-file", s.SecretFile)}
}

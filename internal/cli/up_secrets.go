package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/cli/certify"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
)

// localSecrets are the files of up --secure. Processes are given their names only.
type localSecrets struct{ dir, authority, cert, key, secret, password string }

func secretsIn(dir string) (s localSecrets, err error) {
	s.dir, err = filepath.Abs(filepath.Join(dir, "secrets"))
	in := func(name string) string { return filepath.Join(s.dir, name) }
	s.authority, s.cert, s.key, s.secret, s.password = in("ca.crt"), in("tls.crt"), in("tls.key"), in("cluster-secret"), in("password")
	return s, err
}

// create keeps those of an earlier run, whose last file is the password.
func (s localSecrets) create() error {
	if _, err := os.Stat(s.password); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	authority, err := certify.NewAuthority(s.authority)
	if err == nil {
		err = authority.Issue("holdfast", s.cert, s.key)
	}
	for _, path := range []string{s.secret, s.password} {
		if err == nil {
			err = renameio.WriteFile(path, []byte(rand.Text()+"\n"), 0o600)
		}
	}
	return err
}

// accessFlags are those of the CLI, which a process takes too.
func (s localSecrets) accessFlags() []string {
	return []string{"--cluster-secret-file", s.secret, "--tls-ca-cert-file", s.authority, "--tls-cert-file", s.cert, "--tls-key-file", s.key}
}

func (s localSecrets) processFlags(port int) []string {
	return append([]string{
		"--port", "0", "--tls-port", fmt.Sprint(port), "--tls-cluster", "yes",
		"--metrics-tls", "yes", "--metrics-password-file", s.password,
	}, s.accessFlags()...)
}

func (s localSecrets) credentials() (set credentials.Set, err error) {
	if set.Secrets, err = config.ReadSecrets(s.secret, config.MaxSecrets); err != nil {
		return set, err
	}
	set.RequireTLS = true
	set.Outgoing, err = credentials.Tool{KeyPair: config.KeyPair{CertFile: s.cert, KeyFile: s.key}, CACertFile: s.authority}.Config()
	return set, err
}

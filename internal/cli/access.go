package cli

import (
	"cmp"
	"crypto/tls"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/move/importer"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
)

// A textFlag is a flag that a variable of the same name may stand in for. Unlike a
// default, the variable's value does not show in --help.
type textFlag struct{ name, given string }

func (f *textFlag) addTo(command *cobra.Command, name, usage string) {
	f.name = name
	command.Flags().StringVar(&f.given, name, "", usage+" (or set "+config.Variable(name)+")")
}

func (f *textFlag) value() string { return cmp.Or(f.given, os.Getenv(config.Variable(f.name))) }

// secretFlags give a secret, or a file that holds it.
type secretFlags struct{ text, file textFlag }

func (f *secretFlags) addTo(command *cobra.Command, name, what string) {
	f.text.addTo(command, name, what+", which other users can then see")
	f.file.addTo(command, name+"-file", "a file that holds "+what)
}

// read returns one secret, which may be empty, or up to most from a file.
func (f *secretFlags) read(most int) ([]string, error) {
	if f.text.given != "" || f.file.value() == "" {
		return []string{f.text.value()}, nil
	}
	secrets, err := config.ReadSecrets(f.file.value(), most)
	if err != nil {
		return nil, usagef("--%s: %w", f.file.name, err)
	}
	return secrets, nil
}

// tlsFlags name the files with which the command dials.
type tlsFlags struct{ authority, cert, key textFlag }

func (f *tlsFlags) addTo(command *cobra.Command, prefix, whom string) {
	f.authority.addTo(command, prefix+"tls-ca-cert-file", "use TLS, and trust this authority for "+whom)
	f.cert.addTo(command, prefix+"tls-cert-file", "the certificate to show to "+whom)
	f.key.addTo(command, prefix+"tls-key-file", "the key of that certificate")
}

func (f *tlsFlags) given() bool {
	return cmp.Or(f.authority.value(), f.cert.value(), f.key.value()) != ""
}

func (f *tlsFlags) config(serverName string) (*tls.Config, error) {
	pair := config.KeyPair{CertFile: f.cert.value(), KeyFile: f.key.value(), KeyPass: os.Getenv(config.Variable(f.key.name + "-pass"))}
	c, err := credentials.Tool{KeyPair: pair, CACertFile: f.authority.value(), ServerName: serverName}.Config()
	if err != nil {
		return nil, usageError{err}
	}
	return c, nil
}

// accessFlags are what lets the command into a group's control ports.
type accessFlags struct {
	secret secretFlags
	tls    tlsFlags
}

func (f *accessFlags) addTo(command *cobra.Command) {
	f.secret.addTo(command, "cluster-secret", "the cluster secret")
	f.tls.addTo(command, "", "the group")
}

func (f *accessFlags) credentials() (set credentials.Set, err error) {
	if set.Secrets, err = f.secret.read(config.MaxSecrets); err != nil || !f.tls.given() {
		return set, err
	}
	if f.tls.authority.value() == "" || f.tls.cert.value() == "" {
		return set, usagef("TLS to a group needs --tls-ca-cert-file, --tls-cert-file and --tls-key-file")
	}
	set.RequireTLS = true
	set.Outgoing, err = f.tls.config("")
	return set, err
}

// loginFlags are what lets the command into a server that it imports from.
type loginFlags struct {
	user, serverName string
	password         secretFlags
	encrypted        bool
	tls              tlsFlags
}

func (f *loginFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.user, "from-user", "", "the source's ACL user")
	f.password.addTo(command, "from-password", "the source's password")
	command.Flags().BoolVar(&f.encrypted, "from-tls", false, "use TLS to the source, by default with the system's authorities")
	command.Flags().StringVar(&f.serverName, "from-tls-server-name", "", "the name that the source's certificates must have")
	f.tls.addTo(command, "from-", "the source")
}

func (f *loginFlags) login() (login importer.Login, err error) {
	passwords, err := f.password.read(1)
	if err != nil {
		return login, err
	}
	login.User, login.Password = f.user, passwords[0]
	if f.encrypted || f.tls.given() || f.serverName != "" {
		login.TLS, err = f.tls.config(f.serverName)
	}
	return login, err
}

package config

import (
	"cmp"
	"errors"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"time"
)

// Common holds the settings that nodes, sentinels and proxies share.
type Common struct {
	// File is the absolute path of the configuration file, or empty.
	File string
	// Stdin is the text of the settings that came from the standard input.
	Stdin string

	// Bind holds addresses as redis.conf writes them: "*" and "::*" are every
	// interface, and a leading "-" marks an address that may be missing.
	Bind           []string
	BindIsGiven    bool
	Port           int
	UnixSocket     UnixSocket
	BindSourceAddr string
	AnnounceIP     string
	AnnouncePort   int
	Dir            string
	LogLevel       LogLevel
	LogFile        string
	LogFormat      string
	Process        Process

	MetricsPort                  int
	MetricsPass, MetricsPassFile string

	// Sentinels holds host:port addresses.
	Sentinels []string
	DownAfter time.Duration

	ProtectedMode bool
	RequirePass   string
	ClusterSecret string
	// RequirePass holds the last line of RequirePassFile. ClusterSecretFile is left to its user.
	RequirePassFile, ClusterSecretFile string
	ACLFile                            string
	// Users holds the words of each "user" line, the name first.
	Users   [][]string
	TLS     TLS
	Renames Renames

	MaxClients             int
	AuthTimeout            time.Duration
	Timeout                time.Duration
	TCPKeepalive           time.Duration
	ProtoMaxBulkLen        int64
	ClientQueryBufferLimit int64
	OutputLimits           OutputLimits

	// ignored keeps the values of ignored settings, for CONFIG GET.
	ignored map[string]string
	// fetched holds the secrets that came from their own files or the environment, the newest last.
	// It is replaced, never changed.
	fetched map[string][]string
}

// A LogLevel is one of Redis's names for how much to log.
type LogLevel string

// Level returns the least severe level that is logged.
func (l LogLevel) Level() slog.Level {
	switch l {
	case "debug", "verbose":
		return slog.LevelDebug
	case "warning":
		return slog.LevelWarn
	case "nothing":
		return math.MaxInt
	}
	return slog.LevelInfo
}

func (c *Common) common() *Common { return c }

// Path returns a file that a setting names. A relative one lies in dir, as in Redis.
func (c *Common) Path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.Dir, name)
}

// OnlyTLS reports whether there is no port for unencrypted clients.
func (c *Common) OnlyTLS() bool { return c.Port == 0 && c.TLS.Port != 0 }

// HasTCP reports whether there is any port for clients.
func (c *Common) HasTCP() bool { return c.MainPort() != 0 && len(c.Bind) > 0 }

// MainPort returns the port in the process's address, from which its control port follows.
func (c *Common) MainPort() int { return cmp.Or(c.Port, c.TLS.Port) }

func (c *Common) commonTable(port string) table {
	return slices.Concat(table{
		{name: "bind", value: list(&c.Bind, "addresses", " ", func([]string) error { return nil }), initial: "127.0.0.1", access: atStart,
			help: "The addresses to listen on."},
		{name: "port", value: integer(&c.Port, 0, math.MaxUint16), initial: port, access: atStart,
			help: "The port for clients; 0 means none. Sentinels and managed nodes also listen on this port, or else `tls-port`, + 10000."},
		{name: "bind-source-addr", value: ipAddress(&c.BindSourceAddr), access: atStart,
			help: "The source address of all outgoing traffic."},
		{name: "announce-ip", aliases: []string{"cluster-announce-ip", "replica-announce-ip", "slave-announce-ip"},
			value: word(&c.AnnounceIP), access: atStart,
			help: "The IP address or host name at which others reach this process, if it is not the one it binds. A sentinel is always reached at its entry in `sentinels`."},
		{name: "announce-port", aliases: []string{"cluster-announce-port", "replica-announce-port", "slave-announce-port"},
			value: integer(&c.AnnouncePort, 0, math.MaxUint16), initial: "0", access: atStart,
			help: "The port at which others reach this process; 0 means `port`."},
		{name: "dir", value: directory(&c.Dir), initial: ".", access: atStart,
			help: "The directory for this process's state, and for files that a setting names by a relative path."},
		{name: "loglevel", value: oneOf(&c.LogLevel, "debug", "verbose", "notice", "warning", "nothing"), initial: "notice",
			help: "How much to log."},
		{name: "logfile", value: anyText(&c.LogFile), access: atStart,
			help: "The file to append the log to, instead of the terminal."},
		{name: "log-format", value: oneOf(&c.LogFormat, "logfmt", "json", "legacy"), initial: "logfmt",
			help: "Log each line as `name=value` pairs, or as a JSON object. `legacy` means `logfmt`."},
		{name: "metrics-port", value: integer(&c.MetricsPort, 0, math.MaxUint16), initial: "0", access: atStart,
			help: "The HTTP port for [metrics, health checks and the status page](monitoring.md); 0 means none."},
		{name: "metrics-tls", value: yesNo(&c.TLS.Metrics), initial: "no", access: atStart,
			help: "Serve `metrics-port` over HTTPS, with `tls-cert-file`."},
		{name: MetricsPassword, value: anyText(&c.MetricsPass), access: atStart, secrecy: neverShown,
			help: "The password for metrics and the status page. Health checks need none."},
		{name: "metrics-password-file", value: anyText(&c.MetricsPassFile), access: atStart,
			help: "A file that holds `metrics-password`, or during a rotation two of them. It is read again when it changes."},

		{name: "sentinels", value: list(&c.Sentinels, "host:port,…", ",", checkAddresses), access: atStart,
			help: "All sentinels of the quorum. A node without them is standalone."},
		{name: "down-after-milliseconds", value: duration(&c.DownAfter, time.Millisecond, 100), initial: "3000", access: atStart,
			help: "How long a node may be silent before it counts as down. The lease is half of it. Nodes take the sentinels' value."},

		{name: "protected-mode", value: yesNo(&c.ProtectedMode), initial: "yes",
			help: "Refuse clients from other machines while there is no password."},
		{name: ClientPassword, value: anyText(&c.RequirePass), secrecy: shownOnRequest,
			help: "The password of the default user."},
		{name: "requirepass-file", value: anyText(&c.RequirePassFile), access: atStart,
			help: "A file that holds `requirepass`, or during a [rotation](security.md#rotate-a-password) two of them. It is read again when it changes."},
		{name: "cluster-secret", value: anyText(&c.ClusterSecret), access: atStart, secrecy: neverShown,
			help: "Authenticates gossip, Raft, replication and control calls. Required beyond loopback."},
		{name: "cluster-secret-file", value: anyText(&c.ClusterSecretFile), access: atStart,
			help: "A file that holds `cluster-secret`, or during a rotation two of them. It is read again when it changes."},
		{name: "user", value: repeated(&c.Users, "a name and ACL rules"), access: atStart,
			help: "Declares a user. Repeat it for each."},
		{name: "aclfile", value: anyText(&c.ACLFile), access: atStart,
			help: "The file that declares the users."},

		{name: "maxclients", value: integer(&c.MaxClients, 1, math.MaxUint32), initial: "10000",
			help: "The most clients that may be connected at once. It is lowered to fit the limit on open files."},
		{name: "auth-timeout", value: duration(&c.AuthTimeout, time.Second, 0), initial: "60",
			help: "Close a client that must log in and has not within so long; 0 means never."},
		{name: "timeout", value: duration(&c.Timeout, time.Second, 0), initial: "0",
			help: "Close a client that has been idle for so long; 0 means never."},
		{name: "tcp-keepalive", value: duration(&c.TCPKeepalive, time.Second, 0), initial: "300",
			help: "The interval of TCP keep-alive probes; 0 turns them off."},
		{name: "proto-max-bulk-len", value: size(&c.ProtoMaxBulkLen, 1<<20), initial: "512mb",
			help: "The longest argument, and the longest string value."},
		{name: "client-query-buffer-limit", value: size(&c.ClientQueryBufferLimit, 1<<20), initial: "1gb",
			help: "The most input of one client that may wait to be run."},
		{name: "client-output-buffer-limit", value: outputLimits(&c.OutputLimits),
			initial: "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60",
			help:    "Close a client whose unsent replies reach the hard limit, or stay above the soft one; 0 means no limit."},
	}, c.UnixSocket.table(), c.Process.table(), c.Renames.table(), c.TLS.table())
}

// checkReachable holds for a standalone node and a proxy.
func (c *Common) checkReachable() error {
	if !c.HasTCP() && c.UnixSocket.Path == "" {
		return errors.New("there is nowhere to listen: give bind and a port or tls-port other than 0, or give unixsocket")
	}
	return nil
}

// checkPeerPort holds for processes that have a control port. chosen is 0 if that is port + 10000.
func (c *Common) checkPeerPort(chosen int) error {
	if !c.HasTCP() {
		return errors.New("the processes of a group reach each other over TCP: give bind and a port or tls-port other than 0. unixsocket works beside them")
	}
	if chosen == 0 && c.MainPort()+10000 > math.MaxUint16 {
		return errors.New("port must be at most 55535, because port + 10000 is used too")
	}
	return nil
}

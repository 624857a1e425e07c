package config

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Process holds the settings that concern whoever starts and watches a process.
type Process struct {
	Daemonize bool
	PIDFile   string
	// Supervised is "no", "systemd", "auto" or "upstart".
	Supervised string
}

// Supervisor returns "systemd" if that waits to hear from the process, and otherwise "no".
func (p *Process) Supervisor() string {
	if (p.Supervised == "systemd" || p.Supervised == "auto") && os.Getenv("NOTIFY_SOCKET") != "" {
		return "systemd"
	}
	return "no"
}

func (p *Process) table() table {
	return table{
		{name: "daemonize", value: yesNo(&p.Daemonize), initial: "no", access: atStart,
			help: "Go on in the background once started. A process that systemd supervises, or the first of a container, stays in the foreground."},
		{name: "pidfile", value: anyText(&p.PIDFile), access: atStart,
			help: "A file that holds the process's id while it runs. If it cannot be written, the log says so."},
		{name: "supervised", value: oneOf(&p.Supervised, "upstart", "systemd", "auto", "no"), initial: "no", access: atStart,
			help: "With `systemd` or `auto`, tell a unit of `Type=notify` when the process is ready. `upstart` means `no`."},
	}
}

// A UnixSocket is a way in for clients on the same machine.
type UnixSocket struct {
	Path string
	// Permissions is 0 to leave them to the umask.
	Permissions fs.FileMode
	Group       string
}

func (u *UnixSocket) table() table {
	return table{
		{name: "unixsocket", value: anyText(&u.Path), access: atStart,
			help: "The path of a Unix socket for clients."},
		{name: "unixsocketperm", value: permissions(&u.Permissions), initial: "0", access: atStart,
			help: "The permissions of that socket; 0 leaves them to the umask."},
		{name: "unixsocketgroup", value: anyText(&u.Group), access: atStart,
			help: "The name of the group that owns that socket."},
	}
}

func permissions(field *fs.FileMode) value {
	return value{
		accepts: "octal, up to 777",
		parse: func(text string) error {
			mode, err := strconv.ParseUint(text, 8, 9)
			if *field = fs.FileMode(mode); err != nil {
				return errors.New("argument must be an octal number up to 777")
			}
			return nil
		},
		format: func() string { return strconv.FormatUint(uint64(*field), 8) },
	}
}

// StopOptions holds options of SHUTDOWN, in lower case.
type StopOptions []string

// Has reports whether an option is given.
func (o StopOptions) Has(option string) bool { return slices.Contains(o, option) }

func (n *Node) signalTable() table {
	return table{
		{name: "shutdown-on-sigterm", value: stopOptions(&n.OnTerminate), initial: "default",
			help: "The options of SHUTDOWN with which SIGTERM stops the node. A managed master hands over with or without `failover`."},
		{name: "shutdown-on-sigint", value: stopOptions(&n.OnInterrupt), initial: "default",
			help: "The same for SIGINT."},
	}
}

func stopOptions(field *StopOptions) value {
	choices := []string{"default", "save", "nosave", "now", "force", "failover"}
	accepts := strings.Join(choices, ", ")
	return value{
		accepts: accepts, manyWords: true,
		parse: func(text string) error {
			given := StopOptions(strings.Fields(strings.ToLower(text)))
			switch {
			case given.Has("safe"):
				return errors.New("Holdfast lacks the option safe, and does not refuse to stop. A managed master hands over to a replica first")
			case len(given) == 0 || slices.ContainsFunc(given, func(option string) bool { return !slices.Contains(choices, option) }):
				return errors.New("argument(s) must be one of the following: " + accepts)
			case given.Has("save") && given.Has("nosave"):
				return errors.New("shutdown options SAVE and NOSAVE can't be used simultaneously")
			}
			*field = slices.DeleteFunc(slices.Clone(choices[1:]), func(option string) bool { return !given.Has(option) })
			return nil
		},
		format: func() string {
			if len(*field) == 0 {
				return choices[0]
			}
			return strings.Join(*field, " ")
		},
	}
}

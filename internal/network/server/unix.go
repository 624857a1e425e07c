package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// unixAddr is the path of a Unix socket, and stands for both ends of a connection to it.
type unixAddr string

func (unixAddr) Network() string  { return "unix" }
func (a unixAddr) String() string { return string(a) + ":0" }

// UnixPath returns the path of the Unix socket that the client came to, or "".
func (c *Conn) UnixPath() string {
	if c == nil {
		return ""
	}
	return string(c.unixPath)
}

// listenUnix makes a socket whose file goes away when it is closed.
func listenUnix(path string, settings config.UnixSocket) (net.Listener, error) {
	if longest := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > longest {
		return nil, fmt.Errorf("%s is longer than the %d bytes that the system allows", path, longest)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	var options net.ListenConfig
	if settings.Permissions != 0 {
		// Linux gives the file the socket's mode, so nobody else gets in before the Chmod below.
		options.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(socket uintptr) { _ = syscall.Fchmod(int(socket), 0o600) })
		}
	}
	listener, err := options.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if settings.Group != "" {
		err = giveToGroup(path, settings.Group)
	}
	if err == nil && settings.Permissions != 0 {
		err = os.Chmod(path, settings.Permissions)
	}
	if err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// removeStale removes the socket of a process that was killed, and nothing else.
func removeStale(path string) error {
	file, err := os.Lstat(path)
	if err != nil {
		return nil // Listen names the cause, if there is one.
	}
	if file.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists, and is no socket", path)
	}
	conn, err := net.Dial("unix", path)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return os.Remove(path)
	case err != nil:
		return err
	}
	conn.Close()
	return fmt.Errorf("%s: %w; stop the program that has it, or choose another path", path, syscall.EADDRINUSE)
}

func giveToGroup(path, name string) error {
	group, err := user.LookupGroup(name)
	if err != nil {
		return err
	}
	id, err := strconv.Atoi(group.Gid)
	if err != nil {
		return err
	}
	return os.Chown(path, -1, id)
}

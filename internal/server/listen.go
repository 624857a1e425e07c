package server

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/holdfast-kv/holdfast/internal/config"
)

// listen binds each address of the bind setting. With port 0, the first picks the port.
func listen(settings *config.Common) ([]net.Listener, error) {
	var listeners []net.Listener
	port := settings.Port
	for _, address := range settings.Bind {
		host, optional := strings.CutPrefix(address, "-")
		network := "tcp"
		switch host {
		case "*", "0.0.0.0":
			network, host = "tcp4", "0.0.0.0"
		case "::*", "::":
			network, host = "tcp6", "::"
		}
		hostPort := net.JoinHostPort(host, strconv.Itoa(port))
		listener, err := net.Listen(network, hostPort)
		inUse := errors.Is(err, syscall.EADDRINUSE)
		if err == nil {
			listeners = append(listeners, listener)
			port = listener.Addr().(*net.TCPAddr).Port
			continue
		}
		if optional && !inUse {
			continue
		}
		for _, listener := range listeners {
			listener.Close()
		}
		if inUse {
			return nil, fmt.Errorf("cannot listen on %s: %w; stop the program that has it, or choose another --port", hostPort, syscall.EADDRINUSE)
		}
		return nil, fmt.Errorf("cannot listen for clients: %w", err)
	}
	if len(listeners) == 0 {
		return nil, fmt.Errorf("this machine has none of the addresses in bind: %s", strings.Join(settings.Bind, " "))
	}
	return listeners, nil
}

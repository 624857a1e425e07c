package server

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

type listener struct {
	net.Listener
	isTLS bool
}

// listen binds port, tls-port and unixsocket, in that order.
func listen(settings *config.Common) (listeners []listener, err error) {
	add := func(port int, setting string, isTLS bool) {
		var sockets []net.Listener
		sockets, err = Bind(settings.Bind, port, setting)
		for _, socket := range sockets {
			listeners = append(listeners, listener{socket, isTLS})
		}
	}
	if settings.HasTCP() && settings.Port != 0 {
		add(settings.Port, "port", false)
	}
	if err == nil && settings.HasTCP() && settings.TLS.Port != 0 {
		add(settings.TLS.Port, "tls-port", true)
	}
	if path := settings.Path(settings.UnixSocket.Path); err == nil && path != "" {
		var socket net.Listener
		if socket, err = listenUnix(path, settings.UnixSocket); err != nil {
			err = fmt.Errorf("unixsocket: %w", err)
		} else {
			listeners = append(listeners, listener{Listener: socket})
		}
	}
	if err != nil {
		for _, listener := range listeners {
			listener.Close()
		}
	}
	return listeners, err
}

// Bind listens on each address of the bind setting. portSetting names the setting that the port came from.
func Bind(addresses []string, port int, portSetting string) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, address := range addresses {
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
			continue
		}
		if optional && !inUse {
			continue
		}
		for _, listener := range listeners {
			listener.Close()
		}
		if inUse {
			return nil, fmt.Errorf("cannot listen on %s: %w; stop the program that has it, or choose another --%s", hostPort, syscall.EADDRINUSE, portSetting)
		}
		return nil, fmt.Errorf("cannot listen for clients: %w", err)
	}
	if len(listeners) == 0 {
		return nil, fmt.Errorf("this machine has none of the addresses in bind: %s", strings.Join(addresses, " "))
	}
	return listeners, nil
}

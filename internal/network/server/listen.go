package server

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

type listener struct {
	*poll.Listener
	isTLS    bool
	unixPath unixAddr
}

// listen binds port, tls-port and unixsocket, in that order.
func listen(settings *config.Common) (listeners []listener, err error) {
	add := func(kind listener, sockets ...net.Listener) {
		for _, socket := range sockets {
			var failure error
			if kind.Listener, failure = poll.NewListener(socket.(poll.Bound)); failure != nil {
				err = fmt.Errorf("cannot listen for clients: %w", failure)
			} else {
				listeners = append(listeners, kind)
			}
		}
	}
	var sockets []net.Listener
	if settings.HasTCP() && settings.Port != 0 {
		sockets, err = Bind(settings.Bind, settings.Port, "port")
		add(listener{}, sockets...)
	}
	if err == nil && settings.HasTCP() && settings.TLS.Port != 0 {
		sockets, err = Bind(settings.Bind, settings.TLS.Port, "tls-port")
		add(listener{isTLS: true}, sockets...)
	}
	if path := settings.Path(settings.UnixSocket.Path); err == nil && path != "" {
		var socket net.Listener
		if socket, err = listenUnix(path, settings.UnixSocket); err != nil {
			err = fmt.Errorf("unixsocket: %w", err)
		} else {
			add(listener{unixPath: unixAddr(path)}, socket)
		}
	}
	if err != nil {
		closeAll(listeners)
	}
	return listeners, err
}

func closeAll(listeners []listener) {
	for _, listener := range listeners {
		listener.Close()
	}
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

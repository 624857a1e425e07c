// Package daemon holds what the processes of nodes, sentinels and proxies have in
// common: the log, the control port and the way from main to Run.
package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
)

// Main reads a process's arguments and runs it until SIGINT or SIGTERM. A second
// signal ends it at once. It returns the exit code.
func Main[T config.Role](name string, args []string, run func(context.Context, *T) error) int {
	if len(args) > 0 {
		switch args[0] {
		case "-h", "--help":
			fmt.Printf("Usage: %s [FILE] [--name value]… [-]\n\n%s", name, config.Usage[T]())
			return 0
		case "-v", "--version":
			fmt.Println(name, version.Holdfast)
			return 0
		}
	}
	ctx, stop := UntilStopped(withStarter(context.Background()))
	defer stop()
	context.AfterFunc(ctx, stop)
	settings, err := config.Load[T](args)
	switch {
	case err != nil:
	case leavesForeground(ctx, config.CommonOf(settings)):
		err = startInBackground(ctx, config.CommonOf(settings))
	default:
		err = run(ctx, settings)
	}
	if err != nil {
		if starter := starterOf(ctx); starter != nil {
			starter.report(err)
		}
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, quoted.PrintableLines(err.Error()))
		return 1
	}
	return 0
}

// ListenControl binds the control port on the addresses of the bind setting. port is 0 for the usual one.
func ListenControl(settings *config.Common, port int, id string, own *credentials.Store, logger *slog.Logger) (*control.Listener, error) {
	var hosts []string
	for _, word := range settings.Bind {
		if host, optional := bindHost(word); !optional || available(host) {
			hosts = append(hosts, host)
		}
	}
	_, reserve := descriptors()
	return control.Listen(control.ListenConfig{
		Bind: hosts, Port: settings.MainPort(), BusPort: port, ID: id, Credentials: own,
		Handshakes: min(reserve/4, control.MaxHandshakes), Logger: logger,
	})
}

func bindHost(word string) (host string, optional bool) {
	host, optional = strings.CutPrefix(word, "-")
	switch host {
	case "*":
		host = "0.0.0.0"
	case "::*":
		host = "::"
	}
	return host, optional
}

func available(host string) bool {
	socket, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	return err == nil && socket.Close() == nil
}

// Dialer returns the dialer for all of a process's outgoing connections.
func Dialer(settings *config.Common, own *credentials.Store) control.Dialer {
	return control.Dialer{SourceIP: settings.BindSourceAddr, Credentials: own}
}

// AnnouncedTLSPort returns where others reach tls-port, or 0 if there is none.
func AnnouncedTLSPort(settings *config.Common) int {
	switch {
	case settings.TLS.Port == 0:
		return 0
	case settings.OnlyTLS():
		return cmp.Or(settings.TLS.AnnouncePort, settings.AnnouncePort, settings.TLS.Port)
	}
	return cmp.Or(settings.TLS.AnnouncePort, settings.TLS.Port)
}

// Announced returns where others reach the process. The host is empty if it
// binds every interface and announces none. Loopback is the last choice.
func Announced(settings *config.Common) (host string, port int) {
	host, port = settings.AnnounceIP, cmp.Or(settings.AnnouncePort, settings.Port)
	if settings.OnlyTLS() {
		port = AnnouncedTLSPort(settings)
	}
	if host != "" {
		return host, port
	}
	for _, word := range settings.Bind {
		bound, _ := bindHost(word)
		switch ip := net.ParseIP(bound); {
		case ip.IsUnspecified():
			return "", port
		case !ip.IsLoopback():
			return bound, port
		case host == "":
			host = bound
		}
	}
	return host, port
}

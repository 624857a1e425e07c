// Package proxy runs the process that gives a group one address. It follows the topology,
// tells the sentinels and metrics-port how it fares, and drains when it is told to stop.
// What becomes of a client's commands is up to internal/engine/forward.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/engine/forward"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/process/guest"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
)

// A process is what outlasts a change of group.
type process struct {
	settings    *config.Live[config.Proxy]
	logger      *slog.Logger
	credentials *credentials.Store
}

func (p *process) common() *config.Common { return &p.settings.Get().Common }

// Run serves until ctx ends, and then lets the commands that are underway finish, for up
// to shutdown-timeout. The caller must not change the settings.
func Run(ctx context.Context, settings *config.Proxy) error {
	ownProcess := guest.HostOf(ctx) == nil
	if ownProcess {
		settings.SetSystemCeiling(ceiling.Find())
	}
	p := &process{settings: config.NewLive(settings)}
	logger, closeLog, err := daemon.OpenLog(ctx, p.common)
	if err != nil {
		return err
	}
	defer closeLog()
	p.logger = logger
	if ignored := settings.Ignored(); len(ignored) > 0 {
		logger.Info("these settings have no effect in Holdfast", "settings", ignored)
	}
	p.limitMemory()
	store, stopGuard, err := daemon.Guard(p.settings, logger)
	if err != nil {
		return err
	}
	defer stopGuard()
	p.credentials = store
	defer credentials.FollowPasswords(p.settings, logger, nil)() // A proxy has only metrics-password.
	for {
		if err := p.serve(ctx); !errors.Is(err, errOtherGroup) {
			return err
		}
		logger.Warn("closing all clients and starting over", "cause", errOtherGroup)
	}
}

func (p *process) limitMemory() {
	settings := p.settings.Get()
	all := settings.Ceiling()
	if all.Bytes == 0 {
		return
	}
	p.logger.Info("limiting memory", "ceiling", all.Bytes, "from", all.Source, "maxmemory-clients", settings.ClientMemoryLimit())
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(settings.GoMemoryLimit())
	}
}

// serve runs the proxy for one group, until it stops or must start over.
func (p *process) serve(ctx context.Context) error {
	dialer := daemon.Dialer(p.common(), p.credentials)
	forwarder := forward.New(forward.Config{Settings: p.settings.Get, Dialer: dialer, Logger: p.logger})
	clients, err := server.Listen(server.Options{
		Settings: p.common, Open: forwarder.Open, HasPassword: forwarder.Guarded, AwaitsInput: true,
		Credentials: p.credentials, Logger: p.logger, SharesProcess: guest.HostOf(ctx) != nil,
	})
	if err != nil {
		forwarder.Close()
		return err
	}
	defer clients.Close()
	defer forwarder.Close()
	defer daemon.Listening(p.common(), p.logger)()
	caller := control.NewClient(dialer)
	defer caller.Close()
	sentinels := control.NewSentinels(caller, p.common().Sentinels)
	f := &follower{name: p.settings.Get().Group, caller: caller, sentinels: sentinels, forwarder: forwarder, logger: p.logger}
	o := &observer{follower: f, settings: p.settings.Get(), clients: clients}
	endpoint, err := metrics.Serve(p.common, p.credentials, p.logger, o)
	if err != nil {
		return err
	}
	defer endpoint.Close()

	// These outlive ctx: commands that drain may yet need a new master.
	background, stop := context.WithCancelCause(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)
	defer clients.CutOff()
	running.Go(func() { stop(f.follow(background)) })
	running.Go(func() { o.keepReporting(background) })

	select {
	case <-forwarder.Linked():
		if variable := config.Variable(config.ClientPassword); os.Getenv(variable) != "" && !forwarder.Guarded() && guest.HostOf(ctx) == nil {
			p.logger.Warn("clients need no password: " + variable + " counts only on the nodes, and they have none")
		}
	case <-time.After(p.settings.Get().HoldTimeout):
		p.logger.Warn("taking clients, although no master has answered yet", "cause", o.Unready())
	case <-background.Done():
		return context.Cause(background)
	case <-ctx.Done():
		return nil
	}
	clients.Start()
	o.enter(serving)
	p.logger.Info("Ready to accept connections", "addr", clients.Addr(), "group", f.name, "version", version.Holdfast, "pid", os.Getpid())
	if host := guest.HostOf(ctx); host != nil {
		host.Ready(nil)
	}
	stopping := daemon.Ready(ctx, p.common(), p.logger)
	select {
	case <-background.Done():
		return context.Cause(background)
	case <-ctx.Done():
	}
	stopping()
	// A guest is killed instead.
	if guest.HostOf(ctx) == nil {
		o.enter(draining)
		p.drain(clients, forwarder)
	}
	return nil
}

func (p *process) drain(clients *server.Server, forwarder *forward.Forwarder) {
	clients.StopAccepting()
	p.logger.Info("draining", "clients", len(clients.Conns()))
	ctx, cancel := context.WithTimeout(context.Background(), p.settings.Get().ShutdownTimeout)
	defer cancel()
	forwarder.Drain(ctx)
	if left := len(clients.Conns()); left > 0 {
		p.logger.Warn("shutdown-timeout has passed; closing clients that still wait for a reply", "clients", left)
	}
	p.logger.Info("stopped")
}

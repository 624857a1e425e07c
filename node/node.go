// Package node wires one data node together, and changes its role: by hand when it is
// standalone, and as the sentinels' topology says when it is managed. It holds no
// storage and no command handlers.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/process/guest"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/replication"
)

// parts is what every node is made of.
type parts struct {
	settings *config.Live[config.Node]
	logger   *slog.Logger
	dialer   control.Dialer
	run      topology.RunID
	engine   *dispatch.Engine
	server   *server.Server
	data     *dataSet
	storage  *storage
	// asGuest is nil unless the node runs inside another program.
	asGuest *guest.Host
	// layout is this run's, and reloads receives the one with which it is to start again.
	layout  role.Layout
	reloads chan role.Layout
}

// A keeper decides the node's role, and tells the engine and the replicator.
type keeper interface {
	// commands returns what the handlers of the role's commands work with.
	commands() admin.Roles
	// keep runs until ctx ends. An error ends the node.
	keep(ctx context.Context) error
	// configure takes settings that are about to apply. It may run under the stripes.
	configure(*config.Node)
	// stepDown lets a master's replicas catch up or take over, until ctx ends. resume
	// undoes what can be undone, for a node that does not stop after all.
	stepDown(ctx context.Context) (resume func())
	// setActivity returns, unless the node is to be active, once it neither leads nor
	// follows and its data stands still. A keeper starts as loading.
	setActivity(role.Activity)
	// close is called once keep has returned and no client is left.
	close()
}

// Run serves until ctx ends or a client sends SHUTDOWN. A master then first hands over
// to a replica, or lets its replicas catch up. The caller must not change the settings.
func Run(ctx context.Context, settings *config.Node) error {
	if guest.HostOf(ctx) != nil {
		return run(ctx, settings, guest.Disk{})
	}
	return run(ctx, settings, disk.OS{})
}

func run(ctx context.Context, settings *config.Node, fs disk.FS) error {
	// Without a ceiling, a guest neither measures nor limits the memory of the process.
	if guest.HostOf(ctx) == nil {
		settings.SetSystemCeiling(ceiling.Find())
	}
	// The scripts of a single shard matter most just after it has become a cluster, so their record outlives a reload.
	scripts := new(dispatch.WideScripts)
	for next := (&reload{layout: storedLayout(ctx, settings), settings: settings}); ; {
		if err := runOnce(ctx, withLayout(next.settings, settings, next.layout), next.layout, fs, scripts); !errors.As(err, &next) {
			return err
		} else if ctx.Err() != nil {
			return nil
		}
	}
}

func runOnce(ctx context.Context, settings *config.Node, layout role.Layout, fs disk.FS, scripts *dispatch.WideScripts) error {
	host := guest.HostOf(ctx)
	p := &parts{settings: config.NewLive(settings), run: topology.NewID[topology.RunID](), asGuest: host, layout: layout, reloads: make(chan role.Layout, 1)}
	common := func() *config.Common { return &p.settings.Get().Common }
	logger, closeLog, err := daemon.OpenLog(ctx, common)
	if err != nil {
		return err
	}
	defer closeLog()
	p.logger = logger
	if ignored := settings.Ignored(); len(ignored) > 0 {
		logger.Info("these settings have no effect in Holdfast", "settings", ignored)
	}
	if host == nil {
		if err := disk.MakeDir(settings.Dir); err != nil {
			return fmt.Errorf("dir: %w", err)
		}
	}
	credentials, stopGuard, err := daemon.Guard(p.settings, logger)
	if err != nil {
		return err
	}
	defer stopGuard()
	p.dialer = daemon.Dialer(&settings.Common, credentials)

	p.engine = dispatch.New(p.settings, log.New(settings.ReplBacklogSize), logger)
	defer p.engine.Close()
	p.engine.Converted, p.engine.Scripts.Wide = layout != 0, scripts
	if host != nil {
		p.engine.AdvanceClock(host.ClockAhead)
	}
	defer p.keepWithinCeiling()()
	if host == nil {
		defer shedGarbage()()
	}
	p.data = &dataSet{engine: p.engine}
	p.storage = newStorage(p, fs)
	hasPassword := func() bool { return p.engine.Users.Guarded() }
	p.server, err = server.Listen(server.Options{
		Settings: common, Open: p.engine.Open, HasPassword: hasPassword, Credentials: credentials, Logger: logger, SharesProcess: host != nil,
	})
	if err != nil {
		return err
	}
	defer p.server.Close()
	defer daemon.Listening(&settings.Common, logger)()
	var k keeper
	if !settings.Managed() {
		k = newStandalone(p)
	} else if k, err = newAgent(p); err != nil {
		return err
	}
	defer k.close()
	defer p.storage.close()
	defer p.server.Close()
	return p.serve(ctx, k)
}

func (p *parts) serve(ctx context.Context, k keeper) error {
	stopper := newStopper()
	roles := k.commands()
	roles.Settings, roles.Stopper = p.settings, stopper
	roles.Files = admin.Files{Saver: p.storage.saver, AOF: p.storage.aof, Progress: &p.storage.progress, LastLoaded: &p.data.lastLoaded}
	p.engine.Hooks.CloseMasterLink, p.engine.Hooks.CloseReplicaLinks = roles.Replicator.DisconnectMaster, roles.Replicator.DisconnectReplicas
	p.engine.Hooks.SlotsDropped = roles.Replicator.RestartForeignReplicas
	if err := admin.Install(p.engine, roles.Extend(admin.Node{Server: p.server, Dialer: p.dialer, Scripts: &p.data.scripts, RunID: func() string { return string(p.run) }})); err != nil {
		return err
	}
	p.settings.OnChange(func(_, next *config.Node) error {
		roles.Replicator.Reconfigure(next)
		p.storage.configure(next)
		k.configure(next)
		return nil
	})
	// The group's stored settings were taken before there was anyone to tell.
	if err := p.settings.Update(func(*config.Node) {}); err != nil {
		return err
	}
	defer p.followPasswords(roles.Managed)()
	endpoint, err := metrics.Serve(func() *config.Common { return &p.settings.Get().Common }, p.dialer.Credentials, p.logger, &observer{parts: p, roles: roles})
	if err != nil {
		return err
	}
	defer endpoint.Close()
	from, err := p.storage.findSources()
	if err != nil {
		return err
	}
	// With nothing to load, no client should ever see LOADING.
	if from.none() {
		if err := p.storage.open(context.Background(), from); err != nil {
			return err
		}
		k.setActivity(role.Active)
	}
	p.engine.Start()
	p.server.Start()

	// The keeper outlives ctx: a master that hands over must go on answering.
	keeping, stopKeeping := context.WithCancelCause(context.Background())
	if p.asGuest != nil {
		// A guest is killed instead: it hands nothing over, and saves nothing.
		defer context.AfterFunc(ctx, func() {
			p.server.CutOff()
			p.engine.Kill()
			stopKeeping(nil)
		})()
		ctx = context.WithoutCancel(ctx)
	}
	var running sync.WaitGroup
	running.Go(func() { stopKeeping(k.keep(keeping)) })
	if !from.none() {
		err = p.load(ctx, keeping, stopper, from)
	}
	if err == nil {
		k.setActivity(role.Active)
		p.logger.Info("Ready to accept connections", "addr", p.server.Addr(), "version", version.Holdfast, "pid", os.Getpid())
		if p.asGuest != nil {
			p.asGuest.Ready(p.engine.AdvanceClock)
		}
		stopping := daemon.Ready(ctx, &p.settings.Get().Common, p.logger)
		if err = p.awaitStop(ctx, keeping, stopper, k); !errors.As(err, new(*reload)) {
			stopping()
		}
	}
	stopKeeping(err)
	running.Wait()
	if err := context.Cause(keeping); !errors.Is(err, context.Canceled) {
		return err
	}
	p.logger.Info("stopped")
	return nil
}

// load gives up, with context.Canceled or a reload, for any reason to stop. Nothing is saved then.
func (p *parts) load(ctx, keeping context.Context, s *stopper, from sources) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	loaded := make(chan error, 1)
	go func() { loaded <- p.storage.open(ctx, from) }()
	select {
	case err := <-loaded:
		return err
	case <-keeping.Done():
	case <-s.requested:
	case layout := <-p.reloads:
		cancel()
		<-loaded // The next run meets any fault again.
		return p.reloadAs(layout)
	}
	cancel()
	return cmp.Or(<-loaded, context.Canceled)
}

// newReplicator adds to a configuration what both kinds of node need.
func (p *parts) newReplicator(c replication.Config) *replication.Replicator {
	settings := p.settings.Get()
	port := cmp.Or(settings.AnnouncePort, p.server.Port())
	if settings.OnlyTLS() || settings.TLS.Replication && settings.TLS.Port != 0 && !settings.Managed() {
		port = cmp.Or(settings.TLS.AnnouncePort, settings.AnnouncePort, settings.TLS.Port)
	}
	c.Settings, c.Log, c.Data, c.Journal = settings, p.engine.Log, p.data, p.storage.aof
	c.Dialer, c.Logger, c.Port = p.dialer, p.logger, port
	p.storage.replicator = replication.New(c)
	return p.storage.replicator
}

// position says how far the node's data reaches.
func (p *parts) position() message.Position { return positionOf(p.storage.replicator.Point()) }

func positionOf(point replication.Point) message.Position {
	return message.Position{Epoch: point.Epoch, Offset: int64(point.Offset)}
}

// origin describes what the node loaded at its start, if anything.
func (p *parts) origin() role.Origin {
	from := p.storage.restored.Load()
	if from == nil {
		return role.Origin{}
	}
	return role.Origin{Position: positionOf(from.Point), FinalOf: from.finalOf}
}

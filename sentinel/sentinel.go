// Package sentinel runs one member of the quorum that holds the topology,
// detects failures and appoints masters. What to do is decided in
// internal/protocol/authority and internal/protocol/failover; this package gives them Raft, the
// network and a clock, and answers Sentinel clients.
//
// It is the only importer of raft and raft-boltdb.
package sentinel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/process/guest"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
)

// Run runs a sentinel until ctx ends, a client sends SHUTDOWN or the quorum removes it.
func Run(ctx context.Context, settings *config.Sentinel) error { return run(ctx, settings, nil) }

// run calls stall, unless that is nil, in each write to raft.db.
func run(ctx context.Context, settings *config.Sentinel, stall func()) error {
	if len(settings.Sentinels) == 0 {
		quorum, err := inheritedQuorum(settings)
		if err != nil {
			return err
		}
		completed := *settings
		completed.Sentinels = quorum
		settings = &completed
	}
	logger, closeLog, err := daemon.OpenLog(ctx, func() *config.Common { return &settings.Common })
	if err != nil {
		return err
	}
	defer closeLog()
	if masters := settings.Inherited.Masters; len(masters) > 0 {
		logger.Info("a Holdfast sentinel monitors only the Holdfast nodes that register with it; start them with --sentinels and --group",
			"sentinels", strings.Join(settings.Sentinels, ","), "groups", masters)
	}
	recovery := &recovery{held: map[topology.GroupID]*topology.Group{}}
	for {
		err := serve(ctx, settings, recovery, stall, logger)
		if errors.Is(err, errRemoved) {
			logger.Warn(err.Error())
			return nil
		}
		next, ok := errors.AsType[startOver](err)
		if !ok || guest.HostOf(ctx) != nil {
			return err
		}
		if next.Reset {
			aside, err := setAside(settings.Dir)
			if err != nil {
				return err
			}
			logger.Warn("starting over", "cause", next.cause, "old_state", aside)
		}
		changed := *settings
		changed.Sentinels = next.Sentinels
		settings = &changed
	}
}

// serve runs a sentinel until it stops or starts over.
func serve(ctx context.Context, settings *config.Sentinel, recovery *recovery, stall func(), logger *slog.Logger) (err error) {
	live := config.NewLive(settings)
	common := func() *config.Common { return &live.Get().Common }
	credentials, stopGuard, err := daemon.Guard(live, logger)
	if err != nil {
		return err
	}
	defer stopGuard()
	dialer := daemon.Dialer(common(), credentials)
	front := &frontend{settings: live, hub: &pubsub.Hub{}, tlsHub: &pubsub.Hub{}, started: time.Now()}
	if err := front.offerCommands(); err != nil {
		return err
	}
	stopFollowing, err := front.loadUsers(logger)
	if err != nil {
		return err
	}
	defer stopFollowing()
	host := guest.HostOf(ctx)
	if host == nil {
		if err := disk.MakeDir(settings.Dir); err != nil {
			return fmt.Errorf("dir: %w", err)
		}
	}
	front.server, err = server.Listen(server.Options{
		Settings: common, Open: front.open, HasPassword: front.users.Guarded, Credentials: credentials, Logger: logger, SharesProcess: host != nil,
	})
	if err != nil {
		return err
	}
	defer front.server.Close()
	defer daemon.Listening(common(), logger)()
	var store *store
	if host != nil {
		store = memoryStore()
	} else if store, err = openStore(settings.Dir, logger); err != nil {
		return err
	}
	defer store.close()
	store.bolt.stall = stall
	listener, err := daemon.ListenControl(common(), 0, store.id, credentials, logger)
	if err != nil {
		return err
	}
	defer listener.Close()
	client := control.NewClient(dialer)
	defer client.Close()
	raft, err := startConsensus(settings, store, listener, dialer, logger)
	if err != nil {
		return err
	}

	outer := ctx
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	front.shutdown = func() { stop(nil) }
	front.quorum = newQuorum(settings, raft, client, logger)
	front.watchers = &watchers{
		raft: raft, quorum: front.quorum, client: client,
		events: &events{hub: front.hub, logger: logger},
		policy: failover.Policy{DownAfter: settings.DownAfter, ManualRestart: settings.RestartRecovery == "manual", LostAfter: settings.ReplaceAfter},
	}
	if settings.TLS.Port != 0 {
		front.watchers.tlsEvents = &events{hub: front.tlsHub, logger: slog.New(slog.DiscardHandler)}
	}
	front.lookout = &lookout{ctx: ctx, quorum: front.quorum, watchers: front.watchers, witness: witness{quorum: front.quorum, recovery: recovery}}
	front.quorum.handle(listener)
	calls := &service{raft: raft, quorum: front.quorum, watchers: front.watchers, recovery: recovery, archives: archiveList{started: time.Now()}}
	calls.handle(listener)
	recovery.handle(listener, raft, settings.Sentinels, stop)

	var running sync.WaitGroup
	front.watchers.start(ctx, &running)
	running.Go(func() { raft.followLeadership(ctx) })
	running.Go(func() { stop(front.quorum.run(ctx)) })
	endpoint, err := metrics.Serve(common, credentials, logger, observer{calls, front.server, front.lookout})
	if err != nil {
		stop(err)
	}
	listener.Start()
	front.server.Start()
	logger.Info("sentinel started", "id", store.id, "address", front.server.Addr(), "version", version.Holdfast)
	if ignored := settings.Ignored(); len(ignored) > 0 {
		logger.Warn("these settings have no effect", "settings", ignored)
	}
	if host != nil && raft.awaitLeadership(ctx) {
		host.Ready(nil)
	}
	stopping := func() {}
	if ctx.Err() == nil {
		stopping = daemon.Ready(ctx, common(), logger)
	}

	<-ctx.Done()
	logger.Info("sentinel stopping")
	if _, again := errors.AsType[startOver](context.Cause(ctx)); !again {
		stopping()
	}
	endpoint.Close()
	err = raft.stop()
	// Calls and clients start work too, so they end before the wait.
	listener.Close()
	front.server.Close()
	running.Wait()
	if cause := context.Cause(ctx); outer.Err() == nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

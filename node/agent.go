package node

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/gossip"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/tunnel"
	"github.com/holdfast-kv/holdfast/internal/move/feed"
	"github.com/holdfast-kv/holdfast/internal/move/reshard"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/relay"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/persist/aside"
	"github.com/holdfast-kv/holdfast/internal/persist/nodestate"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/replication"
)

const (
	publishStream control.Stream = "publish-1"
	// farewellTimeout is how long a replica that exits tries to tell its master.
	farewellTimeout = 200 * time.Millisecond
)

// An agent keeps a managed node in the role that the sentinels' topology gives it.
type agent struct {
	*parts
	self topology.Member
	// host and port are what the node announces. The host may be empty.
	host string
	port int
	// wasDurable is what nodestate.State.Durable was at the start.
	wasDurable bool

	file       *nodestate.File
	listener   *control.Listener
	client     *control.Client
	sentinels  *control.Sentinels
	replicator *replication.Replicator
	relay      *relay.Relay
	mover      *reshard.Mover
	feed       *feed.Node
	proxies    *tunnel.Host
	mesh       atomic.Pointer[gossip.Mesh]
	keys       keyCounter
	sharing    sharing
	// probedAt is the clock.Instant of the Raft leader's last probe, or 0.
	probedAt atomic.Int64
	aside    copiesAside
	flushes  flushes

	// newest is the latest topology that has arrived, or nil. The channels receive a
	// token when it is to be acted on, stored, or answered by registering.
	newest                      atomic.Pointer[topology.Group]
	news, unsaved, unregistered chan struct{}

	// storing orders the writes of newest to the file. It comes before mu.
	storing sync.Mutex

	// changing is held through a change of role or a fence, which wait for the stripes.
	changing sync.Mutex

	// mu guards the fields below, and orders the engine's states. It comes after the stripes.
	mu    sync.Mutex
	place place
	// updated announces each change of place.
	updated wakeup.Broadcast
}

func newAgent(p *parts) (*agent, error) {
	settings := p.settings.Get()
	dir, err := filepath.Abs(settings.Dir)
	if err != nil {
		return nil, err
	}
	file, err := p.openState()
	if err != nil {
		return nil, err
	}
	stored := file.State()
	listener, err := daemon.ListenControl(&settings.Common, settings.ClusterPort, string(stored.ID), p.dialer.Credentials, p.logger)
	if err != nil {
		file.Close()
		return nil, err
	}
	a := &agent{
		parts: p, self: topology.Member{Node: stored.ID, Run: p.run}, file: file, listener: listener, wasDurable: stored.Durable,
		client: control.NewClient(p.dialer),
		news:   make(chan struct{}, 1), unsaved: make(chan struct{}, 1), unregistered: make(chan struct{}, 1),
	}
	a.host, a.port = daemon.Announced(&settings.Common)
	a.sentinels = control.NewSentinels(a.client, settings.Sentinels)

	a.replicator = p.newReplicator(replication.Config{Self: a.self, Fence: stored.Fence, Listener: listener})
	a.relay = relay.New(relay.Config{
		Stream: publishStream, Listener: listener, Dialer: p.dialer, Logger: p.logger,
		Deliver: p.engine.Hub.Relay,
		Adopt: func(channel, message []byte) {
			p.engine.Receipts.Board.Touch()
			p.engine.Hub.Publish(pubsub.Channel, channel, message, server.Hold{})
		},
	})
	if settings.ClusterEnabled {
		p.engine.Hooks.Published = a.relay.Send
	}
	a.aside.shelf, a.aside.due = aside.Shelf{FS: p.storage.fs, NodeDir: dir}, make(chan struct{}, 1)
	a.flushes.due, p.engine.Hooks.Flushed = make(chan struct{}, 1), a.flushes.note
	a.feed = a.newFeed()
	a.mover = a.newMover()
	a.serveTransfers()
	a.proxies = &tunnel.Host{
		Engine: p.engine, Server: p.server, Scripts: &p.data.scripts, Logger: p.logger,
		Client: a.client, Led: a.led, AwaitInSync: a.replicator.AwaitInSync,
	}
	a.proxies.Handle(listener)
	control.Probe.Handle(listener, a.answerProbe)
	control.Fence.Handle(listener, a.answerFence)
	control.Handover.Handle(listener, a.answerHandover)

	a.newest.Store(stored.Topology)
	a.sentinels.Follow(stored.Topology)
	a.answerOperator()
	// The group's settings may decide which file is loaded.
	a.sharing.due = make(chan struct{}, 1)
	a.applySettings(a.Shared())
	p.data.loaded = func() { wakeup.Nudge(a.sharing.due) }
	settings = p.settings.Get()
	start := role.Begin(a.self, a.host, a.port, stored.Topology, stored.Fence)
	start.Layout = p.layout
	a.update(func(p *place) { *p = place{Place: start, settings: settings} })
	return a, nil
}

func (p *parts) openState() (*nodestate.File, error) {
	if p.asGuest != nil {
		return p.asGuest.State, nil
	}
	return nodestate.Open(p.settings.Get().Dir)
}

func (a *agent) commands() admin.Roles {
	return admin.Roles{Replicator: a.replicator, Master: a.master, Managed: a}
}

func (a *agent) keep(ctx context.Context) error {
	a.logger.Info("joining the group", "group", a.settings.Get().Group, "node", a.self.Node)
	a.listener.Start()
	wakeup.Nudge(a.unregistered)
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return a.register(ctx) })
	running.Go(func() error { return a.watch(ctx) })
	running.Go(func() error { return a.save(ctx) })
	running.Go(func() error { return a.keepShared(ctx) })
	running.Go(func() error { return a.shareLibraries(ctx) })
	running.Go(func() error { return a.mover.Run(ctx) })
	running.Go(func() error {
		a.proxies.Run(ctx)
		return nil
	})
	running.Go(func() error { return a.endLoans(ctx) })
	running.Go(func() error { return a.keepCopies(ctx) })
	running.Go(func() error { return a.reportFlushes(ctx) })
	running.Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-a.news:
				a.reconcile()
			case <-a.storage.changed:
				a.update(func(*place) {})
			case <-a.replicator.Changed():
				a.update(func(*place) {})
			}
		}
	})
	return running.Wait()
}

func (a *agent) close() {
	a.replicator.Resign()
	a.listener.Close()
	a.replicator.Close()
	a.relay.Close()
	a.client.Close()
	a.file.Close()
}

func (a *agent) setActivity(activity role.Activity) {
	a.update(func(p *place) { p.Activity = activity })
	if activity == role.Halted {
		ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
		defer cancel()
		a.replicator.Leave(ctx)
	}
	a.reconcile()
}

func (a *agent) configure(settings *config.Node) {
	a.update(func(p *place) { p.settings = settings })
	wakeup.Nudge(a.unsaved)
	wakeup.Nudge(a.unregistered)
}

// update changes the node's place, and gives the engine the state that results.
func (a *agent) update(change func(*place)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.place)
	a.engine.SetState(a.escort(a.place.state(a.replicator.Status(), a.storage.failure(a.place.settings))))
	a.updated.Wake()
}

func (a *agent) currentPlace() place {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.place
}

func (a *agent) led() (*topology.Group, *topology.Shard) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.place.Group, a.place.Led()
}

// await returns once the node's place satisfies done, or ctx ends, and reports which.
func (a *agent) await(ctx context.Context, done func(place) bool) bool {
	for {
		a.mu.Lock()
		p, updated := a.place, a.updated.Next()
		a.mu.Unlock()
		if done(p) {
			return true
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return false
		}
	}
}

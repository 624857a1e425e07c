// Package reshard moves slots from one shard's master to another's, while both serve. It
// carries out the steps that package migration decides.
package reshard

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	stream control.Stream = "migrate-1"
	// needDatabases, and a number, ask whether the target has so many. A source with one does not ask.
	needDatabases = "MIGRATION.DATABASES"
	// retryPause keeps a lasting fault from spinning.
	retryPause = 50 * time.Millisecond
)

var errOver = errors.New("the attempt is over")

// Config holds what a Mover works with.
type Config struct {
	Engine    *dispatch.Engine
	Listener  *control.Listener
	Dialer    control.Dialer
	Client    *control.Client
	Sentinels *control.Sentinels
	Logger    *slog.Logger
	// Offer hands the node a topology, and does not wait.
	Offer func(*topology.Group) bool
	// Hold makes the commands for an attempt's slots wait while the topology has the
	// attempt, or ends that. It returns once no command runs under an earlier state.
	Hold func(attempt topology.AttemptID, on bool)
	// KeepStale sets the node's data aside if it has keys in these slots.
	KeepStale func(context.Context, []slots.Range) error
	// AwaitInSync returns nil once the log up to an offset is as safe as a write that was
	// acknowledged in sync mode.
	AwaitInSync func(context.Context, log.Offset) error
	// Persist puts the log up to an offset on this node's disk, and reports false unless it KeepsFiles.
	Persist    func(context.Context, log.Offset) (bool, error)
	KeepsFiles func() bool
	// Refresh gives the engine a new state, and so calls Review. It may be called under stripes.
	Refresh func()
}

// A Mover does a node's part in migrations: as source, as target, and afterwards.
type Mover struct {
	Config
	sending atomic.Pointer[sender]
	// learnt announces each change of view, and of the doubts.
	learnt wakeup.Broadcast
	// securing holds a token while a round of secure runs, and secured is the last one's result.
	securing chan struct{}
	secured  atomic.Pointer[securing]
	// lifetime ends with Run.
	lifetime context.Context
	end      context.CancelFunc

	mu     sync.Mutex // guards the fields below; a leaf
	view   migration.View
	target migration.Target
	// obeyed is the view of the engine's newest state, which is ahead of view during a change.
	obeyed migration.View
	ledger migration.Ledger
	intake migration.Intake
}

// New returns a Mover that answers its streams and calls on the listener.
func New(config Config) *Mover {
	m := &Mover{Config: config, securing: make(chan struct{}, 1)}
	m.lifetime, m.end = context.WithCancel(context.Background())
	control.Settle.Handle(config.Listener, m.answerSettle)
	config.Listener.HandleStream(stream, m.receive)
	control.SlotEmpty.Handle(config.Listener, m.answerSlotEmpty)
	control.Tokens.Handle(config.Listener, m.answerTokens)
	return m
}

// Learn takes a topology once the engine obeys it. led is nil unless the node is a master there.
func (m *Mover) Learn(group *topology.Group, led *topology.Shard) {
	m.mu.Lock()
	m.view = migration.View{Group: group, Shard: led}
	m.mu.Unlock()
	m.learnt.Wake()
}

// Run sends and purges what the topology asks for, until ctx ends.
func (m *Mover) Run(ctx context.Context) error {
	context.AfterFunc(ctx, m.end)
	var running sync.WaitGroup
	running.Go(func() { m.settleAll(ctx) })
	running.Go(func() { m.sendAll(ctx) })
	running.Go(func() { m.purgeAll(ctx) })
	running.Wait()
	return nil
}

func (m *Mover) currentView() migration.View {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view
}

// await returns the first view that satisfies done, or why ctx ended.
func (m *Mover) await(ctx context.Context, done func(migration.View) bool) (migration.View, error) {
	for ctx.Err() == nil {
		learnt := m.learnt.Next()
		if v := m.currentView(); done(v) {
			return v, nil
		}
		select {
		case <-learnt:
		case <-ctx.Done():
		}
	}
	return migration.View{}, context.Cause(ctx)
}

// drain waits for the transactions across shards that have begun on some slots. Clients may be
// waiting meanwhile, so it gets no longer than a silent replica does.
func (m *Mover) drain(ctx context.Context, set slots.Set) error {
	patience := commit.Policy{DownAfter: m.currentView().Group.DownAfter}.DropAfter()
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("a transaction across shards has not ended"))
	defer cancel()
	table := &m.Engine.Receipts.Reservations
	for table.Concern(&set) {
		if !wakeup.Sleep(ctx, time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	// One that has just ended may still be running its commands.
	if table.Used() {
		m.Engine.Quiesce()
	}
	return nil
}

// while runs work with a context that ends once the view no longer satisfies holds.
func (m *Mover) while(ctx context.Context, holds func(migration.View) bool, work func(context.Context)) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		_, _ = m.await(ctx, func(v migration.View) bool { return !holds(v) })
		cancel(errOver)
	})
	work(ctx)
	cancel(nil)
	watching.Wait()
}

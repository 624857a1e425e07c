// Package migrate moves slots from one shard's master to another's, while both serve. It
// carries out the steps that package migration decides.
package migrate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/dispatch"
	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/migration"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/internal/wakeup"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	stream control.Stream = "migrate-1"
	// retryPause keeps a lasting fault from spinning.
	retryPause = 50 * time.Millisecond
)

var errOver = errors.New("the attempt is over")

// Config holds what a Mover works with.
type Config struct {
	Engine    *dispatch.Engine
	Listener  *control.Listener
	Dialer    control.Dialer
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
	// acknowledged in sync mode. AwaitDisk waits until an append-only file is synced that far.
	AwaitInSync, AwaitDisk func(context.Context, log.Offset) error
}

// A Mover does a node's part in migrations: as source, as target, and afterwards.
type Mover struct {
	Config
	sending atomic.Pointer[sender]
	// learnt announces each change of view.
	learnt wakeup.Broadcast

	mu     sync.Mutex // guards the fields below; a leaf
	view   migration.View
	target migration.Target
}

// New returns a Mover that answers its streams and calls on the listener.
func New(config Config) *Mover {
	m := &Mover{Config: config}
	config.Listener.HandleStream(stream, m.receive)
	control.SlotEmpty.Handle(config.Listener, m.answerSlotEmpty)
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
	var running sync.WaitGroup
	running.Go(func() { m.sendAll(ctx) })
	running.Go(func() { m.purgeAll(ctx) })
	running.Wait()
	return nil
}

// await returns the first view that satisfies done, or why ctx ended.
func (m *Mover) await(ctx context.Context, done func(migration.View) bool) (migration.View, error) {
	for ctx.Err() == nil {
		learnt := m.learnt.Next()
		m.mu.Lock()
		v := m.view
		m.mu.Unlock()
		if done(v) {
			return v, nil
		}
		select {
		case <-learnt:
		case <-ctx.Done():
		}
	}
	return migration.View{}, context.Cause(ctx)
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

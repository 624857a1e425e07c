package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/backup"
	"github.com/holdfast-kv/holdfast/internal/move/feed"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/reshard"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

// persistPatience ends a wait whose caller may be gone. One that is not asks again.
const persistPatience = 10 * time.Second

func (a *agent) newMover() *reshard.Mover {
	control.Persist.Handle(a.listener, a.answerPersist)
	return reshard.New(reshard.Config{
		Engine: a.engine, Listener: a.listener, Dialer: a.dialer, Sentinels: a.sentinels,
		Logger: a.logger, Offer: a.offer, AwaitInSync: a.feed.AwaitInSync, KeepStale: a.keepStale,
		Client: a.client, Persist: a.storage.persist, KeepsFiles: func() bool { return keepsFiles(a.settings.Get()) },
		Refresh: func() { a.update(func(*place) {}) },
		Hold: func(attempt topology.AttemptID, on bool) {
			a.update(func(p *place) { p.Hold(attempt, on) })
			a.engine.Quiesce()
		},
	})
}

// answerPersist refuses what it will never do, so that its master stops asking.
func (a *agent) answerPersist(ctx context.Context, upTo message.Position) (bool, error) {
	if keeps := keepsFiles(a.settings.Get()); !keeps || upTo == (message.Position{}) {
		return keeps, nil
	}
	holds := func() bool {
		at := a.position()
		return at.Epoch == upTo.Epoch && at.Offset >= upTo.Offset
	}
	if a.position().Epoch != upTo.Epoch {
		return false, errors.New("this node is not in that epoch")
	}
	ctx, cancel := context.WithTimeout(ctx, persistPatience)
	defer cancel()
	onDisk, err := a.storage.persist(ctx, log.Offset(upTo.Offset))
	switch {
	case ctx.Err() != nil || !holds():
		return false, errors.New("this node's files do not have that much of the log yet")
	case err != nil:
		return false, message.Errorf(message.Refused, "%v", err)
	}
	return onDisk, nil
}

// escort adds to a state what keeps open slots safe. The caller holds mu.
func (a *agent) escort(state dispatch.State) dispatch.State {
	p := &a.place
	if p.routes == nil || p.Group == nil || p.Group.Level < topology.LevelLosses {
		a.mover.Review(migration.View{})
		return state
	}
	state.Escort = a.mover
	if held := a.mover.Review(migration.View{Group: p.Group, Shard: p.Led()}); held.Len() > 0 {
		// A slot that is in doubt is open, so there is a Transit.
		if state.Transit.Held != nil {
			held = held.Union(*state.Transit.Held)
		}
		state.Transit.Held, state.Shelter = &held, cmp.Or(state.Shelter, new(keyspace.Shelter))
		state.Shelter.Pinned = held
	}
	return state
}

// newFeed leaves compression to the archiver.
func (a *agent) newFeed() *feed.Node {
	save := func(ctx context.Context, w io.Writer, atPoint func()) error {
		return a.data.Save(ctx, replication.Abridged{Writer: w, Omits: replication.Omissions{Compression: true}}, func() replication.Point {
			atPoint()
			return replication.Point{}
		})
	}
	n := &feed.Node{Config: feed.Config{Engine: a.engine, Save: save, InSync: a.replicator.AwaitInSync, ReadFiles: a.storage.aof.ReadLog}}
	n.Handle(a.listener)
	return n
}

// serveTransfers lets the CLI take backups, and load data.
func (a *agent) serveTransfers() {
	save := func(ctx context.Context, w io.Writer, ready func() error, atPoint func()) error {
		return a.data.saveWhen(ctx, w, ready, func() replication.Point {
			atPoint()
			return replication.Point{}
		})
	}
	loads := transfer.Node{Engine: a.engine, AwaitInSync: a.replicator.AwaitInSync}
	loads.Handle(a.listener)
	backup.Node{Node: loads, Save: save}.Handle(a.listener)
	(&replay.Node{Engine: a.engine, AwaitInSync: a.replicator.AwaitInSync}).Handle(a.listener)
}

// transit describes the slots that are on the move, for a node that has a shard in a cluster.
func (p *place) transit() (*dispatch.Transit, *keyspace.Shelter) {
	var t dispatch.Transit
	var shelter keyspace.Shelter
	moving := p.Transit()
	if len(moving.Stale) > 0 {
		t.Stale = new(slots.SetOf(moving.Stale...))
		shelter.Hidden = *t.Stale
	}
	if len(moving.Incoming) > 0 {
		t.Incoming, t.Attempt = new(slots.SetOf(moving.Incoming...)), uint64(moving.Attempt)
		shelter.Hidden = shelter.Hidden.Union(*t.Incoming)
	}
	if len(moving.Held) > 0 {
		t.Held = new(slots.SetOf(moving.Held...))
		shelter.Pinned = *t.Held
	}
	// A replica can get imported keys from its master before it hears of the attempt.
	if p.Duty == role.Following {
		shelter.Hidden = shelter.Hidden.Union(p.routes.foreign)
	}
	t.Migrating, t.Importing, t.Awaited = p.routes.migrating, p.routes.importing, p.routes.awaited

	transit, sheltered := &t, &shelter
	if t.Stale == nil && t.Incoming == nil && t.Held == nil && len(t.Migrating)+len(t.Importing)+len(t.Awaited) == 0 {
		transit = nil
	}
	if shelter == (keyspace.Shelter{}) {
		sheltered = nil
	}
	return transit, sheltered
}

// openSlots adds the routes of the slots that move key by key.
func (r *routes) openSlots(group *topology.Group, own *topology.Shard) {
	r.migrating, r.importing = map[slots.Slot]error{}, map[slots.Slot]bool{}
	for _, open := range own.Migrating {
		r.migrating[open.Slot] = sendTo("ASK", open.Slot, redirectTarget(group, group.Shard(open.Peer)))
	}
	for _, other := range group.Shards {
		for _, open := range other.Migrating {
			if open.Peer == own.ID && group.Level >= topology.LevelLosses {
				r.awaited = append(r.awaited, open.Slot)
			}
		}
	}
	for _, open := range own.Importing {
		r.importing[open.Slot] = true
		r.foreign.Remove(open.Slot)
	}
}

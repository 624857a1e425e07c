package node

import (
	"cmp"
	"context"
	"io"

	"github.com/holdfast-kv/holdfast/internal/aof"
	"github.com/holdfast-kv/holdfast/internal/dispatch"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/migrate"
	"github.com/holdfast-kv/holdfast/internal/role"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/internal/transfer"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

func (a *agent) newMover() *migrate.Mover {
	return migrate.New(migrate.Config{
		Engine: a.engine, Listener: a.listener, Dialer: a.dialer, Sentinels: a.sentinels,
		Logger: a.logger, Offer: a.offer, AwaitInSync: a.replicator.AwaitInSync, AwaitDisk: a.awaitDisk, KeepStale: a.keepStale,
		Hold: func(attempt topology.AttemptID, on bool) {
			a.update(func(p *place) { p.Hold(attempt, on) })
			a.engine.Quiesce()
		},
	})
}

// awaitDisk waits for the next sync of an append-only file that gets one each second.
func (a *agent) awaitDisk(ctx context.Context, offset log.Offset) error {
	status := a.storage.aof.Await(ctx, func(s aof.Status) bool {
		return !s.Enabled || s.Failure != nil || s.Synced >= offset || a.settings.Get().AppendFsync == "no"
	})
	return cmp.Or(status.Failure, context.Cause(ctx))
}

// serveTransfers lets the CLI take backups, and load data.
func (a *agent) serveTransfers() {
	save := func(ctx context.Context, w io.Writer, atPoint func()) error {
		return a.data.Save(ctx, w, func() replication.Point {
			atPoint()
			return replication.Point{}
		})
	}
	transfer.Node{Engine: a.engine, Save: save, AwaitInSync: a.replicator.AwaitInSync}.Handle(a.listener)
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
	t.Migrating, t.Importing = p.routes.migrating, p.routes.importing

	transit, sheltered := &t, &shelter
	if t.Stale == nil && t.Incoming == nil && t.Held == nil && len(t.Migrating)+len(t.Importing) == 0 {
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
	for _, open := range own.Importing {
		r.importing[open.Slot] = true
		r.foreign.Remove(open.Slot)
	}
}

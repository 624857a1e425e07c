package transfer

import (
	"context"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/persist/rebuild"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/slots"
)

// A writer is the Taker of a restore. It reaches for a master only once it has a key for it.
type writer struct {
	ctx     context.Context
	restore *restore
	group   Group
	wanted  Selection
	try     int
	// now is the time by which deadlines are judged, in Unix milliseconds.
	now     int64
	outlets []*outlet
	bySlot  [slots.Count]*outlet
	// restored and expired are the writer's share of the Progress, until it has finished.
	restored, expired int64
}

// An outlet is a writer's stream to one master.
type outlet struct {
	*conduit.Sender
	shard   topology.ShardID
	batcher rebuild.Batcher
	db      int
}

func newWriter(ctx context.Context, r *restore, g Group, wanted Selection, try int, now int64) *writer {
	return &writer{ctx: ctx, restore: r, group: g, wanted: wanted, try: try, now: now}
}

func (w *writer) Take(key rdb.Key, slot slots.Slot) error {
	progress := w.restore.progress
	switch {
	case !w.wanted.Has(key.Name, slot):
		return w.ctx.Err()
	case w.restore.leavesOut(key.Deadline, w.now):
		w.expired++
		progress.Expired.Add(1)
		return w.ctx.Err()
	case w.bySlot[slot] == nil:
		if err := w.connect(slot); err != nil {
			return err
		}
	}
	out := w.bySlot[slot]
	if key.DB != out.db {
		if err := w.group.CheckDB(key.DB); err != nil {
			return err
		} else if err := out.selectDB(key.DB); err != nil {
			return blameTarget(out.shard, err)
		}
	}
	w.restored++
	progress.Restored.Add(1)
	return blameTarget(out.shard, w.encode(out, key))
}

func (w *writer) encode(out *outlet, key rdb.Key) error {
	switch {
	case !w.restore.Live || !types.Of(key.Value).IsLarge(key.Value):
		return out.batcher.AddAs(key.Name, key.Deadline, key.Value)
	case key.Bytes() <= maxWholeBytes:
		return out.batcher.EncodeWhole(key.Name, key.Deadline, key.Value)
	}
	return stage(out.Send, w.restore.id, w.try, key)
}

func (o *outlet) selectDB(db int) error {
	if err := o.batcher.Flush(); err != nil {
		return err
	}
	o.db = db
	return o.Send(selectCommand(db).Raw)
}

func (w *writer) connect(slot slots.Slot) error {
	shard, stream := w.group.Owner(slot), loadStream
	if shard == nil {
		return fmt.Errorf("slot %d has no owner", slot)
	} else if w.restore.Live {
		stream = liveStream
	}
	conn, err := w.group.Dial(w.ctx, *shard, stream)
	if err != nil {
		return targetError{err}
	}
	out, ours := &outlet{Sender: conduit.NewSender(w.ctx, conn, patience), shard: shard.ID}, slots.SetOf(shard.Slots...)
	out.batcher.Emit = out.Send
	w.outlets = append(w.outlets, out)
	w.restore.countStream(shard.ID, 1)
	for slot := range ours.All() {
		w.bySlot[slot] = out
	}
	if !w.restore.Live {
		if err := out.Ask(loadBegin, w.wanted.Slots.String(), ours.String()); err != nil {
			return blameTarget(shard.ID, err)
		}
	}
	w.restore.progress.Changed.Store(true)
	return nil
}

func (w *writer) Finish() error {
	for _, out := range w.outlets {
		_ = out.batcher.Flush() // Ask returns the same error.
		if err := out.Ask(loadMark); err != nil {
			return blameTarget(out.shard, err)
		}
	}
	w.restore.finished(w.wanted.Slots)
	w.restored, w.expired = 0, 0
	return nil
}

func (w *writer) Close() {
	for _, out := range w.outlets {
		out.Close()
		w.restore.countStream(out.shard, -1)
	}
	w.restore.progress.Restored.Add(-w.restored)
	w.restore.progress.Expired.Add(-w.expired)
}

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
	*try
	ctx     context.Context
	wanted  Selection
	outlets []*outlet
	bySlot  [slots.Count]*outlet
	// restored and expired are the writer's share of the Progress, which it takes back unless it is committed.
	restored, expired int64
	committed         bool
}

// An outlet is a writer's stream to one master.
type outlet struct {
	*conduit.Sender
	shard   topology.ShardID
	batcher rebuild.Batcher
	db      int
}

func (w *writer) Take(key rdb.Key, slot slots.Slot) error {
	switch {
	case w.ctx.Err() != nil:
		return w.ctx.Err()
	case !w.wanted.Has(key.Name, slot):
		return nil
	case w.leavesOut(key.Deadline, w.now):
		w.expired++
		w.progress.Expired.Add(1)
		return nil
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
	w.progress.Restored.Add(1)
	return blameTarget(out.shard, w.encode(out, key))
}

func (w *writer) encode(out *outlet, key rdb.Key) error {
	switch {
	case !w.Live || !types.Of(key.Value).IsLarge(key.Value):
		return out.batcher.AddAs(key.Name, key.Deadline, key.Value)
	case key.Bytes() <= maxWholeBytes:
		return out.batcher.EncodeWhole(key.Name, key.Deadline, key.Value)
	}
	return stage(out.Send, w.id, w.number, key)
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
	} else if w.Live {
		stream = liveStream
	}
	conn, err := w.group.Dial(w.terms[shard.ID], *shard, stream)
	if err != nil {
		return targetError{err}
	}
	out, ours := &outlet{Sender: conduit.NewSender(w.terms[shard.ID], conn, patience), shard: shard.ID}, slots.SetOf(shard.Slots...)
	out.batcher.Emit = out.Send
	w.outlets = append(w.outlets, out)
	for slot := range ours.All() {
		w.bySlot[slot] = out
	}
	if !w.Live {
		if err := out.Ask(loadBegin, w.wanted.Slots.String(), ours.String()); err != nil {
			return blameTarget(shard.ID, err)
		}
	}
	w.progress.Changed.Store(true)
	return nil
}

func (w *writer) Finish() error {
	for _, out := range w.outlets {
		_ = out.batcher.Flush() // Ask returns the same error.
		if err := out.Ask(loadMark); err != nil {
			return blameTarget(out.shard, err)
		}
	}
	w.finished(w.wanted.Slots)
	w.committed = true
	return nil
}

func (w *writer) Close() {
	for _, out := range w.outlets {
		if !w.committed {
			_ = out.Ask(loadMark) // If that fails, the master applies no more either.
		}
		out.Close()
	}
	if !w.committed {
		w.progress.Restored.Add(-w.restored)
		w.progress.Expired.Add(-w.expired)
	}
}

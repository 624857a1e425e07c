package stream

import (
	"iter"
	"math"

	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A record of a group's pending table is a Pending. Its owner's table lists the ID again.
// That of a released entry has its turn, negated, in place of the time of delivery.
const (
	ownerAt            = IDBytes
	deliveredAt        = ownerAt + 4
	deliveriesAt       = deliveredAt + 8
	pendingRecordBytes = deliveriesAt + 8
)

// A Pending entry was delivered and is not yet acknowledged. The entry itself may be gone.
type Pending struct {
	ID ID
	// Owner is nobody if the entry was released, or while a stream is being loaded.
	Owner Consumer
	// Delivered is the time of the last delivery, in Unix milliseconds, or zero if the entry was
	// released. Neither it nor Deliveries is negative.
	Delivered  int64
	Deliveries int64
	// turn orders the released entries, and is zero for others.
	turn int64
}

// Released reports whether the entry was given back to the group, for anyone to claim.
func (p Pending) Released() bool { return p.turn != 0 }

// OwnerName returns the owner's name, which is empty for nobody.
func (p Pending) OwnerName() []byte {
	if !p.Owner.Exists() {
		return []byte{}
	}
	return p.Owner.Name()
}

// OneMoreDelivery returns the next count of deliveries. The highest marks an entry as hopeless, and stays.
func (p Pending) OneMoreDelivery() int64 { return min(p.Deliveries, math.MaxInt64-1) + 1 }

func (g Group) pending() table {
	return table{store: g.stream.store, holder: g.id, rootAt: groupPendingAt, recordBytes: pendingRecordBytes}
}

func (c Consumer) pending() table {
	return table{store: c.group.stream.store, holder: c.id, rootAt: consumerPendingAt, recordBytes: IDBytes}
}

func (g Group) pendingAt(record []byte) Pending {
	time := intAt(record[deliveredAt:])
	return Pending{IDAt(record), Consumer{g, chunkAt(record[ownerAt:])}, max(time, 0), intAt(record[deliveriesAt:]), max(-time, 0)}
}

// PendingCount returns the number of pending entries.
func (g Group) PendingCount() int { return g.pending().len() }

// PendingCount returns the number of pending entries that the consumer owns.
func (c Consumer) PendingCount() int { return c.pending().len() }

// Pending returns the pending entry with an ID, and whether there is one.
func (g Group) Pending(id ID) (Pending, bool) {
	if record := g.pending().get(key{ID: id}); record != nil {
		return g.pendingAt(record), true
	}
	return Pending{}, false
}

// PendingBounds returns the lowest and highest ID in a group that has pending entries.
func (g Group) PendingBounds() (first, last ID) {
	return IDAt(g.pending().at(0)), IDAt(g.pending().at(g.PendingCount() - 1))
}

// PendingFrom yields the pending entries from an ID on. The group may change meanwhile.
func (g Group) PendingFrom(first ID) iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		g.pending().from(first)(func(record []byte) bool { return yield(g.pendingAt(record)) })
	}
}

// PendingFrom is its group's PendingFrom, for the entries that the consumer owns.
func (c Consumer) PendingFrom(first ID) iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		c.pending().from(first)(func(record []byte) bool {
			pending, _ := c.group.Pending(IDAt(record))
			return yield(pending)
		})
	}
}

// SetPending adds a pending entry, or replaces the one with its ID. It no longer counts as released.
func (g Group) SetPending(p Pending) {
	p.turn = 0
	g.setPending(p)
}

func (g Group) setPending(p Pending) {
	g.stream.edit()
	var record [pendingRecordBytes]byte
	p.ID.Put(record[:])
	putChunk(record[ownerAt:], p.Owner.id)
	putInt(record[deliveredAt:], p.Delivered-p.turn)
	putInt(record[deliveriesAt:], p.Deliveries)
	k := key{ID: p.ID}
	old, found := g.Pending(p.ID)
	if found {
		g.dequeue(old)
	}
	if g.enqueue(p); old.Owner.id != p.Owner.id {
		if old.Owner.Exists() {
			old.Owner.pending().remove(k)
		}
		if p.Owner.Exists() {
			p.Owner.pending().put(k, record[:IDBytes])
		}
	}
	g.pending().put(k, record[:])
}

// Acknowledge removes a pending entry, and reports whether there was one.
func (g Group) Acknowledge(id ID) bool {
	var c pagetree.Cursor
	g.stream.edit()
	t := g.pending().editable()
	at, found := t.seek(&c, key{ID: id})
	if found {
		pending := g.pendingAt(t.store.Read(c.ID())[at:])
		t.removeAt(&c, at)
		if g.dequeue(pending); pending.Owner.Exists() {
			pending.Owner.pending().remove(key{ID: id})
		}
	}
	return found
}

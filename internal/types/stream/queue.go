package stream

import (
	"encoding/binary"
	"iter"

	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A group's queue orders its pending entries for claiming: first those that were released, in
// their turns, and then the others by the time of their delivery. A group gets one only when
// it is needed, and entries with an owner join it only once the group has been asked for its
// Oldest.
//
// The queue's chunk holds the root of its table, the last turn that was given out, the number
// of released entries, and whether the others have joined. A record is a place and an ID.
const (
	lastTurnAt       = pagetree.RootBytes
	releasedCountAt  = lastTurnAt + 8
	holdsOwnedAt     = releasedCountAt + 8
	queueBytes       = holdsOwnedAt + 1
	queueRecordBytes = 8 + IDBytes
)

// queue returns a table without a holder if the group has no queue.
func (g Group) queue() table {
	return table{store: g.stream.store, holder: chunkAt(g.stream.store.Read(g.id)[queueAt:]), recordBytes: queueRecordBytes, longKeys: true}
}

func (g Group) needQueue() table {
	if g.stream.edit(); g.queue().holder == 0 {
		putChunk(g.stream.store.Write(g.id)[queueAt:], newHolder(g.stream.store, queueBytes))
		g.queue().create()
	}
	return g.queue()
}

func queueKey(place uint64, id ID) key { return key{ID: ID{place, id.Millis}, last: id.Sequence} }

func (p Pending) queueKey() key {
	if p.Released() {
		return queueKey(uint64(p.turn), p.ID)
	}
	return queueKey(1<<63|uint64(p.Delivered), p.ID)
}

func (g Group) enqueue(p Pending) {
	if q := g.queue(); q.admits(p, +1) {
		var record [queueRecordBytes]byte
		binary.BigEndian.PutUint64(record[:], p.queueKey().Millis)
		p.ID.Put(record[8:])
		q.put(p.queueKey(), record[:])
	}
}

func (g Group) dequeue(p Pending) {
	if q := g.queue(); q.admits(p, -1) {
		q.remove(p.queueKey())
	}
}

// admits reports whether an entry belongs in a queue, and counts one that was released as it comes or goes.
func (t table) admits(p Pending, change int64) bool {
	if p.Released() {
		addToInt(t.store.Write(t.holder)[releasedCountAt:], change)
	}
	return t.holder != 0 && (p.Released() || t.store.Read(t.holder)[holdsOwnedAt] != 0)
}

// Release makes an entry pending without an owner, behind those that were released before.
func (g Group) Release(id ID, deliveries int64) {
	q := g.needQueue()
	turn := addToInt(q.store.Write(q.holder)[lastTurnAt:], 1)
	g.setPending(Pending{ID: id, Deliveries: deliveries, turn: turn})
}

// ReleasedCount returns the number of pending entries that were released.
func (g Group) ReleasedCount() int {
	if q := g.queue(); q.holder != 0 {
		return int(intAt(q.store.Read(q.holder)[releasedCountAt:]))
	}
	return 0
}

// Released yields the pending entries that were released, in their turns.
func (g Group) Released() iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		for rank := range g.ReleasedCount() {
			if !yield(g.queued(rank)) {
				return
			}
		}
	}
}

func (g Group) queued(rank int) Pending {
	pending, _ := g.Pending(IDAt(g.queue().at(rank)[8:]))
	return pending
}

// Oldest yields the released entries, and then the other pending ones from the earliest
// delivery on. The group must not change meanwhile. The first call sorts the entries, and so
// counts as a change of the value.
func (g Group) Oldest() iter.Seq[Pending] {
	if q := g.needQueue(); q.store.Read(q.holder)[holdsOwnedAt] == 0 {
		q.store.Write(q.holder)[holdsOwnedAt] = 1
		for pending := range g.PendingFrom(ID{}) {
			if !pending.Released() {
				g.enqueue(pending)
			}
		}
	}
	return func(yield func(Pending) bool) {
		for rank := range g.PendingCount() {
			if !yield(g.queued(rank)) {
				return
			}
		}
	}
}

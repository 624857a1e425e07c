package stream

import (
	"encoding/binary"
	"iter"
	"math"

	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A group's queue orders its pending entries for claiming: first those that were released, in
// their turns, and then the others by the time of their delivery. A group gets one only when
// it is needed, and entries with an owner join it only through Sort, in the order of their IDs.
//
// The queue's chunk holds the root of its table, the last turn that was given out, the number
// of released entries, whether all others have joined, and the ID below which they have.
// A record is a place and an ID.
const (
	lastTurnAt       = pagetree.RootBytes
	releasedCountAt  = lastTurnAt + 8
	holdsOwnedAt     = releasedCountAt + 8
	joinedBelowAt    = holdsOwnedAt + 1
	queueBytes       = joinedBelowAt + IDBytes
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
		q.join(p)
	}
}

func (t table) join(p Pending) {
	var record [queueRecordBytes]byte
	binary.BigEndian.PutUint64(record[:], p.queueKey().Millis)
	p.ID.Put(record[8:])
	t.put(p.queueKey(), record[:])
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
	if t.holder == 0 {
		return false
	}
	fields := t.store.Read(t.holder)
	return p.Released() || fields[holdsOwnedAt] != 0 || p.ID.Less(IDAt(fields[joinedBelowAt:]))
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

// Sort does up to so many entries' worth of the work that Oldest needs once, and reports
// whether that is all done. It counts as a change of the value.
func (g Group) Sort(entries int) (done bool) {
	q := g.needQueue()
	if q.store.Read(q.holder)[holdsOwnedAt] != 0 {
		return true
	}
	for pending := range g.PendingFrom(IDAt(q.store.Read(q.holder)[joinedBelowAt:])) {
		if entries--; entries < 0 {
			pending.ID.Put(q.store.Write(q.holder)[joinedBelowAt:])
			return false
		}
		if !pending.Released() {
			q.join(pending)
		}
	}
	q.store.Write(q.holder)[holdsOwnedAt] = 1
	return true
}

// Oldest yields the released entries, and then the other pending ones from the earliest
// delivery on. The group must not change meanwhile. It first finishes what Sort has left.
func (g Group) Oldest() iter.Seq[Pending] {
	g.Sort(math.MaxInt)
	return func(yield func(Pending) bool) {
		for rank := range g.PendingCount() {
			if !yield(g.queued(rank)) {
				return
			}
		}
	}
}

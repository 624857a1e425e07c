// Package keyspace holds the databases: keys, their deadlines and their values,
// packed outside the Go heap under striped locks.
//
// It gives a value room but does not interpret it, and it stores deadlines but
// does not judge them. Unless a method says otherwise, the caller holds the
// stripe of every key that it touches.
package keyspace

import (
	"hash/maphash"
	"runtime"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Keyspace is a node's data.
type Keyspace struct {
	stripes [StripeCount]stripe
	// parts has an element for each database and stripe, nil until there is a key.
	// They are atomic for the sake of prefetching.
	parts     []atomic.Pointer[part]
	clustered bool
	seed      maphash.Seed
	heap      *offheap.Heap
	sweeper   *sweeper
	// firstAccess is the access stamp of a new key.
	firstAccess atomic.Uint32
	// snapshotTurn is held by the one snapshot that may run.
	snapshotTurn chan struct{}
	// torn is set by MarkTorn.
	torn atomic.Bool
	// crowded is the running snapshot's copies while they exceed their budget.
	crowded atomic.Pointer[copies]
	// copying is those of the running snapshot, crowded or not.
	copying atomic.Pointer[copies]
	shelter atomic.Pointer[Shelter]
}

// New returns an empty keyspace. A clustered one keeps a table for each hash slot.
func New(databases int, clustered bool) *Keyspace {
	// Each arena keeps part-filled slabs, so there are only enough to keep the cores apart.
	heap := offheap.NewHeap(min(2*runtime.GOMAXPROCS(0)-1, StripeCount))
	return newKeyspace(databases, clustered, maphash.MakeSeed(), heap, &sweeper{})
}

func newKeyspace(databases int, clustered bool, seed maphash.Seed, heap *offheap.Heap, sweeper *sweeper) *Keyspace {
	k := &Keyspace{clustered: clustered, seed: seed, heap: heap, sweeper: sweeper, snapshotTurn: make(chan struct{}, 1)}
	k.parts = make([]atomic.Pointer[part], databases*StripeCount)
	for i := range k.stripes {
		k.stripes[i].arena = heap.Arena(i)
	}
	return k
}

func (k *Keyspace) part(db, stripe int) *atomic.Pointer[part] { return &k.parts[db*StripeCount+stripe] }

// Close frees all memory, that of keyspaces made by Blank too. No snapshot may be open.
func (k *Keyspace) Close() {
	k.sweeper.running.Wait()
	k.heap.Close()
}

// Databases returns the number of databases. It needs no lock.
func (k *Keyspace) Databases() int { return len(k.parts) / StripeCount }

// Heap returns the memory that holds the data. It needs no lock.
func (k *Keyspace) Heap() *offheap.Heap { return k.heap }

// SetFirstAccess sets the access stamp that new keys start with. It needs no lock.
func (k *Keyspace) SetFirstAccess(stamp uint32) { k.firstAccess.Store(stamp & AccessMask) }

// A Key is a name and its place in the keyspace. It has four words, the most that
// the compiler keeps in registers.
type Key struct {
	Name []byte
	// hash orders the key within its table by its high bits, and holds its slot in the low ones.
	hash uint64
}

// Slot returns the key's hash slot in a cluster. Elsewhere it is a number of the
// same range, taken from the seeded hash.
func (k Key) Slot() slots.Slot { return slots.Slot(k.hash % slots.Count) }

func (k Key) stripe() int { return int(k.hash % StripeCount) }

// Locate works out where a key belongs. It needs no lock.
func (k *Keyspace) Locate(name []byte) Key {
	hash := maphash.Bytes(k.seed, name)
	if k.clustered {
		hash = hash&^(slots.Count-1) | uint64(slots.Of(name))
	}
	return Key{name, hash}
}

// Find points v at a key's value and reports whether there is one, expired or not.
func (k *Keyspace) Find(db int, key Key, v *Value) bool {
	part := k.part(db, key.stripe()).Load()
	if part == nil {
		return false
	}
	table := part.table(key.Slot())
	ref := table.segment(key.hash).find(key)
	if ref == 0 {
		return false
	}
	v.attach(part, table, ref, key.hash)
	return true
}

// Insert adds a key that is not there yet, and points v at it. The payload has
// size bytes with any contents. A deadline of zero is none.
func (k *Keyspace) Insert(db int, key Key, kind Kind, size int, deadline int64, v *Value) {
	part := k.part(db, key.stripe()).Load()
	if part == nil {
		part = newPart(k, k.stripes[key.stripe()].arena)
		k.part(db, key.stripe()).Store(part)
	}
	table := part.table(key.Slot())
	head := newHeader(kind, len(key.Name), size).with(hasDeadline, deadline != 0).with(parityBit, table.parity)
	head |= header(k.firstAccess.Load()) << accessShift
	total := head.entrySize(len(key.Name))
	ref := part.arena.Alloc(total)
	writeEntry(ref.Bytes(total), head, key.Name)
	table.insert(part, key.hash, ref)
	part.keys++
	v.attach(part, table, ref, key.hash)
	if deadline != 0 {
		v.setTime(hasDeadline, deadline)
	}
}

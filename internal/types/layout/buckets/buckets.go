// Package buckets spreads records over pages by their hash.
//
// It is linear hashing: the table grows and shrinks by one bucket at a time, in
// a fixed order, so no change moves more than a page. A bucket is a chunk of
// exactly its contents' size, so there are no empty slots to pay for.
package buckets

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// The root holds the directory's ID, the number of buckets, and the count and
// the bytes of all records.
const (
	directoryAt = 0
	bucketsAt   = 4
	countAt     = 8
	bytesAt     = 16
	// RootBytes is the room that a table needs outside its chunks.
	RootBytes = 24
)

// A lookup pays for each byte that it loads and for each record that it tests. A bucket costs 36 bytes.
// The mean weight of a bucket stays between minWeight and maxWeight.
const (
	recordWeight = 10
	maxWeight    = 560
	minWeight    = 220
)

// A Layout returns the size and the hash of the first of some records.
type Layout func(records []byte) (size int, hash uint32)

// A Table is a handle on a set of buckets. It is valid as long as its root is.
type Table struct {
	store *chunk.Store
	root  []byte
}

// create makes a table that lacks even its first bucket.
func create(store *chunk.Store, root []byte) Table {
	t := Open(store, root)
	clear(t.root)
	directory, _ := store.New(0)
	t.set32(directoryAt, uint32(directory))
	return t
}

// Open returns the table whose root starts root.
func Open(store *chunk.Store, root []byte) Table { return Table{store, root[:RootBytes]} }

func (t Table) get32(at int) uint32 { return binary.LittleEndian.Uint32(t.root[at:]) }

func (t Table) set32(at int, n uint32) { binary.LittleEndian.PutUint32(t.root[at:], n) }

func (t Table) add64(at, delta int) int {
	n := int(binary.LittleEndian.Uint64(t.root[at:])) + delta
	binary.LittleEndian.PutUint64(t.root[at:], uint64(n))
	return n
}

// Len returns the number of records.
func (t Table) Len() int { return int(binary.LittleEndian.Uint64(t.root[countAt:])) }

// Buckets returns the number of buckets.
func (t Table) Buckets() uint32 { return t.get32(bucketsAt) }

// At returns the bucket with an index below Buckets.
func (t Table) At(index uint32) page.Page { return page.InChunk(t.store, t.id(index)) }

// Of returns the bucket that holds the records with a hash.
func (t Table) Of(hash uint32) page.Page { return page.InChunk(t.store, t.id(hash&t.mask(hash))) }

// Read is Of for reading.
func (t Table) Read(hash uint32) []byte { return t.store.Read(t.id(hash & t.mask(hash))) }

// Warm starts loading where the records with some hashes are. It takes each step
// towards them for many at once, so that the misses overlap.
// With whole set it loads all of their buckets, which removing them will move.
func (t Table) Warm(hashes []uint32, whole bool) {
	for len(hashes) > 0 {
		some := hashes[:min(len(hashes), chunk.PrefetchCount)]
		hashes = hashes[len(some):]
		var ids [chunk.PrefetchCount]chunk.ID
		var places [chunk.PrefetchCount]*[idBytes]byte
		for i, hash := range some {
			places[i] = t.placeOf(hash & t.mask(hash))
		}
		for i := range some {
			ids[i] = chunk.ID(binary.LittleEndian.Uint32(places[i][:]))
		}
		if whole {
			t.store.PrefetchAll(ids[:len(some)], chunk.PrefetchBytes)
			continue
		}
		t.store.PrefetchAll(ids[:len(some)], HeaderBytes)
		for i, hash := range some {
			start, end := Bounds(t.store.Read(ids[i]), PartOf(hash))
			t.store.PrefetchPart(ids[i], start, end)
		}
	}
}

// topBit returns the highest power of two that is at most n.
func topBit(n uint32) uint32 { return 1 << (bits.Len32(n) - 1) }

// mask returns the bits of a hash that pick its bucket: one more than the
// buckets not yet split in this round use.
func (t Table) mask(hash uint32) uint32 { return maskAmong(t.Buckets(), hash) }

func maskAmong(buckets, hash uint32) uint32 {
	top := topBit(buckets)
	// A branch here could not be predicted.
	split := uint32((int64(hash&(top-1)) - int64(buckets-top)) >> 63)
	return top - 1 | top&split
}

// Random returns the bucket of a random hash, and how many records such a bucket
// holds on average.
func (t Table) Random() (bucket page.Page, expected int) {
	hash := rand.Uint32()
	id := t.id(hash & t.mask(hash))
	t.store.Prefetch(id)
	return page.InChunk(t.store, id), t.Len() >> bits.Len32(t.mask(hash))
}

// Scan returns the bucket at a cursor, and the next cursor. A scan starts and
// ends at zero. The cursor counts up from its highest bit, so a scan meets every
// record that stays, however the table grows and shrinks meanwhile.
func (t Table) Scan(cursor uint64) (bucket page.Page, next uint64) {
	hash := uint32(cursor)
	return t.Of(hash), uint64(bits.Reverse32(bits.Reverse32(hash|^t.mask(hash)) + 1))
}

// Changed accounts for records that were added or removed, and splits or merges
// buckets to suit.
func (t Table) Changed(count, bytes int, layout Layout) {
	weight := t.add64(countAt, count)*recordWeight + t.add64(bytesAt, bytes)
	for weight > maxWeight*int(t.Buckets()) {
		t.split(layout)
	}
	for t.Buckets() > 1 && weight < minWeight*int(t.Buckets()) {
		t.merge()
	}
}

func (t Table) split(layout Layout) {
	top := topBit(t.Buckets())
	t.push(splitBucket(t.store, t.id(t.Buckets()-top), top, layout))
}

func (t Table) merge() {
	last := t.pop()
	mergeBuckets(t.store, last, t.id(t.Buckets()-topBit(t.Buckets())))
}

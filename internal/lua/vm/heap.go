package vm

import "hash/maphash"

// What each object takes. slotBytes is its stamp, and its share of Go's rounding of a page.
const (
	slotBytes     = 16
	valueBytes    = 8
	fieldBytes    = 24
	frameBytes    = 48
	stringBytes   = 56 + slotBytes + valueBytes // The last is for its buckets.
	tableBytes    = 64 + slotBytes
	functionBytes = 40 + slotBytes
	cellBytes     = 24 + slotBytes
	threadBytes   = 120 + slotBytes
)

// tick keeps the heap's clock odd, and so never zero.
const tick = 2

const (
	maxMarkDepth = 32
	// maxModeBytes is how much of a __mode is read, for each table in each collection.
	maxModeBytes = 64
	// spareBytes bounds each pool.
	spareBytes = 256 << 10
)

// A heap owns a state's objects. Their memory is Go's, but is used again without Go's collector.
type heap struct {
	// now advances wherever all live values can be reached from the roots. An object with
	// this stamp may still be known only to Go code, so it counts as a root itself.
	now uint32

	tables    arena[Table]
	strings   arena[text]
	functions arena[function]
	cells     arena[cell]
	threads   arena[Thread]
	chunks    arena[link]

	valueBlocks pool[Value]
	fieldBlocks pool[field]
	byteBlocks  pool[byte]
	cellBlocks  pool[*cell]

	// buckets has the first string of each chain, for finding one by its bytes.
	buckets []uint32
	seed    maphash.Seed

	// events has the names of the fields of a metatable.
	events [eventCount]Value

	// A collection looks into an object at once up to maxMarkDepth, and otherwise leaves it in gray.
	markDepth int
	gray      []Value
	// porous has the tables in which it must then erase what has died.
	porous []*Table
	// weakens lets the collection under way clear weak tables. sparedWeak says that the last one has met one, and could not.
	weakens, sparedWeak bool
}

func newHeap() heap {
	return heap{
		now: 1, seed: maphash.MakeSeed(), valueBlocks: pool[Value]{most: spareBytes / valueBytes}, fieldBlocks: pool[field]{most: spareBytes / fieldBytes},
		byteBlocks: pool[byte]{most: spareBytes}, cellBlocks: pool[*cell]{most: spareBytes / valueBytes},
	}
}

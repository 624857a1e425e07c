// Package dict is the table under hashes and sets: keys, with or without values.
//
// A small table is one packed page, in the order of insertion. A large one is a
// buckets.Table whose root starts the payload.
package dict

import (
	"math/rand/v2"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/buckets"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// RootBytes is how much of a large table's payload is its own.
const RootBytes = buckets.RootBytes

// A Dict is a handle on a value. It returns keys and values in place: they are
// valid until the next change, and must not be passed to Put.
type Dict struct {
	value *keyspace.Value
	shape page.Shape
}

// Keys returns the table in v, whose keys have no values.
func Keys(v *keyspace.Value) Dict { return Dict{v, page.Single} }

// Pairs returns the table in v, whose keys have values.
func Pairs(v *keyspace.Value) Dict { return Dict{v, page.Pair} }

func (d Dict) table(store *chunk.Store) buckets.Table { return buckets.Open(store, d.value.Payload()) }

// Len returns the number of keys.
func (d Dict) Len() int {
	if store := d.value.Chunks(); store != nil {
		return d.table(store).Len()
	}
	return page.PackedCount(d.value) &^ timedFlag
}

// pageOf returns the page where a key belongs, and its hash if that was needed.
func (d Dict) pageOf(store *chunk.Store, key page.Cell) (page.Page, uint32) {
	if store == nil {
		return page.Packed(d.value), 0
	}
	hash := key.Hash()
	return d.table(store).Of(hash), hash
}

// read returns the record at an offset.
func (d Dict) read(store *chunk.Store, records []byte, at int) (key, value page.Cell, deadline int64) {
	if key = d.shape.Key(store, records, at); d.shape == page.Single {
		return key, page.Cell{}, 0
	}
	mark, body := page.Second(records, at)
	return key, page.CellAt(store, mark, records, body), page.DeadlineAt(mark, records, body)
}

// Get returns a key's value and its deadline, which is zero for none, and whether the key is there.
func (d Dict) Get(key page.Cell) (value page.Cell, deadline int64, found bool) {
	store := d.value.Chunks()
	p, _ := d.pageOf(store, key)
	records := p.Records()
	at := d.shape.Find(store, records, key)
	if at < 0 || d.shape == page.Single {
		return page.Cell{}, 0, at >= 0
	}
	mark, body := page.Second(records, at)
	return page.CellAt(store, mark, records, body), page.DeadlineAt(mark, records, body), true
}

// A Reader looks for many keys in a table that does not change meanwhile.
type Reader struct {
	store  *chunk.Store
	table  buckets.Table
	packed []byte
	shape  page.Shape
}

// Reader returns a reader of the table.
func (d Dict) Reader() Reader {
	if store := d.value.Chunks(); store != nil {
		return Reader{store: store, table: d.table(store), shape: d.shape}
	}
	return Reader{packed: page.Packed(d.value).Records(), shape: d.shape}
}

// Has reports whether a key is there.
func (r *Reader) Has(key page.Cell) bool {
	if r.store == nil {
		return r.shape.Find(nil, r.packed, key) >= 0
	}
	return r.shape.Find(r.store, r.table.Of(key.Hash()).Records(), key) >= 0
}

// Warm starts loading what a large table needs in order to find some keys.
func (d Dict) Warm(keys [][]byte) {
	var hashes [chunk.PrefetchCount]uint32
	for some := range slices.Chunk(keys, chunk.PrefetchCount) {
		d.table(d.value.Chunks()).Warm(page.AppendHashes(hashes[:0], some))
	}
}

// A record is ready to be written.
type record struct {
	key, value         page.Cell
	deadline           int64
	size               int
	keyMark, valueMark byte
}

func (d Dict) prepare(r *record, key, value page.Cell, deadline int64) {
	r.key, r.value, r.deadline, r.keyMark = key, value, deadline, key.Mark()
	switch r.size = 1 + key.BodyBytes(r.keyMark); {
	case d.shape == page.Single:
		return
	case deadline == 0:
		r.valueMark = value.Mark()
	default:
		r.valueMark, r.size = value.TimedMark(), r.size+page.TimedBytes
	}
	r.size += 1 + value.BodyBytes(r.valueMark)
}

func (d Dict) write(store *chunk.Store, room []byte, r *record, hash uint32) {
	room[0] = r.keyMark
	rest := r.key.PutBody(store, room[d.shape:], r.keyMark, hash)
	if d.shape == page.Single {
		return
	}
	if room[1] = r.valueMark; r.deadline != 0 {
		room[1] = page.PutDeadline(rest, r.deadline, r.valueMark, r.value.BodyBytes(r.valueMark))
		rest = rest[page.TimedBytes:]
	}
	r.value.PutBody(store, rest, r.valueMark, 0)
}

// Put adds a key or replaces its value and deadline. It reports whether the key is new, and
// returns the deadline that it had.
func (d Dict) Put(key, value page.Cell, deadline int64, limits page.Limits) (added bool, old int64) {
	store := d.value.Chunks()
	p, hash := d.pageOf(store, key)
	records := p.Records()
	start, end, count := d.shape.Find(store, records, key), len(records), 0
	switch {
	case start < 0:
		start, count = end, 1
	case d.shape == page.Single:
		return false, 0
	default:
		mark, body := page.Second(records, start)
		old, end = page.DeadlineAt(mark, records, body), page.BodyEnd(mark, records, body)
	}
	if deadline == KeepDeadline {
		deadline = old
	}
	var r record
	d.prepare(&r, key, value, deadline)
	growth := r.size - (end - start)
	if store == nil && !d.staysPacked(&r, count, len(records)+growth, limits) {
		d.Unpack()
		return d.Put(key, value, deadline, limits)
	}
	if d.value.Edit(); count == 0 && store != nil {
		d.shape.Free(store, records, start)
	}
	d.write(store, p.Splice(start, end, r.size), &r, hash)
	if count != 0 || growth != 0 {
		d.changed(store, count, growth)
	}
	if store == nil && deadline != 0 {
		d.markTimed()
	}
	return count == 1, old
}

func (d Dict) staysPacked(r *record, added, bytes int, limits page.Limits) bool {
	count := page.PackedCount(d.value)
	if r.deadline != 0 || count >= timedFlag {
		limits = timedLimits()
	}
	return limits.Hold(count&^timedFlag+added, bytes) && limits.Admit(r.key) && (d.shape == page.Single || limits.Admit(r.value))
}

// Delete removes a key. It reports whether that was there, and returns its deadline.
func (d Dict) Delete(key page.Cell) (found bool, deadline int64) {
	store := d.value.Chunks()
	p, _ := d.pageOf(store, key)
	records := p.Records()
	at := d.shape.Find(store, records, key)
	if at < 0 {
		return false, 0
	}
	if d.shape == page.Pair {
		mark, body := page.Second(records, at)
		deadline = page.DeadlineAt(mark, records, body)
	}
	d.cut(store, p, at)
	return true, deadline
}

func (d Dict) cut(store *chunk.Store, p page.Page, at int) {
	records := p.Records()
	end := d.shape.End(records, at)
	d.value.Edit()
	d.shape.Free(store, records, at)
	p.Splice(at, end, 0)
	d.changed(store, -1, at-end)
}

func (d Dict) changed(store *chunk.Store, count, bytes int) {
	if store == nil {
		page.SetPackedCount(d.value, page.PackedCount(d.value)+count)
		return
	}
	d.table(store).Changed(count, bytes, func(records []byte) (int, uint32) {
		return d.shape.End(records, 0), d.shape.Hash(records, 0)
	})
}

// A Visitor takes a key with its value and deadline, and reports whether to go on.
type Visitor func(key, value page.Cell, deadline int64) bool

// Each visits each key. The table must not change meanwhile.
func (d Dict) Each(yield Visitor) {
	store := d.value.Chunks()
	if store == nil {
		d.eachIn(nil, page.Packed(d.value), yield)
		return
	}
	table := d.table(store)
	for i := range table.Buckets() {
		if !d.eachIn(store, table.At(i), yield) {
			return
		}
	}
}

func (d Dict) eachIn(store *chunk.Store, p page.Page, yield Visitor) bool {
	records := p.Records()
	for at := 0; at < len(records); {
		mark, body := records[at], at+int(d.shape)
		key, end := page.CellAt(store, mark, records, body), page.BodyEnd(mark, records, body)
		var value page.Cell
		var deadline int64
		if d.shape == page.Pair {
			mark, body = records[at+1], end
			value, deadline, end = page.CellAt(store, mark, records, body), page.DeadlineAt(mark, records, body), page.BodyEnd(mark, records, body)
		}
		if !yield(key, value, deadline) {
			return false
		}
		at = end
	}
	return true
}

// Scan visits the few keys at a cursor, or all of a packed table, and returns
// the next cursor. A scan starts and ends at zero, and visits each key that is
// there throughout at least once.
func (d Dict) Scan(cursor uint64, visit Visitor) (next uint64) {
	store, p := d.value.Chunks(), page.Packed(d.value)
	if store != nil {
		p, next = d.table(store).Scan(cursor)
	}
	d.eachIn(store, p, visit)
	return next
}

// Random returns a key of a table that is not empty, with its value and deadline.
func (d Dict) Random() (key, value page.Cell, deadline int64) {
	store := d.value.Chunks()
	p, at := d.draw(store)
	return d.read(store, p.Records(), at)
}

// Pop visits a random key of a table that is not empty, and removes it.
func (d Dict) Pop(visit func(key page.Cell)) {
	store := d.value.Chunks()
	p, at := d.draw(store)
	visit(d.shape.Key(store, p.Records(), at))
	d.cut(store, p, at)
}

// draw returns the page and the offset of a random record.
func (d Dict) draw(store *chunk.Store) (page.Page, int) {
	if store == nil {
		p := page.Packed(d.value)
		return p, d.shape.Skip(p.Records(), 0, rand.IntN(d.Len()))
	}
	offsets := make([]int32, 0, 64)
	// Keys in a small bucket would be favoured. So each bucket has the same
	// number of lots for its share of the hashes, and a blank draws again.
	for table := d.table(store); ; {
		bucket, expected := table.Random()
		records := bucket.Records()
		offsets = offsets[:0]
		for at := 0; at < len(records); at = d.shape.End(records, at) {
			offsets = append(offsets, int32(at))
		}
		if lot := rand.IntN(max(len(offsets), expected+expected/2+3)); lot < len(offsets) {
			return bucket, int(offsets[lot])
		}
	}
}

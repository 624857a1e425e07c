// Package dict is the table under hashes and sets: keys, with or without values.
//
// A small table is one packed page, in the order of insertion. A large one is a
// buckets.Table whose root starts the payload.
package dict

import (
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

// A place is where a key is, or belongs.
type place struct {
	// store is nil, and hash zero, in a packed table.
	store   *chunk.Store
	page    page.Page
	records []byte
	hash    uint32
	at      int
}

// find reports whether a key is there.
func (d Dict) find(p *place, key page.Cell) bool {
	var start, end int
	if p.store = d.value.Chunks(); p.store == nil {
		p.page = page.Packed(d.value)
		p.records = p.page.Records()
		end = len(p.records)
	} else {
		p.hash = key.Hash()
		p.page = d.table(p.store).Of(p.hash)
		p.records = p.page.Records()
		start, end = buckets.Bounds(p.records, buckets.PartOf(p.hash))
	}
	at := d.shape.Find(p.store, p.records[start:end], key)
	if p.at = start + at; at < 0 {
		p.at = end
	}
	return at >= 0
}

func (p *place) splice(start, end, size int) []byte {
	if p.store == nil {
		return p.page.Splice(start, end, size)
	}
	return buckets.Splice(p.page, buckets.PartOf(p.hash), start, end, size)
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
	var p place
	if found = d.find(&p, key); !found || d.shape == page.Single {
		return page.Cell{}, 0, found
	}
	mark, body := page.Second(p.records, p.at)
	return page.CellAt(p.store, mark, p.records, body), page.DeadlineAt(mark, p.records, body), true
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
	hash := key.Hash()
	bucket := r.table.Read(hash)
	start, end := buckets.Bounds(bucket, buckets.PartOf(hash))
	return start < end && r.shape.Find(r.store, bucket[start:end], key) >= 0
}

// Warm starts loading what a large table needs in order to find every step-th of some keys.
func (d Dict) Warm(keys [][]byte, step int) {
	table, hashes := d.table(d.value.Chunks()), make([]uint32, 0, chunk.PrefetchCount)
	for i := 0; i < len(keys); i += step {
		if hashes = append(hashes, page.CellOf(keys[i]).Hash()); len(hashes) == chunk.PrefetchCount || i+step >= len(keys) {
			table.Warm(hashes, false)
			hashes = hashes[:0]
		}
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
	var p place
	found := d.find(&p, key)
	store, records, start, end, count := p.store, p.records, p.at, p.at, 0
	switch {
	case !found:
		count = 1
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
	d.write(store, p.splice(start, end, r.size), &r, p.hash)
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
	var p place
	if !d.find(&p, key) {
		return false, 0
	}
	if d.shape == page.Pair {
		mark, body := page.Second(p.records, p.at)
		deadline = page.DeadlineAt(mark, p.records, body)
	}
	d.cut(&p)
	return true, deadline
}

func (d Dict) cut(p *place) {
	end := d.shape.End(p.records, p.at)
	d.value.Edit()
	d.shape.Free(p.store, p.records, p.at)
	p.splice(p.at, end, 0)
	d.changed(p.store, -1, p.at-end)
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
	if store != nil {
		records = records[buckets.HeaderBytes:]
	}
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

package stream

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

const (
	tablePageBytes = 1 << 10
	// A named record is the first eight bytes of a name, and the chunk that ends in it.
	namedRecordBytes = 8 + 4
)

// A table keeps records of one size in order: of the ID that they start with, or
// if nameAt is set, of their names.
type table struct {
	store *chunk.Store
	// The root of the tree is at an offset of the holder.
	holder      chunk.ID
	rootAt      int
	recordBytes int
	// nameAt is the offset of the name in a named record's chunk.
	nameAt int
	// longKeys says that eight more bytes follow the ID in a key.
	longKeys bool
}

// A key finds a record. For a name, Millis holds its first bytes.
type key struct {
	ID
	name []byte
	// last is the rest of a long key.
	last uint64
}

func nameKey(name []byte) key {
	var prefix [8]byte
	copy(prefix[:], name)
	return key{ID: ID{Millis: binary.BigEndian.Uint64(prefix[:])}, name: name}
}

func (t table) create() { createTree(t.store, t.store.Write(t.holder)[t.rootAt:]) }

func (t table) tree() pagetree.Tree { return pagetree.Open(t.store, t.store.Read(t.holder)[t.rootAt:]) }

// editable returns the table with a root that no snapshot shares.
func (t table) editable() table {
	t.store.Write(t.holder)
	return t
}

func (t table) len() int { return t.tree().Len() }

func (t *table) compare(record []byte, k *key) int {
	if order := cmp.Compare(binary.BigEndian.Uint64(record), k.Millis); order != 0 {
		return order
	}
	if t.nameAt > 0 {
		return bytes.Compare(t.store.Read(chunkAt(record[8:]))[t.nameAt:], k.name)
	}
	if order := cmp.Compare(IDAt(record).Sequence, k.Sequence); order != 0 || !t.longKeys {
		return order
	}
	return cmp.Compare(binary.BigEndian.Uint64(record[IDBytes:]), k.last)
}

// seek points c at the page where a key belongs, and returns its offset there.
func (t table) seek(c *pagetree.Cursor, k key) (at int, found bool) {
	t.tree().Search(c, k.Millis, k.Millis, func(page []byte) bool { return t.compare(page, &k) <= 0 })
	records, low, high := t.store.Read(c.ID()), 0, c.Count()
	for low < high {
		middle := (low + high) / 2
		record := records[middle*t.recordBytes:]
		order := cmp.Compare(binary.BigEndian.Uint64(record), k.Millis)
		if order == 0 {
			if order = t.compare(record, &k); order == 0 {
				return middle * t.recordBytes, true
			}
		}
		if order < 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low * t.recordBytes, false
}

// get returns the record with a key, or nil.
func (t table) get(k key) []byte {
	var c pagetree.Cursor
	if at, found := t.seek(&c, k); found {
		return t.store.Read(c.ID())[at:]
	}
	return nil
}

// rank returns the number of records before a key.
func (t table) rank(k key) int {
	var c pagetree.Cursor
	at, _ := t.seek(&c, k)
	return c.Rank() + at/t.recordBytes
}

// at returns the record of a rank below len.
func (t table) at(rank int) []byte {
	var c pagetree.Cursor
	index := t.tree().Seek(&c, rank)
	return t.store.Read(c.ID())[index*t.recordBytes:]
}

// from yields the records from an ID on. The table may change after each.
func (t table) from(id ID) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := true; more; {
			var c pagetree.Cursor
			at, _ := t.seek(&c, key{ID: id})
			if at == c.Count()*t.recordBytes {
				if at = 0; !c.Next() {
					return
				}
			}
			record := t.store.Read(c.ID())[at:]
			id, more = IDAt(record).Next()
			more = yield(record) && more
		}
	}
}

// put adds or replaces the record with a key.
func (t table) put(k key, record []byte) {
	var c pagetree.Cursor
	at, found := t.editable().seek(&c, k)
	p := c.Page()
	if found {
		copy(p.Edit()[at:], record)
		return
	}
	copy(p.Splice(at, at, t.recordBytes), record)
	c.AddCount(1)
	if at == 0 {
		c.SetKey(k.Millis)
	}
	if total := len(p.Records()); total > tablePageBytes {
		// A table that grows at its end leaves full pages behind.
		if next := c; at+t.recordBytes < total || next.Next() {
			at = c.Count() / 2 * t.recordBytes
		}
		right, moved := p.Split(at), (total-at)/t.recordBytes
		c.AddCount(-moved)
		c.InsertAfter(right, moved, binary.BigEndian.Uint64(t.store.Read(right)))
	}
}

// remove removes a record that is there.
func (t table) remove(k key) {
	var c pagetree.Cursor
	at, _ := t.editable().seek(&c, k)
	t.removeAt(&c, at)
}

func (t table) removeAt(c *pagetree.Cursor, at int) {
	pageStays := c.Count() > 1
	if cut(c, at, at+t.recordBytes, 1); pageStays && at == 0 {
		c.SetKey(binary.BigEndian.Uint64(c.Page().Records()))
	}
}

// named returns the chunk with a name, or zero.
func (t table) named(name []byte) chunk.ID {
	if record := t.get(nameKey(name)); record != nil {
		return chunkAt(record[8:])
	}
	return 0
}

// addNamed makes and lists a chunk with a new name, and zeros before that.
func (t table) addNamed(name []byte) chunk.ID {
	id, room := t.store.New(t.nameAt + len(name))
	clear(room[:t.nameAt])
	copy(room[t.nameAt:], name)
	var record [namedRecordBytes]byte
	copy(record[:8], name)
	putChunk(record[8:], id)
	t.put(nameKey(name), record[:])
	return id
}

// chunks yields the chunks of named records, in order.
func (t table) chunks() iter.Seq[chunk.ID] {
	return func(yield func(chunk.ID) bool) {
		for rank := range t.len() {
			if !yield(chunkAt(t.at(rank)[8:])) {
				return
			}
		}
	}
}

// Package page holds what all collections are made of: runs of records, and the
// cells of text within a record.
//
// A small collection is one page, in its value's payload. A large one has a page
// in each of many chunks. So one piece of code reads and edits both forms.
package page

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A packed payload is a count and then the records. An empty payload is an empty
// page too.
const (
	countBytes = 2
	// MaxPackedBytes and MaxPackedCount bound a packed page, whatever the
	// settings say. Larger counts are free to mark other layouts.
	MaxPackedBytes = keyspace.MaxPayloadBytes - countBytes
	MaxPackedCount = 1<<15 - 1
)

// Limits is what the settings allow a packed page.
type Limits struct {
	Entries, TextBytes int
}

// Hold reports whether a packed page may have so many records and bytes.
func (l Limits) Hold(count, bytes int) bool {
	return count <= min(l.Entries, MaxPackedCount) && bytes <= MaxPackedBytes
}

// Admit reports whether a packed page may have a cell.
func (l Limits) Admit(c Cell) bool { return !c.IsLongerThan(min(l.TextBytes, MaxInline)) }

// A Page is a run of records. Slices of it are valid until it is next changed.
type Page struct {
	// value is set for a packed page, and store and id for any other.
	value *keyspace.Value
	store *chunk.Store
	id    chunk.ID
}

// Packed returns the page in the payload of a value without chunks.
func Packed(v *keyspace.Value) Page { return Page{value: v} }

// InChunk returns the page that fills a chunk.
func InChunk(store *chunk.Store, id chunk.ID) Page { return Page{store: store, id: id} }

// Records returns the page for reading.
func (p Page) Records() []byte {
	if p.value == nil {
		return p.store.Read(p.id)
	}
	payload := p.value.Payload()
	return payload[min(len(payload), countBytes):]
}

// Edit returns the page for changes in place.
func (p Page) Edit() []byte {
	if p.value == nil {
		return p.store.Write(p.id)
	}
	p.value.Edit()
	return p.Records()
}

// Splice replaces the bytes from start up to end by size bytes with any
// contents, and returns those.
func (p Page) Splice(start, end, size int) []byte {
	var records []byte
	switch old := len(p.Records()); {
	case size == end-start:
		records = p.Edit()
	case size > end-start:
		records = p.resize(old + size - (end - start))
		copy(records[start+size:], records[end:old])
	default:
		records = p.Edit()
		records = p.resize(start + size + copy(records[start+size:], records[end:]))
	}
	return records[start : start+size]
}

func (p Page) resize(size int) []byte {
	if p.value == nil {
		return p.store.Resize(p.id, size)
	}
	count := PackedCount(p.value)
	payload := p.value.Resize(PayloadBytes(size))
	binary.LittleEndian.PutUint16(payload, uint16(count))
	return payload[countBytes:]
}

// Split moves the records from an offset on into a new chunk.
func (p Page) Split(at int) chunk.ID {
	moved := p.Records()[at:]
	id, records := p.store.New(len(moved))
	copy(records, moved)
	p.store.Resize(p.id, at)
	return id
}

// PayloadBytes returns the size of the payload whose packed page has size bytes.
func PayloadBytes(size int) int { return countBytes + size }

// PackedCount returns the number of records in a value's packed page.
func PackedCount(v *keyspace.Value) int {
	if payload := v.Payload(); len(payload) >= countBytes {
		return int(binary.LittleEndian.Uint16(payload))
	}
	return 0
}

// SetPackedCount records the number of records after a Splice of a packed page.
func SetPackedCount(v *keyspace.Value, count int) {
	binary.LittleEndian.PutUint16(v.Payload(), uint16(count))
}

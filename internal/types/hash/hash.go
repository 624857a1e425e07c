// Package hash is the hash type: a dict of fields, their values and their deadlines.
package hash

import (
	"iter"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A Hash is a handle on a value. The fields and values that it returns are valid until the
// next read or change, and must not be passed to a change. The zero Hash is empty, and cannot
// be added to.
type Hash struct {
	value *keyspace.Value
	// hiddenUpTo hides the fields whose deadline is not after it. Zero hides none.
	hiddenUpTo int64
}

// Of returns the hash in v, which may be nil. An empty payload is an empty hash.
func Of(v *keyspace.Value) Hash { return Hash{value: v} }

// At returns a view for reading, without the fields that have expired by now.
func (h Hash) At(now int64) Hash {
	if h.value != nil && h.value.Alarm() != 0 && h.value.Alarm() <= now {
		h.hiddenUpTo = now
	}
	return h
}

// Value returns the value that holds the hash, or nil.
func (h Hash) Value() *keyspace.Value { return h.value }

// Encoding returns Redis's name for the hash's form.
func (h Hash) Encoding() string {
	if h.value.Chunks() == nil && !h.dict().WasTimed() {
		return "listpack"
	}
	return "hashtable"
}

func (h Hash) dict() dict.Dict { return dict.Pairs(h.value) }

func (h Hash) hides(deadline int64) bool { return deadline != 0 && deadline <= h.hiddenUpTo }

// Len returns the number of fields.
func (h Hash) Len() int {
	switch {
	case h.value == nil:
		return 0
	case h.hiddenUpTo != 0:
		return h.dict().Len() - h.countHidden()
	}
	return h.dict().Len()
}

// Get returns a field's value, and whether the field is there.
func (h Hash) Get(field []byte) (value []byte, found bool) {
	if cell, found := h.GetCell(field); found {
		return cell.Text(&h.value.Digits.Value), true
	}
	return nil, false
}

// GetCell is Get for a cell, which is valid until the next change.
func (h Hash) GetCell(field []byte) (value page.Cell, found bool) {
	if h.value == nil {
		return page.Cell{}, false
	}
	value, deadline, found := h.dict().Get(page.CellOf(field))
	return value, found && !h.hides(deadline)
}

func (h Hash) texts(field, value page.Cell) (_, _ []byte) {
	return field.Text(&h.value.Digits.Name), value.Text(&h.value.Digits.Value)
}

func limitsOf(encoding *config.Encoding) page.Limits {
	return page.Limits{Entries: encoding.HashMaxListpackEntries, TextBytes: encoding.HashMaxListpackValue}
}

// Set gives a field a value and no deadline, and reports whether the field is new.
func (h Hash) Set(field, value []byte, encoding *config.Encoding) (added bool) {
	return h.Put(field, page.CellOf(value), 0, encoding)
}

// KeepDeadline makes Put leave a field's deadline as it is.
const KeepDeadline = dict.KeepDeadline

// Put is Set with a deadline, which is zero for never.
func (h Hash) Put(field []byte, value page.Cell, deadline int64, encoding *config.Encoding) (added bool) {
	name := page.CellOf(field)
	added, old := h.dict().Put(name, value, deadline, limitsOf(encoding))
	if deadline == KeepDeadline {
		deadline = old
	}
	h.retimed(name, old, deadline)
	return added
}

// Delete removes a field, and reports whether it was there.
func (h Hash) Delete(field []byte) bool {
	if h.value == nil {
		return false
	}
	name := page.CellOf(field)
	found, old := h.dict().Delete(name)
	if old != 0 {
		h.retimed(name, old, 0)
	}
	return found
}

// All yields each field and its value. The hash must not change meanwhile.
func (h Hash) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(field, value []byte) bool) {
		h.Each(func(field, value page.Cell, _ int64) bool { return yield(h.texts(field, value)) })
	}
}

// Each is All for cells, with their deadlines.
func (h Hash) Each(visit dict.Visitor) {
	switch {
	case h.value == nil:
	case h.hiddenUpTo == 0:
		h.dict().Each(visit)
	default:
		h.dict().Each(func(field, value page.Cell, deadline int64) bool {
			return h.hides(deadline) || visit(field, value, deadline)
		})
	}
}

// eachText is Each for texts.
func (h Hash) eachText(visit func(field, value []byte, deadline int64) bool) {
	h.Each(func(fieldCell, valueCell page.Cell, deadline int64) bool {
		field, value := h.texts(fieldCell, valueCell)
		return visit(field, value, deadline)
	})
}

// Scan visits the fields at a cursor, as dict.Dict.Scan does.
func (h Hash) Scan(cursor uint64, visit func(field, value []byte)) (next uint64) {
	if h.value == nil {
		return 0
	}
	return h.dict().Scan(cursor, func(field, value page.Cell, deadline int64) bool {
		if !h.hides(deadline) {
			visit(h.texts(field, value))
		}
		return true
	})
}

// Random returns a field of a hash that is not empty, and its value.
func (h Hash) Random() (field, value page.Cell) {
	for {
		if field, value, deadline := h.dict().Random(); !h.hides(deadline) {
			return field, value
		}
	}
}

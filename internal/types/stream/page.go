package stream

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A Page is a run of entries. It starts with a header:
//
//	base ID | last ID | entries ever added (4) | number of names (4) | their size (4) | names
//
// The base ID and the names are those of the first entry that the page had, and
// the last ID is that of its last. Each entry is then a record of varints and
// cells, where a long text has the mark page.Long and a varint for its length:
//
//	size of the rest | millis after the base | sequence | 0 | values
//	size of the rest | millis after the base | sequence | 1 + fields | name, value, ...
type Page []byte

const (
	pageLastAt  = IDBytes
	addedAt     = pageLastAt + IDBytes
	nameCountAt = addedAt + 4
	nameBytesAt = nameCountAt + 4
	namesAt     = nameBytesAt + 4
)

func (p Page) field(at int) int { return int(binary.LittleEndian.Uint32(p[at:])) }

func (p Page) setField(at, n int) { binary.LittleEndian.PutUint32(p[at:], uint32(n)) }

// start returns the offset of the first record.
func (p Page) start() int { return namesAt + p.field(nameBytesAt) }

// Names returns the field names that the page's entries may share.
func (p Page) Names() (names []page.Cell) {
	for rest := p[namesAt:p.start()]; len(rest) > 0; {
		var name page.Cell
		name, rest = cutCell(rest)
		names = append(names, name)
	}
	return names
}

// Entries yields the page's entries.
func (p Page) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for at := p.start(); at < len(p) && yield(p.entry(at)); {
			at = p.skip(at)
		}
	}
}

// hasNames reports whether alternating names and values have the page's names.
func (p Page) hasNames(fields [][]byte) bool {
	if len(fields) != 2*p.field(nameCountAt) {
		return false
	}
	rest := p[namesAt:]
	for i := 0; i < len(fields); i += 2 {
		var name page.Cell
		if name, rest = cutCell(rest); !name.Equal(page.CellOf(fields[i])) {
			return false
		}
	}
	return true
}

// skip returns the offset after the record at an offset.
func (p Page) skip(at int) int {
	if size := p[at]; size < 0x80 {
		return at + 1 + int(size)
	}
	return p.skipLong(at)
}

func (p Page) skipLong(at int) int {
	_, rest := cutText(p[at:])
	return len(p) - len(rest)
}

// id returns the ID of the record at an offset, and the rest of that record.
func (p Page) id(at int) (ID, []byte) {
	record, _ := cutText(p[at:])
	millis, record := cutNumber(record)
	sequence, record := cutNumber(record)
	return ID{binary.BigEndian.Uint64(p) + millis, sequence}, record
}

// find returns the offset and index of the first record that is not before an ID.
func (p Page) find(id ID) (at, index int) {
	base, rest := IDAt(p).Millis, []byte(p[p.start():])
	for ; len(rest) > 0; index++ {
		record, following := cutText(rest)
		if millis, record := cutNumber(record); base+millis >= id.Millis {
			if sequence, _ := cutNumber(record); base+millis > id.Millis || sequence >= id.Sequence {
				break
			}
		}
		rest = following
	}
	return len(p) - len(rest), index
}

func (p Page) entry(at int) Entry {
	id, rest := p.id(at)
	own, texts := cutNumber(rest)
	if own == 0 {
		return Entry{ID: id, Len: p.field(nameCountAt), SharesNames: true, names: p[namesAt:], texts: texts}
	}
	return Entry{ID: id, Len: int(own - 1), texts: texts}
}

// An Entry is an ID with its fields.
type Entry struct {
	ID ID
	// Len is the number of fields.
	Len int
	// SharesNames says that the fields have the Names of the entry's page.
	SharesNames  bool
	names, texts []byte
}

// Fields yields each field's name and value.
func (e Entry) Fields() iter.Seq2[page.Cell, page.Cell] {
	return func(yield func(name, value page.Cell) bool) {
		for range e.Len {
			var name, value page.Cell
			if e.SharesNames {
				name, e.names = cutCell(e.names)
			} else {
				name, e.texts = cutCell(e.texts)
			}
			if value, e.texts = cutCell(e.texts); !yield(name, value) {
				return
			}
		}
	}
}

func cutNumber(src []byte) (n uint64, rest []byte) {
	if src[0] < 0x80 {
		return uint64(src[0]), src[1:]
	}
	n, size := binary.Uvarint(src)
	return n, src[size:]
}

func cutText(src []byte) (text, rest []byte) {
	size, rest := cutNumber(src)
	return rest[:size], rest[size:]
}

func cutCell(src []byte) (cell page.Cell, rest []byte) {
	if src[0] == page.Long {
		text, rest := cutText(src[1:])
		return page.CellOf(text), rest
	}
	return page.CellAt(nil, src[0], src, 1), src[1+page.BodyBytes(src[0]):]
}

func cellBytes(cell page.Cell) int {
	if length := len(cell.Bytes()); length > page.MaxShort {
		return 1 + numberBytes(uint64(length)) + length
	}
	return 1 + page.BodyBytes(cell.Mark())
}

func putCell(dst []byte, cell page.Cell) (rest []byte) {
	if text := cell.Bytes(); len(text) > page.MaxShort {
		dst[0] = page.Long
		dst = putNumber(dst[1:], uint64(len(text)))
		return dst[copy(dst, text):]
	}
	dst[0] = cell.Mark()
	return cell.PutBody(nil, dst[1:], dst[0], 0)
}

func numberBytes(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }

func putNumber(dst []byte, n uint64) (rest []byte) { return dst[binary.PutUvarint(dst, n):] }

// A selection is every step-th of some texts.
type selection struct {
	texts [][]byte
	step  int
}

func (s selection) len() int { return (len(s.texts) + s.step - 1) / s.step }

// textBytes is the size of the texts as a client sent them.
func (s selection) textBytes() (size int) {
	for i := 0; i < len(s.texts); i += s.step {
		size += 1 + len(s.texts[i])
	}
	return size
}

func (s selection) bytes() (size int) {
	for i := 0; i < len(s.texts); i += s.step {
		size += cellBytes(page.CellOf(s.texts[i]))
	}
	return size
}

func (s selection) put(dst []byte) {
	for i := 0; i < len(s.texts); i += s.step {
		dst = putCell(dst, page.CellOf(s.texts[i]))
	}
}

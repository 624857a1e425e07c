package stream

import (
	"encoding/binary"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A stream's node is a base ID and a listpack, which starts with
//
//	live entries | deleted entries | number of names | names | 0
//
// and goes on with entries, each of which ends in the number of its other elements:
//
//	flags | millis from the base | sequence from the base | values
//	flags | millis from the base | sequence from the base | fields | name, value, ...
const (
	entryDeleted     = 1
	entrySharesNames = 2
)

func writeStreamNodes(e *rdbio.Encoder, s Stream) {
	pages, _ := s.Shape()
	e.Count(pages)
	w := &e.Listpack
	for p, count := range s.Pages() {
		names := p.Names()
		w.Begin()
		w.Int(int64(count))
		w.Int(0)
		w.Int(int64(len(names)))
		for _, name := range names {
			w.Text(name.Text(new(page.Digits)))
		}
		w.Int(0)
		var base ID
		for entry := range p.Entries() {
			if base.IsZero() {
				base = entry.ID
			}
			writeEntry(w, entry, base)
		}
		e.Count(IDBytes)
		writeRawID(e, base)
		e.String(w.End())
	}
}

func writeEntry(w *rdbio.ListpackWriter, entry Entry, base ID) {
	before, flags := w.Len(), int64(0)
	if entry.SharesNames {
		flags = entrySharesNames
	}
	w.Int(flags)
	w.Int(int64(entry.ID.Millis - base.Millis))
	w.Int(int64(entry.ID.Sequence - base.Sequence))
	if !entry.SharesNames {
		w.Int(int64(entry.Len))
	}
	for name, value := range entry.Fields() {
		if !entry.SharesNames {
			w.Text(name.Text(new(page.Digits)))
		}
		w.Text(value.Text(new(page.Digits)))
	}
	w.Int(int64(w.Len() - before))
}

// A nodeReader turns each node of a stream into a page, however full. So a saved stream
// comes back with the pages and the size that it had.
type nodeReader struct {
	*rdbio.Decoder
	listpack rdbio.ListpackReader
	last     ID
	// page has count entries so far, and record is the next one without its size.
	page   Page
	count  int
	record []byte
}

func readStreamNodes(d *rdbio.Decoder, s Stream) {
	r := nodeReader{Decoder: d, page: d.Second}
	for nodes := d.Length(); nodes > 0 && d.Err == nil; nodes-- {
		if base := d.String(&d.First); len(base) != IDBytes {
			d.Fail("a stream's node has an ID of %d bytes", len(base))
		} else if r.node(IDAt(base)); r.count > 0 && d.Err == nil {
			s.appendPage(r.page, r.count)
		}
	}
	d.Second = r.page
}

func (r *nodeReader) node(base ID) {
	r.listpack, r.record = rdbio.OpenListpack(r.Decoder), r.First
	entries := r.int() + r.int()
	names := max(r.int(), 0)
	r.page, r.count = r.appendCells(append(r.page[:0], make([]byte, namesAt)...), names), 0
	r.page.setField(nameCountAt, int(names))
	r.page.setField(nameBytesAt, len(r.page)-namesAt)
	for r.int(); entries > 0 && r.Err == nil; entries-- {
		r.entry(base, names)
	}
	if _, _, more := r.listpack.Next(); more {
		r.Fail("a stream's node has more entries than it says")
	}
	r.First = r.record
	r.last.Put(r.page[pageLastAt:])
	r.page.setField(addedAt, r.count)
}

func (r *nodeReader) entry(base ID, names int64) {
	flags, texts, own := r.int(), names, int64(0)
	id := ID{Millis: base.Millis + uint64(r.int()), Sequence: base.Sequence + uint64(r.int())}
	if flags&entrySharesNames == 0 {
		texts = 2 * r.int()
		own = 1 + texts/2
	}
	if r.count == 0 {
		id.Put(r.page)
	}
	record := binary.AppendUvarint(r.record[:0], id.Millis-IDAt(r.page).Millis)
	r.record = r.appendCells(binary.AppendUvarint(binary.AppendUvarint(record, id.Sequence), uint64(own)), texts)
	switch r.int(); {
	case flags&entryDeleted != 0 || r.Err != nil:
	case !r.last.Less(id):
		r.Fail("a stream's entry %v comes after %v", id, r.last)
	case texts <= 0:
		r.Fail("a stream's entry %v has no fields", id)
	default:
		r.page = append(binary.AppendUvarint(r.page, uint64(len(r.record))), r.record...)
		r.last, r.count = id, r.count+1
	}
}

func (r *nodeReader) cell() page.Cell {
	text, n, ok := r.listpack.Next()
	if !ok {
		r.Fail("an entry is incomplete")
	}
	if text == nil {
		return page.IntegerCell(n)
	}
	return page.CellOf(text)
}

func (r *nodeReader) int() int64 {
	n, ok := r.cell().Integer()
	if !ok {
		r.Fail("a stream's node has text in place of a number")
	}
	return n
}

func (r *nodeReader) appendCells(dst []byte, count int64) []byte {
	for ; count > 0 && r.Err == nil; count-- {
		cell, end := r.cell(), len(dst)
		size := cellBytes(cell)
		dst = slices.Grow(dst, size)[:end+size]
		putCell(dst[end:], cell)
	}
	return dst
}

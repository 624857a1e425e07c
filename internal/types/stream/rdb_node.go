package stream

import (
	"github.com/holdfast-kv/holdfast/internal/base/number"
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
	var w rdbio.ListpackWriter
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
			writeEntry(&w, entry, base)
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

// A nodeReader reads the nodes of one stream.
type nodeReader struct {
	*rdbio.Decoder
	stream        Stream
	next          rdbio.Sequence
	last          ID
	names, fields textList
}

// A textList holds several elements at once, in memory that it uses again.
type textList struct {
	texts   [][]byte
	storage []byte
}

func readStreamNodes(d *rdbio.Decoder, s Stream) {
	r := nodeReader{Decoder: d, stream: s}
	for nodes := d.Length(); nodes > 0 && d.Err == nil; nodes-- {
		if base := d.String(&d.First); len(base) == IDBytes {
			r.node(IDAt(base))
		} else {
			d.Fail("a stream's node has an ID of %d bytes", len(base))
		}
	}
}

func (r *nodeReader) node(base ID) {
	r.next = rdbio.Listpack(r.Decoder)
	entries := r.int() + r.int()
	names := r.texts(&r.names, r.int())
	r.int()
	for started := false; entries > 0 && r.Err == nil; entries-- {
		entry, deleted := r.entry(base, len(names))
		switch {
		case deleted || r.Err != nil:
			continue
		case !r.last.Less(entry.ID):
			r.Fail("a stream's entry %v comes after %v", entry.ID, r.last)
		case len(entry.Texts) == 0:
			r.Fail("a stream's entry %v has no fields", entry.ID)
		case started:
			r.stream.Load(entry)
		default:
			r.stream.LoadPage(names, entry)
		}
		r.last, started = entry.ID, true
	}
	if _, more := r.next(&r.First); more {
		r.Fail("a stream's node has more entries than it says")
	}
}

func (r *nodeReader) entry(base ID, names int) (entry Loaded, deleted bool) {
	flags, count := r.int(), int64(names)
	entry.ID = ID{Millis: base.Millis + uint64(r.int()), Sequence: base.Sequence + uint64(r.int())}
	if entry.SharesNames = flags&entrySharesNames != 0; !entry.SharesNames {
		count = 2 * r.int()
	}
	entry.Texts = r.texts(&r.fields, count)
	r.int()
	return entry, flags&entryDeleted != 0
}

func (r *nodeReader) int() int64 {
	n, ok := number.ParseInt(r.Required(r.next, &r.First))
	if !ok {
		r.Fail("a stream's node has text in place of a number")
	}
	return n
}

func (r *nodeReader) texts(list *textList, count int64) [][]byte {
	list.texts, list.storage = list.texts[:0], list.storage[:0]
	for ; count > 0 && r.Err == nil; count-- {
		start := len(list.storage)
		list.storage = append(list.storage, r.Required(r.next, &r.First)...)
		list.texts = append(list.texts, list.storage[start:])
	}
	return list.texts
}

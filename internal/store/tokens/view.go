package tokens

import (
	"iter"

	"github.com/holdfast-kv/holdfast/slots"
)

// A View is a Store's tokens at one moment. It takes no time to make, and no lock to read.
type View struct {
	chunks []*chunk
	// lastUsed is how full the last chunk was. The others take no more.
	lastUsed int
	floors   *floors
}

// View returns the tokens as they are now.
func (s *Store) View() View {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := View{chunks: s.chunks, floors: s.floors}
	if len(s.chunks) > 0 {
		v.lastUsed = s.chunks[len(s.chunks)-1].used
	}
	return v
}

// Records yields the uses that last beyond a time, of some slots or with nil of all. pause runs between chunks.
func (v View) Records(only *slots.Set, now int64, pause func()) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for i, c := range v.chunks {
			used := v.lastUsed
			if i < len(v.chunks)-1 {
				used = c.used
			}
			for offset := 0; offset < used; {
				r, size := cutFramed(c.room[offset:used])
				if r.deadline() > now && (only == nil || only.Has(r.Slot())) && v.floors.admit(r, c.start+position(offset)) && !yield(r) {
					return
				}
				offset += size
			}
			pause()
		}
	}
}

// Pages gathers records in texts of about a chunk's size, each of which is valid until the next.
func Pages(records iter.Seq[Record]) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var page []byte
		for r := range records {
			if page = appendFramed(page, r); len(page) < chunkBytes {
				continue
			} else if !yield(page) {
				return
			}
			page = page[:0]
		}
		if len(page) > 0 {
			yield(page)
		}
	}
}

// ReadPage returns the uses in a text of Pages.
func ReadPage(page []byte) (records []Record, err error) {
	for len(page) > 0 {
		r, size := cutFramed(page)
		if !r.IsUse() {
			return nil, errMalformed
		}
		records, page = append(records, r), page[size:]
	}
	return records, nil
}

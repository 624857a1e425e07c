package stream

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

const (
	// MaxEntryBytes bounds the names and values of one entry together, as in Redis.
	MaxEntryBytes = 1 << 30
	// maxPageBytes keeps a page quick to search, whatever the settings say.
	maxPageBytes = 64 << 10
)

// Add appends an entry whose ID is above the last one. Names and values alternate in fields.
func (s Stream) Add(id ID, fields [][]byte, encoding *config.Encoding) {
	payload := s.edit()
	id.Put(payload[lastIDAt:])
	putInt(payload[entriesAddedAt:], intAt(payload[entriesAddedAt:])+1)

	var c pagetree.Cursor
	tree := s.entries()
	tree.Seek(&c, tree.Len())
	last, all, values := Page(s.store.Read(c.ID())), selection{fields, 1}, selection{fields[1:], 2}
	switch {
	case tree.Len() == 0 || !last.hasRoom(all.textBytes(), encoding):
		s.addPage(&c, id, selection{fields, 2}, values)
	case last.hasNames(fields):
		s.addRecord(c.ID(), id, values, true)
		c.AddCount(1)
	default:
		s.addRecord(c.ID(), id, all, false)
		c.AddCount(1)
	}
}

func (p Page) hasRoom(size int, encoding *config.Encoding) bool {
	below := func(n, limit int) bool { return limit == 0 || n < limit }
	return below(p.field(addedAt), encoding.StreamNodeMaxEntries) &&
		below(len(p)+size, encoding.StreamNodeMaxBytes) && below(len(p)+size, maxPageBytes)
}

// appendPage adds a copy of a page with count entries after the last, and leaves the History alone.
func (s Stream) appendPage(p Page, count int) {
	var c pagetree.Cursor
	s.value.Edit()
	if s.entries().Seek(&c, s.Len()); c.Count() == 0 {
		copy(s.store.Resize(c.ID(), len(p)), p)
		c.AddCount(count)
		c.SetKey(IDAt(p).Millis)
		return
	}
	id, room := s.store.New(len(p))
	copy(room, p)
	c.InsertAfter(id, count, IDAt(p).Millis)
}

// addPage adds a page of one entry after the last page, at which c points.
func (s Stream) addPage(c *pagetree.Cursor, id ID, names, values selection) {
	target := c.ID()
	if c.Count() > 0 {
		target, _ = s.store.New(0)
	}
	p := Page(s.store.Resize(target, namesAt+names.bytes()))
	id.Put(p)
	p.setField(addedAt, 0)
	p.setField(nameCountAt, names.len())
	p.setField(nameBytesAt, len(p)-namesAt)
	names.put(p[namesAt:])
	s.addRecord(target, id, values, true)
	if c.Count() > 0 {
		c.InsertAfter(target, 1, id.Millis)
	} else {
		c.AddCount(1)
		c.SetKey(id.Millis)
	}
}

func (s Stream) addRecord(target chunk.ID, id ID, texts selection, sharesNames bool) {
	p, own := Page(s.store.Read(target)), uint64(0)
	if !sharesNames {
		own = 1 + uint64(texts.len()/2)
	}
	end, millis := len(p), id.Millis-IDAt(p).Millis
	size := numberBytes(millis) + numberBytes(id.Sequence) + numberBytes(own) + texts.bytes()
	p = s.store.Resize(target, end+numberBytes(uint64(size))+size)
	id.Put(p[pageLastAt:])
	p.setField(addedAt, p.field(addedAt)+1)
	texts.put(putNumber(putNumber(putNumber(putNumber(p[end:], uint64(size)), millis), id.Sequence), own))
}

// Delete removes an entry, and reports whether it was there.
func (s Stream) Delete(id ID) bool {
	var c pagetree.Cursor
	p, at, found := s.locate(&c, id)
	if !found {
		return false
	}
	end := p.skip(at)
	if payload := s.edit(); IDAt(payload[maxDeletedAt:]).Less(id) {
		id.Put(payload[maxDeletedAt:])
	}
	cut(&c, at, end, 1)
	return true
}

// cut removes the count records between two offsets of a page.
func cut(c *pagetree.Cursor, start, end, count int) {
	if count == c.Count() {
		c.Remove()
		return
	}
	c.Page().Splice(start, end, 0)
	c.AddCount(-count)
}

// Trim removes up to count of the oldest entries, and returns their number. With
// wholePages it stops before a page that it cannot remove entirely.
func (s Stream) Trim(count int, wholePages bool) (removed int) {
	for count = min(count, s.Len()); removed < count; {
		var c pagetree.Cursor
		s.value.Edit()
		s.entries().Seek(&c, 0)
		if whole := c.Count(); whole <= count-removed {
			c.Remove()
			removed += whole
			continue
		}
		if wholePages {
			break
		}
		p := Page(s.store.Read(c.ID()))
		end := p.start()
		for range count - removed {
			end = p.skip(end)
		}
		cut(&c, p.start(), end, count-removed)
		removed = count
	}
	return removed
}

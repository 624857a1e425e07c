package zset

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/buckets"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

const (
	rootBytes = pagetree.RootBytes + buckets.RootBytes
	// A search through a page pays for each byte that it loads and for each record that it tests.
	recordWeight  = 20
	maxPageWeight = 1200
)

func isOverfull(bytes, count int) bool { return bytes+count*recordWeight > maxPageWeight }

func (s Set) tree(store *chunk.Store) pagetree.Tree {
	return pagetree.Open(store, s.value.Payload())
}

func (s Set) indexRoot() []byte { return s.value.Payload()[pagetree.RootBytes:] }

func (s Set) index(store *chunk.Store) index { return index{store, buckets.Open(store, s.indexRoot())} }

// search points c at the page that holds the last element before a bound, or
// else at the first page.
func (s Set) search(store *chunk.Store, c *pagetree.Cursor, b *bound) {
	low, high := uint64(0), uint64(math.MaxUint64)
	if b.byScore {
		low, high = keyFor(b.score), keyFor(b.score)
	}
	if s.tree(store).Search(c, low, high, func(page []byte) bool { return b.isAfterTie(store, page, 0) }); store.IsHuge() {
		store.Prefetch(c.ID())
	}
}

// searchSlot points c at the page of a member that exists.
func (s Set) searchSlot(store *chunk.Store, c *pagetree.Cursor, slot *Slot) {
	b := upTo(slot.Score, slot.member)
	s.search(store, c, &b)
}

func (s Set) putLarge(store *chunk.Store, slot *Slot, r *record, b *bound) {
	var c pagetree.Cursor
	s.search(store, &c, b)
	if slot.Exists && slot.page == c.ID() {
		moveWithin(store, c.Page(), slot, r, b)
		c.SetKey(keyOf(store.Read(c.ID())))
		return
	}
	if slot.Exists {
		var old pagetree.Cursor
		s.searchSlot(store, &old, slot)
		s.index(store).move(slot.hash, slot.page, c.ID())
		emptied := old.Count() == 1
		if cut(store, &old, slot.at, 1); emptied {
			s.search(store, &c, b)
		}
	} else {
		s.index(store).add(slot.hash, c.ID())
	}
	p := c.Page()
	at, index := b.place(store, p.Records())
	r.put(store, p.Splice(at, at, r.size), slot.hash)
	if c.AddCount(1); at == 0 {
		c.SetKey(keyFor(b.score))
	}
	if isOverfull(len(p.Records()), c.Count()) {
		// A set that grows at its end leaves full pages behind, and moves nothing.
		if next := c; index < c.Count()-1 || next.Next() {
			index = c.Count() / 2
		}
		s.split(store, &c, index)
	}
}

// split keeps so many records of a page, and moves the others to a new one.
func (s Set) split(store *chunk.Store, c *pagetree.Cursor, kept int) {
	p, x := c.Page(), s.index(store)
	right := p.Split(shape.Skip(p.Records(), 0, kept))
	moved, count := store.Read(right), c.Count()-kept
	if store.IsHuge() {
		x.warmPage(moved)
	}
	for at := 0; at < len(moved); at = shape.End(moved, at) {
		x.move(shape.Hash(moved, at), c.ID(), right)
	}
	c.AddCount(-count)
	c.InsertAfter(right, count, keyOf(moved))
}

// cut removes count records of a page from an offset on, but not their links.
func cut(store *chunk.Store, c *pagetree.Cursor, start, count int) {
	records, end := store.Read(c.ID()), start
	for range count {
		shape.Free(store, records, end)
		end = shape.End(records, end)
	}
	if count == c.Count() {
		c.Remove()
		return
	}
	c.Page().Splice(start, end, 0)
	if c.AddCount(-count); start == 0 {
		c.SetKey(keyOf(store.Read(c.ID())))
	}
}

// unpack gives a packed set the large form, which it then keeps.
func (s Set) unpack() {
	records := append([]byte(nil), page.Packed(s.value).Records()...)
	d := NewDraft(s.Len())
	defer d.Release()
	for at := 0; at < len(records); {
		score, end := scoreAt(records, at)
		d.Append(shape.Key(nil, records, at), score)
		at = end
	}
	s.value.Resize(rootBytes)
	s.value.AddChunks()
	s.build(d.Elements)
}

package zset

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/buckets"
	"github.com/holdfast-kv/holdfast/internal/types/layout/draft"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A Draft is the members of a sorted set that is not yet stored, with their scores.
type Draft = draft.Draft[float64]

type drafted = draft.Element[float64]

var drafts draft.Pool[float64]

// NewDraft returns a draft for up to capacity members, which the caller releases.
func NewDraft(capacity int) *Draft { return drafts.New(capacity) }

// Sort gives a draft the order of a sorted set, and turns -0 into 0. It takes no more members then.
func Sort(d *Draft) {
	for i := range d.Elements {
		d.Elements[i].Value += 0
	}
	slices.SortFunc(d.Elements, func(a, b drafted) int {
		switch {
		case a.Value < b.Value:
			return -1
		case a.Value > b.Value:
			return +1
		}
		return a.Name.Compare(b.Name)
	})
}

// Fill gives an empty set the members of a draft that is in order.
func (s Set) Fill(d *Draft, encoding *config.Encoding) {
	if len(d.Elements) == 0 {
		return
	}
	limits, size := limitsOf(encoding), 0
	for i := range d.Elements {
		e := &d.Elements[i]
		if size += newRecord(e.Name, e.Value).size; !limits.Hold(len(d.Elements), size) || !limits.Admit(e.Name) {
			s.value.Resize(rootBytes)
			s.value.AddChunks()
			s.build(d.Elements)
			return
		}
	}
	putAll(nil, page.Packed(s.value).Splice(0, 0, size), d.Elements)
	page.SetPackedCount(s.value, len(d.Elements))
}

func putAll(store *chunk.Store, room []byte, elements []drafted) {
	for i := range elements {
		r := newRecord(elements[i].Name, elements[i].Value)
		r.put(store, room, hashIn(store, &elements[i]))
		room = room[r.size:]
	}
}

// hashIn spares a packed set, which has no store, the hashing.
func hashIn(store *chunk.Store, e *drafted) uint32 {
	if store == nil {
		return 0
	}
	return e.Hash()
}

// build makes the large form, in a value that has chunks and room for its root.
func (s Set) build(elements []drafted) {
	store, links := s.store(), make([]link, 0, len(elements))
	var tree pagetree.Tree
	for first := true; first || len(elements) > 0; first = false {
		count, size := pageOf(elements)
		id, room := store.New(size)
		putAll(store, room, elements[:count])
		for i := range count {
			links = append(links, newLink(elements[i].Hash(), id))
		}
		tree, elements = s.appendPage(store, tree, first, id, count), elements[count:]
	}
	buckets.Build(store, s.indexRoot(), len(links),
		func(i int) (int, uint32) { return linkBytes, links[i].hash() },
		func(i int, room []byte) { links[i].put(room) })
}

// pageOf returns how many of some elements make a page, and its size. That leaves room for a few more.
func pageOf(elements []drafted) (count, size int) {
	for ; count < len(elements) && !isOverfull(size+maxPageWeight/5, count); count++ {
		size += newRecord(elements[count].Name, elements[count].Value).size
	}
	return count, size
}

func (s Set) appendPage(store *chunk.Store, tree pagetree.Tree, first bool, id chunk.ID, count int) pagetree.Tree {
	var key uint64
	if count > 0 {
		key = keyOf(store.Read(id))
	}
	if first {
		return pagetree.Create(store, s.value.Payload(), id, count, key)
	}
	var c pagetree.Cursor
	tree.Seek(&c, tree.Len())
	c.InsertAfter(id, count, key)
	return tree
}

// Package pagetree keeps pages in order, under a B+tree that counts their
// elements. It finds a page by rank or by key in logarithmic time, and knows
// nothing of what a page holds.
//
// Nodes are chunks of exactly their entries' size, so a sparse node wastes
// little. That is why nodes are freed when empty, but never merged.
package pagetree

import (
	"encoding/binary"
	"math/bits"
	"sort"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
)

const (
	// RootBytes is the room that a tree needs outside its chunks: an entry for the
	// top node, whose key is the tree's height.
	RootBytes  = entryBytes
	entryBytes = 4 + 8 + 8
	maxEntries = 48
	// maxHeight is out of reach: each level takes 24 times as many new pages.
	maxHeight = 12
)

// An entry describes a child: its chunk, its elements, and its first key.
type entry []byte

func (e entry) child() chunk.ID { return chunk.ID(binary.LittleEndian.Uint32(e)) }
func (e entry) count() int      { return int(binary.LittleEndian.Uint64(e[4:])) }
func (e entry) key() uint64     { return binary.LittleEndian.Uint64(e[12:]) }

func (e entry) addCount(delta int) { binary.LittleEndian.PutUint64(e[4:], uint64(e.count()+delta)) }
func (e entry) setKey(key uint64)  { binary.LittleEndian.PutUint64(e[12:], key) }

func (e entry) set(child chunk.ID, count int, key uint64) {
	binary.LittleEndian.PutUint32(e, uint32(child))
	binary.LittleEndian.PutUint64(e[4:], uint64(count))
	e.setKey(key)
}

type node []byte

func (n node) len() int           { return len(n) / entryBytes }
func (n node) at(index int) entry { return entry(n[index*entryBytes:][:entryBytes]) }

// countBefore adds up the elements of the first so many children.
func (n node) countBefore(index int) (count int) {
	for i := range index {
		count += n.at(i).count()
	}
	return count
}

// A Tree is a handle on one or more pages. It is valid as long as its root is.
// Only a tree's sole page may be empty.
type Tree struct {
	store *chunk.Store
	root  entry
}

// Create makes a tree of one page.
func Create(store *chunk.Store, root []byte, first chunk.ID, count int, key uint64) Tree {
	t := Open(store, root)
	top, room := store.New(entryBytes)
	entry(room).set(first, count, key)
	t.root.set(top, count, 1)
	return t
}

// Open returns the tree whose root starts root.
func Open(store *chunk.Store, root []byte) Tree { return Tree{store, root[:RootBytes]} }

// Len returns the number of elements in all pages.
func (t Tree) Len() int { return t.root.count() }

func (t Tree) height() int { return int(t.root.key()) }

func (t Tree) node(id chunk.ID) node { return t.store.Read(id) }

// Seek points c at the page that holds the element of a rank, and returns the
// element's index in that page. The rank Len is just past the last page's end.
func (t Tree) Seek(c *Cursor, rank int) (index int) {
	c.tree = t
	parent := t.root
	for level := range t.height() {
		n, at := t.node(parent.child()), 0
		if total := parent.count(); rank < total/2 {
			for ; rank >= n.at(at).count(); at++ {
				rank -= n.at(at).count()
			}
		} else {
			at = n.len() - 1
			for rank -= total - n.at(at).count(); rank < 0; rank += n.at(at).count() {
				at--
			}
		}
		c.path[level] = step{parent.child(), int32(at)}
		parent = n.at(at)
	}
	c.arrive(parent)
	return rank
}

// AddAtEnd accounts for elements that the first or the last page gains or loses. It returns
// that page and its new count, with much less work than a cursor.
func (t Tree) AddAtEnd(last bool, delta int) (id chunk.ID, count int) {
	e := t.root
	for height := t.height(); ; height-- {
		if e.addCount(delta); height == 0 {
			return e.child(), e.count()
		}
		if e = t.store.Write(e.child()); last {
			e = e[len(e)-entryBytes:]
		}
	}
}

// Search points c at the last page that starts early enough, or else at the first. A page
// with a key below low does, and one above high does not. For any other, isEarly decides,
// which must hold for all pages up to some point, and for none after.
func (t Tree) Search(c *Cursor, low, high uint64, isEarly func(page []byte) bool) {
	c.tree = t
	id, height := t.root.child(), t.height()
	for level := range height {
		n := t.node(id)
		at := n.lastUpTo(high)
		if at > 0 && n.at(at).key() >= low {
			first := 0
			if low > 0 {
				first = n.lastUpTo(low - 1)
			}
			at = first + sort.Search(at-first, func(i int) bool { return !isEarly(t.firstPage(n.at(first+i+1).child(), height-level-1)) })
		}
		c.path[level] = step{id, int32(at)}
		c.arrive(n.at(at))
		id = c.id
	}
}

// lastUpTo returns the last child whose key is not above a limit, or else the first.
func (n node) lastUpTo(limit uint64) (at int) {
	for count := n.len(); count > 1; count -= count / 2 {
		// A branch here could not be predicted.
		_, above := bits.Sub64(limit, n.at(at+count/2).key(), 0)
		at += count / 2 & int(above-1)
	}
	return at
}

// firstPage returns the first page that is so many nodes below a chunk.
func (t Tree) firstPage(id chunk.ID, depth int) []byte {
	for range depth {
		id = t.node(id).at(0).child()
	}
	return t.store.Read(id)
}

// Shape returns the number of pages and of nodes. It reads each node, but no page.
func (t Tree) Shape() (pages, nodes int) {
	t.eachNode(t.root.child(), t.height(), func(id chunk.ID, height int) {
		if nodes++; height == 1 {
			pages += t.node(id).len()
		}
	})
	return pages, nodes
}

// Free frees all pages and nodes. It leaves the root as it is, and of no use.
func (t Tree) Free() {
	t.eachNode(t.root.child(), t.height(), func(id chunk.ID, height int) {
		for i := 0; height == 1 && i < t.node(id).len(); i++ {
			t.store.Free(t.node(id).at(i).child())
		}
		t.store.Free(id)
	})
}

// eachNode visits a node after those below it.
func (t Tree) eachNode(id chunk.ID, height int, visit func(id chunk.ID, height int)) {
	for i := 0; height > 1 && i < t.node(id).len(); i++ {
		t.eachNode(t.node(id).at(i).child(), height-1, visit)
	}
	visit(id, height)
}

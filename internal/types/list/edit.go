package list

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

const (
	// countedBytes bounds a packed list whose limit is set as a number of elements.
	countedBytes = 8 << 10
	// treePageBytes bounds the pages of a large list. It is a size class that fills its slabs well.
	treePageBytes = 5 << 10
	// pushBatch is how many elements a push writes at once.
	pushBatch = 32
)

// fits reports whether a page like this spot's may hold so many elements and bytes.
func (s *spot) fits(count, size int, encoding *config.Encoding) bool {
	return (s.store == nil || headerBytes+size <= treePageBytes) && packs(count, size, encoding)
}

func packs(count, size int, encoding *config.Encoding) bool {
	// An element takes a byte more in Valkey, and a list changes its form when it does there.
	size += count - len(noElements)
	limit := encoding.ListMaxListpackSize
	if limit >= 0 {
		return count <= max(limit, 1) && size <= countedBytes
	}
	return size <= min(2<<10<<min(-limit, 5), page.MaxPackedBytes) && count <= page.MaxPackedCount
}

// replace puts items in place of the count elements between a spot and a later joint of its page.
func (l List) replace(s *spot, end joint, count int, items []item) {
	if s.store != nil && count == s.count && len(items) == 0 {
		s.cursor.Remove()
		return
	}
	following, size := s.run[end.at]^end.before, sizeOf(items)
	var room []byte
	if s.store != nil {
		room = splice(s.store, s.cursor.ID(), s.at, end.at, size)[s.at:]
		s.cursor.AddCount(len(items) - count)
	} else {
		p := page.Packed(l.value)
		room = p.Splice(s.at, min(end.at+1, len(p.Records())), size+1)
		page.SetPackedCount(l.value, s.count+len(items)-count)
	}
	putItems(room, s.before, items, following)
}

// putItems writes items with all their joints, given the marks on either side.
func putItems(room []byte, before byte, items []item, following byte) {
	for i := range items {
		it := &items[i]
		room[0] = before ^ it.mark
		it.putBody(room[1:])
		room, before = room[it.size:], it.mark
	}
	room[0] = before ^ following
}

// Insert adds an element before an index. The index Len appends it.
func (l List) Insert(index int, element []byte, encoding *config.Encoding) {
	l.value.Edit()
	l.insert(index, []item{itemOf(page.CellOf(element))}, encoding)
}

// Push adds elements at the head or the tail, one after the other.
func (l List) Push(elements [][]byte, atTail bool, encoding *config.Encoding) {
	if l.value.Edit(); len(elements) == 1 {
		l.pushOne(elements[0], atTail, encoding)
		return
	}
	var batch [pushBatch]item
	for some := range slices.Chunk(elements, pushBatch) {
		for i, element := range some {
			batch[i] = itemOf(page.CellOf(element))
		}
		for items := batch[:len(some)]; len(items) > 0; {
			items = items[l.pushSome(items, atTail, encoding):]
		}
	}
}

func (l List) pushOne(element []byte, atTail bool, encoding *config.Encoding) {
	one := []item{itemOf(page.CellOf(element))}
	if store := l.value.Chunks(); store != nil {
		tree := l.tree(store)
		id, count := tree.AddAtEnd(atTail, +1)
		if block := store.Write(id); count > 1 && pushInPlace(block, &one[0], count, atTail, encoding) {
			return
		}
		tree.AddAtEnd(atTail, -1)
	}
	l.insert(l.end(atTail), one, encoding)
}

func (l List) end(tail bool) int {
	if tail {
		return l.Len()
	}
	return 0
}

// pushSome pushes the items that the page at one end has room for, but at least one, and returns their number.
func (l List) pushSome(items []item, atTail bool, encoding *config.Encoding) (count int) {
	var s spot
	l.seek(&s, l.end(atTail))
	for size := len(s.run); count < len(items); count++ {
		if size += items[count].size; !s.fits(s.count+count+1, size, encoding) {
			break
		}
	}
	if count == 0 {
		l.insert(l.end(atTail), items[:1], encoding)
		return 1
	}
	if !atTail {
		slices.Reverse(items[:count])
	}
	l.replace(&s, s.joint, 0, items[:count])
	return count
}

// insert adds one item.
func (l List) insert(index int, one []item, encoding *config.Encoding) {
	var s spot
	l.seek(&s, index)
	switch {
	case s.fits(s.count+1, len(s.run)+one[0].size, encoding) || s.store != nil && s.count == 0:
		l.replace(&s, s.joint, 0, one)
	case s.store == nil:
		l.unpack(&s)
		l.divide(index == 0)
		l.insert(index, one, encoding)
	case s.index == 0:
		l.insertBeforePage(&s, one, encoding)
	case s.index == s.count:
		id, run := newPage(s.store, one[0].size+1)
		putItems(run, 0, one, 0)
		s.cursor.InsertAfter(id, 1, 0)
	default:
		l.split(&s)
		l.insert(index, one, encoding)
	}
}

// unpack makes the packed page the first of a tree.
func (l List) unpack(s *spot) {
	store := l.value.AddChunks()
	id, run := newPage(store, len(s.run))
	if run[0] = 0; s.count > 0 {
		copy(run, page.Packed(l.value).Records())
	}
	pagetree.Create(store, l.value.Resize(pagetree.RootBytes), id, s.count, 0)
}

// divide cuts a tree's sole page into full ones, and a rest at the head or the tail.
func (l List) divide(restAtHead bool) {
	for {
		var s spot
		if l.seek(&s, l.end(!restAtHead)); headerBytes+len(s.run) <= treePageBytes || s.count == 1 {
			return
		}
		if restAtHead {
			s.index, s.joint = s.count-1, lastJoint(s.run).previous(s.run)
			for s.index > 1 && headerBytes+len(s.run)-s.previous(s.run).at <= treePageBytes {
				s.index, s.joint = s.index-1, s.previous(s.run)
			}
		} else {
			s.index, s.joint = 1, joint{}.next(s.run)
			for headerBytes+s.next(s.run).at < treePageBytes {
				s.index, s.joint = s.index+1, s.next(s.run)
			}
		}
		l.split(&s)
	}
}

// split moves the elements after a spot to a new page.
func (l List) split(s *spot) {
	id, moved := newPage(s.store, len(s.run)-s.at)
	copy(moved, s.run[s.at:])
	moved[0] ^= s.before
	l.replace(s, lastJoint(s.run), s.count-s.index, nil)
	trim(s.store, s.cursor.ID())
	s.cursor.InsertAfter(id, s.count-s.index, 0)
}

// insertBeforePage appends to the previous page if that has room, and otherwise
// starts a new one.
func (l List) insertBeforePage(s *spot, one []item, encoding *config.Encoding) {
	if probe := s.cursor; probe.Previous() {
		previous := *s
		if previous.previousPage(); s.fits(previous.count+1, len(previous.run)+one[0].size, encoding) {
			l.replace(&previous, previous.joint, 0, one)
			return
		}
	}
	id, run := newPage(s.store, one[0].size+1)
	putItems(run, 0, one, 0)
	s.cursor.InsertBefore(id, 1)
}

// Set replaces the element with an index below Len.
func (l List) Set(index int, element []byte, encoding *config.Encoding) {
	l.value.Edit()
	var s spot
	l.seek(&s, index)
	one, end := []item{itemOf(page.CellOf(element))}, s.next(s.run)
	if growth := one[0].size - (end.at - s.at); growth <= 0 || s.fits(s.count, len(s.run)+growth, encoding) {
		l.replace(&s, end, 1, one)
	} else {
		l.replace(&s, end, 1, nil)
		l.insert(index, one, encoding)
	}
	l.repack(encoding)
}

package vm

import (
	"math/bits"
	"slices"
)

// An arena has pages of so many objects, and gets up to maxBatch of them at a time.
const pageSize, maxBatch = 32, 64

// An arena holds the objects of one kind. They never move, and handle zero is none of them.
type arena[T any] struct {
	pages []*[pageSize]T
	// stamps has, for each handle, when its object was made or last found alive. Zero is free.
	stamps []uint32
	// free has the lowest handle last, so that the high pages empty.
	free []uint32
	// unused has the rest of the last batch of pages. Go would round up each single one by an eighth.
	unused [][pageSize]T
}

func (a *arena[T]) at(handle uint32) *T { return &a.pages[handle/pageSize][handle%pageSize] }

// take returns a free object, as its last user left it.
func (a *arena[T]) take(now uint32) (uint32, *T) {
	if len(a.free) == 0 {
		a.grow()
	}
	handle := a.free[len(a.free)-1]
	a.free, a.stamps[handle] = a.free[:len(a.free)-1], now
	return handle, a.at(handle)
}

func (a *arena[T]) grow() {
	first := uint32(len(a.stamps))
	if len(a.stamps) == cap(a.stamps) {
		a.stamps = slices.Grow(a.stamps, max(len(a.stamps), pageSize))
	}
	if len(a.unused) == 0 {
		a.unused = make([][pageSize]T, 1+min(len(a.pages)/8, maxBatch-1))
	}
	a.pages, a.unused, a.stamps = append(a.pages, &a.unused[0]), a.unused[1:], append(a.stamps, make([]uint32, pageSize)...)
	for handle := first + pageSize; handle > max(first, 1); handle-- {
		a.free = append(a.free, handle-1)
	}
}

// mark stamps an object, and reports whether that was news.
func (a *arena[T]) mark(handle, now uint32) bool {
	stamp := a.stamps[handle]
	if stamp == 0 {
		panic("a value was in use after it was freed")
	}
	a.stamps[handle] = now
	return stamp != now
}

// sweep frees the objects without the stamp.
func (a *arena[T]) sweep(now uint32, release func(*T)) {
	a.free = slices.Grow(a.free[:0], len(a.stamps))
	for handle := len(a.stamps) - 1; handle > 0; handle-- {
		if stamp := a.stamps[handle]; stamp != now {
			if stamp != 0 {
				a.stamps[handle] = 0
				release(a.at(uint32(handle)))
			}
			a.free = append(a.free, uint32(handle))
		}
	}
}

// trim, after a sweep, drops the pages above the last object.
func (a *arena[T]) trim() {
	used := len(a.stamps)
	for used > 0 && a.stamps[used-1] == 0 {
		used--
	}
	pages := (used + pageSize - 1) / pageSize
	if dropped := len(a.stamps) - pages*pageSize; dropped > 0 {
		a.pages, a.stamps = slices.Clone(a.pages[:pages]), slices.Clone(a.stamps[:pages*pageSize])
		a.free, a.unused = slices.Clone(a.free[min(dropped, len(a.free)):]), nil
	}
}

// maxPooled is the capacity of the largest block that is used again. Larger ones go back to Go.
const maxPooled = 16 << 10

// A pool has the spare blocks of one type of item, by their class of size.
type pool[T any] struct {
	classes [][][]T
	// spare counts the items in those, and most is how many it takes.
	spare, most int
}

// classOf returns the class of a block with so many items, and its capacity. There are four to each doubling.
func classOf(items int) (class, capacity int) {
	if items <= 8 || items > maxPooled {
		return items, items
	}
	shift := bits.Len(uint(items-1)) - 3
	steps := (items-1)>>shift + 1
	return 4*shift + steps, steps << shift
}

func capacityFor(items int) int {
	_, capacity := classOf(items)
	return capacity
}

// take returns a block of so many items, which may hold anything.
func (p *pool[T]) take(items int) []T {
	class, capacity := classOf(items)
	if class < len(p.classes) {
		if blocks := p.classes[class]; len(blocks) > 0 {
			p.classes[class], p.spare = blocks[:len(blocks)-1], p.spare-capacity
			return blocks[len(blocks)-1][:items]
		}
	}
	return make([]T, items, capacity)
}

func (p *pool[T]) give(block []T) {
	class, capacity := classOf(cap(block))
	if capacity == 0 || capacity > maxPooled || p.spare > p.most {
		return
	}
	if class >= len(p.classes) {
		p.classes = append(p.classes, make([][][]T, class+1-len(p.classes))...)
	}
	p.classes[class], p.spare = append(p.classes[class], block), p.spare+capacity
}

// renew empties a pool that is more than half full, as its blocks may all be of a size that is no longer needed.
func (p *pool[T]) renew() {
	if p.spare > p.most/2 {
		p.classes, p.spare = nil, 0
	}
}

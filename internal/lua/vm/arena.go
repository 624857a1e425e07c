package vm

import (
	"math/bits"
	"slices"
)

const pageSize = 32

// An arena holds the objects of one kind. They never move, and handle zero is none of them.
type arena[T any] struct {
	// pages has nil for those that were given back.
	pages []*[pageSize]T
	// stamps has, for each handle, when its object was made or last found alive. Zero is free.
	stamps []uint32
	// last is the handle that was taken last. None below it is free, so the high pages empty.
	last int
	// spare counts the free objects in the pages that are there.
	spare int
}

func (a *arena[T]) at(handle uint32) *T { return &a.pages[handle/pageSize][handle%pageSize] }

// take returns a free object, as its last user left it.
func (a *arena[T]) take(now uint32) (uint32, *T) {
	handle := a.last + 1
	for handle < len(a.stamps) && a.stamps[handle] != 0 {
		handle++
	}
	if handle >= len(a.stamps) || a.pages[handle/pageSize] == nil {
		a.addPage(handle / pageSize)
	}
	a.last, a.spare, a.stamps[handle] = handle, a.spare-1, now
	return uint32(handle), a.at(uint32(handle))
}

func (a *arena[T]) addPage(index int) {
	if index == len(a.pages) {
		a.pages, a.stamps = append(a.pages, nil), append(a.stamps, make([]uint32, pageSize)...)
	}
	a.pages[index], a.spare = new([pageSize]T), a.spare+pageSize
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
	a.last = 0
	for handle, stamp := range a.stamps {
		if stamp != now && stamp != 0 {
			a.stamps[handle], a.spare = 0, a.spare+1
			release(a.at(uint32(handle)))
		}
	}
}

// trim, after a sweep, gives back the pages that are empty.
func (a *arena[T]) trim() {
	used := 0
	for index, page := range a.pages {
		if [pageSize]uint32(a.stamps[index*pageSize:]) != [pageSize]uint32{} {
			used = index + 1
		} else if page != nil {
			a.pages[index], a.spare = nil, a.spare-pageSize
		}
	}
	if used < len(a.pages) {
		a.pages, a.stamps = slices.Clone(a.pages[:used]), slices.Clone(a.stamps[:used*pageSize])
	}
}

// spareBytes returns what the free objects take, if each has a size, and the stamps of those that were given back.
func (a *arena[T]) spareBytes(size int) int { return a.spare*size + len(a.stamps)*4 }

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

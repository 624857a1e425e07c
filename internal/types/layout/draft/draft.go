// Package draft gathers the elements of a new collection on Go's heap. Storing them all
// at once is then several times as quick as adding each: no page grows, and none splits.
package draft

import (
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// ElementBytes is the most that a draft, and storing it, take of Go's heap for an element.
const ElementBytes = 104

// An Element is a member or field, with what goes with it. It refers to the bytes of its name.
type Element[T any] struct {
	Value T
	Name  page.Cell
	Hash  uint32
}

// A Draft is elements with different names, in the order in which they came.
type Draft[T any] struct {
	Elements []Element[T]
	// index is an open-addressed table of places in Elements, counted from one.
	index []uint32
	limit int
}

// A draft's result may be far below its limit, so a large one gets there in steps of four.
const firstCapacity = 1 << 14

// New returns a draft for up to limit elements.
func New[T any](limit int) *Draft[T] {
	d := &Draft[T]{limit: limit}
	d.Elements = make([]Element[T], 0, d.capacityAbove(firstCapacity))
	return d
}

func (d *Draft[T]) capacityAbove(count int) (capacity int) {
	for capacity = d.limit; capacity/4 > count; {
		capacity /= 4
	}
	return capacity
}

func (d *Draft[T]) grow() {
	d.Elements = append(make([]Element[T], 0, d.capacityAbove(len(d.Elements))), d.Elements...)
}

// Append adds an element whose name is known to be new. A draft takes either these or Put.
func (d *Draft[T]) Append(name page.Cell, value T) {
	if len(d.Elements) == cap(d.Elements) {
		d.grow()
	}
	d.Elements = append(d.Elements, Element[T]{value, name, name.Hash()})
}

// Put returns the value for a name until the next Put, and whether it has just added that.
func (d *Draft[T]) Put(name page.Cell) (value *T, added bool) {
	if len(d.Elements) == cap(d.Elements) && len(d.Elements) < d.limit {
		d.grow()
		d.index = nil
	}
	if d.index == nil {
		d.index = make([]uint32, 1<<bits.Len(uint(2*cap(d.Elements))))
		for i := range d.Elements {
			*d.place(d.Elements[i].Name, d.Elements[i].Hash) = uint32(i + 1)
		}
	}
	hash := name.Hash()
	place := d.place(name, hash)
	if added = *place == 0; added {
		d.Elements = d.Elements[:len(d.Elements)+1]
		e := &d.Elements[len(d.Elements)-1]
		e.Name, e.Hash, *place = name, hash, uint32(len(d.Elements))
	}
	return &d.Elements[*place-1].Value, added
}

// Get returns the value for a name that Put has added, or nil.
func (d *Draft[T]) Get(name page.Cell) *T {
	if d.index == nil {
		return nil
	}
	if place := *d.place(name, name.Hash()); place != 0 {
		return &d.Elements[place-1].Value
	}
	return nil
}

func (d *Draft[T]) place(name page.Cell, hash uint32) *uint32 {
	for at := int(hash); ; at++ {
		place := &d.index[at&(len(d.index)-1)]
		if *place == 0 {
			return place
		}
		if e := &d.Elements[*place-1]; e.Hash == hash && e.Name.Equal(name) {
			return place
		}
	}
}

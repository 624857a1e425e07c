// Package draft gathers the elements of a new collection on Go's heap. Storing them all
// at once is then several times as quick as adding each: no page grows, and none splits.
package draft

import (
	"math/bits"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// ElementBytes is the most that a draft, and storing it, take of Go's heap for an element.
const ElementBytes = 104

// An Element is a member or field, with what goes with it. It refers to the bytes of its name.
type Element[T any] struct {
	Value T
	Name  page.Cell
	// hash is zero until it is needed.
	hash uint32
}

// Hash returns the hash of the element's name.
func (e *Element[T]) Hash() uint32 {
	if e.hash == 0 {
		e.hash = e.Name.Hash()
	}
	return e.hash
}

// A Draft is elements with different names, in the order in which they came.
type Draft[T any] struct {
	Elements []Element[T]
	// index is an open-addressed table of places in Elements, counted from one.
	// The bits that those leave free are the same as in the element's hash.
	index []uint32
	// room is how many elements the draft takes before it grows, which it does up to limit.
	room, limit int
	// texts has the latest of the textBytes that Keep has copied.
	texts     []byte
	textBytes int
	pool      *Pool[T]
}

const (
	// A result may be far below its limit, so a large draft gets there in steps of four.
	firstRoom   = 1 << 14
	leastRoom   = 16
	maxKeptRoom = 1 << 16
)

// A Pool hands out drafts. Using their memory again spares collections of Go's heap,
// which would cost more than all other work on a draft.
type Pool[T any] struct{ idle sync.Pool }

// New returns a draft for up to limit elements.
func (p *Pool[T]) New(limit int) *Draft[T] { return p.get(limit, firstRoom) }

func (p *Pool[T]) get(limit, room int) *Draft[T] {
	d, ok := p.idle.Get().(*Draft[T])
	if !ok {
		d = &Draft[T]{pool: p}
	}
	d.limit = limit
	d.growAbove(room)
	return d
}

// Release ends the use of a draft, which may be nil, and of its elements.
func (d *Draft[T]) Release() {
	if d != nil && cap(d.Elements) <= maxKeptRoom {
		clear(d.Elements)
		d.Elements, d.index, d.texts, d.textBytes = d.Elements[:0], d.index[:0], d.texts[:0], 0
		d.pool.idle.Put(d)
	}
}

func (d *Draft[T]) growAbove(count int) {
	for d.room = d.limit; d.room/4 > max(count, leastRoom-1); {
		d.room /= 4
	}
	if d.room > cap(d.Elements) {
		d.Elements = append(make([]Element[T], 0, d.room), d.Elements...)
	}
}

// Append adds an element whose name is known to be new. A draft takes either these or Put.
func (d *Draft[T]) Append(name page.Cell, value T) {
	if len(d.Elements) == d.room {
		d.growAbove(d.room)
	}
	d.Elements = append(d.Elements, Element[T]{Value: value, Name: name})
}

// Put returns the value for a name until the next Put, and whether it has just added that.
func (d *Draft[T]) Put(name page.Cell) (value *T, added bool) {
	if len(d.Elements) == d.room && d.room < d.limit {
		d.growAbove(d.room)
		d.reindex()
	} else if len(d.index) == 0 {
		d.reindex()
	}
	hash := name.Hash()
	place := d.place(name, hash)
	if added = *place == 0; added {
		d.Elements = d.Elements[:len(d.Elements)+1]
		e := &d.Elements[len(d.Elements)-1]
		var zero T
		e.Value, e.Name, e.hash, *place = zero, name, hash, d.entry(hash, len(d.Elements)-1)
	}
	return &d.element(*place).Value, added
}

func (d *Draft[T]) reindex() {
	d.index = append(d.index[:0], make([]uint32, 1<<bits.Len(uint(2*d.room)))...)
	for i := range d.Elements {
		*d.place(d.Elements[i].Name, d.Elements[i].hash) = d.entry(d.Elements[i].hash, i)
	}
}

// Get returns the value for a name that Put has added, or nil.
func (d *Draft[T]) Get(name page.Cell) *T {
	if len(d.index) == 0 {
		return nil
	}
	if place := *d.place(name, name.Hash()); place != 0 {
		return &d.element(place).Value
	}
	return nil
}

func (d *Draft[T]) entry(hash uint32, i int) uint32 {
	return hash&^uint32(len(d.index)-1) | uint32(i+1)
}

func (d *Draft[T]) element(entry uint32) *Element[T] {
	return &d.Elements[int(entry)&(len(d.index)-1)-1]
}

func (d *Draft[T]) place(name page.Cell, hash uint32) *uint32 {
	for at := int(hash); ; at++ {
		place := &d.index[at&(len(d.index)-1)]
		if *place == 0 {
			return place
		}
		if int(*place^hash) < len(d.index) && d.element(*place).Name.Equal(name) {
			return place
		}
	}
}

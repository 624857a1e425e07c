package list

import (
	"encoding/binary"
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A run of elements is their bodies, with a joint before, between and after them. A joint is
// one byte: the marks on its two sides, XORed, where beyond each end the mark is zero. Whoever
// knows one mark thus gets the other, so a byte an element lets a page be read in both directions.
//
// A text of minLong bytes or more has the mark page.Long, and lies between two varints of its
// length above that. The second is reversed.
const minLong = page.MaxShort + 1

// noElements is the run of a payload that is empty.
var noElements = []byte{0}

// A joint is a place in a run: its offset, and the mark of the element before it.
type joint struct {
	at     int
	before byte
}

func lastJoint(run []byte) joint { return joint{len(run) - 1, run[len(run)-1]} }

// An item is an element that is ready to be written.
type item struct {
	cell page.Cell
	// size includes a joint.
	size int
	mark byte
}

func lengthBytes(length int) int { return (bits.Len(uint(length-minLong)|1) + 6) / 7 }

func itemOf(cell page.Cell) item {
	mark := cell.Mark()
	if mark <= page.MaxShort || page.IsInteger(mark) {
		return item{cell, 1 + page.BodyBytes(mark), mark}
	}
	length := len(cell.Bytes())
	return item{cell, 1 + length + 2*lengthBytes(length), page.Long}
}

func (i *item) putBody(dst []byte) {
	if i.mark != page.Long {
		i.cell.PutBody(nil, dst, i.mark, 0)
		return
	}
	text := i.cell.Bytes()
	width := binary.PutUvarint(dst, uint64(len(text)-minLong))
	copy(dst[width:], text)
	for n := range width {
		dst[i.size-2-n] = dst[n]
	}
}

func sizeOf(items []item) (size int) {
	for i := range items {
		size += items[i].size
	}
	return size
}

// next returns the joint after the element that follows j.
func (j joint) next(run []byte) joint {
	mark := run[j.at] ^ j.before
	if mark == page.Long {
		return j.nextLong(run)
	}
	return joint{j.at + 1 + page.BodyBytes(mark), mark}
}

func (j joint) nextLong(run []byte) joint {
	length, width := binary.Uvarint(run[j.at+1:])
	return joint{j.at + 1 + minLong + int(length) + 2*width, page.Long}
}

// previous returns the joint before the element that j follows.
func (j joint) previous(run []byte) joint {
	size := page.BodyBytes(j.before)
	if j.before == page.Long {
		size = longBodyBefore(run, j.at)
	}
	return joint{j.at - 1 - size, run[j.at-1-size] ^ j.before}
}

func longBodyBefore(run []byte, end int) int {
	length, width := 0, 0
	for more := true; more; width++ {
		b := run[end-1-width]
		length, more = length|int(b&0x7F)<<(7*width), b >= 0x80
	}
	return minLong + length + 2*width
}

// between returns the element between two neighbouring joints.
func between(run []byte, start, end joint) page.Cell {
	if end.before != page.Long {
		return page.CellAt(nil, end.before, run, start.at+1)
	}
	_, width := binary.Uvarint(run[start.at+1:])
	return page.CellOf(run[start.at+1+width : end.at-width])
}

// jointOf walks from the nearer end of a run of count elements to the joint before an index.
func jointOf(run []byte, count, index int) (j joint) {
	if index <= count/2 {
		return j.skip(run, index)
	}
	j = lastJoint(run)
	for range count - index {
		if j.before == page.Long {
			j = j.previous(run)
		} else {
			j.at -= 1 + page.BodyBytes(j.before)
			j.before ^= run[j.at]
		}
	}
	return j
}

// skip returns the joint that is count elements after j.
func (j joint) skip(run []byte, count int) joint {
	for range count {
		if mark := run[j.at] ^ j.before; mark == page.Long {
			j = j.nextLong(run)
		} else {
			j = joint{j.at + 1 + page.BodyBytes(mark), mark}
		}
	}
	return j
}

// find returns the joint before the first of count elements after j that equals an item,
// and how many it has passed, which is count if none does.
func (j joint) find(run []byte, count int, wanted *item) (_ joint, passed int) {
	last := wanted.lastByte()
	for ; passed < count; passed++ {
		mark := run[j.at] ^ j.before
		end := joint{j.at + 1 + page.BodyBytes(mark), mark}
		if mark == page.Long {
			end = j.nextLong(run)
		}
		if wanted.mayEnd(run, end, last) && between(run, j, end).Equal(wanted.cell) {
			break
		}
		j = end
	}
	return j, passed
}

// findBackward is find for the elements before j, from the last on.
func (j joint) findBackward(run []byte, count int, wanted *item) (_ joint, passed int) {
	last := wanted.lastByte()
	for ; passed < count; passed++ {
		start := j.previous(run)
		if wanted.mayEnd(run, j, last) && between(run, start, j).Equal(wanted.cell) {
			return start, passed
		}
		j = start
	}
	return j, passed
}

// A probe is a quick test for an item: the bits of mask in the last byte of its body.
type probe struct{ last, mask byte }

func (i *item) lastByte() probe {
	n, isInteger := i.cell.Integer()
	switch {
	case i.size == 1 || i.mark == page.Long:
		return probe{}
	case isInteger:
		return probe{byte(n), 0xFF}
	}
	return probe{i.cell.Bytes()[i.mark-1], 0xFF}
}

// mayEnd makes two tests in one, because that of the mark alone is hard to predict.
func (i *item) mayEnd(run []byte, end joint, p probe) bool {
	return (end.before^i.mark)|(run[end.at-1]^p.last)&p.mask == 0
}

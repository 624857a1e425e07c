package set

import (
	"encoding/binary"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// integers is a sorted array of numbers of 1 to 8 bytes each. It lives in a packed
// page, whose count is above page.MaxPackedCount by that width.
type integers struct {
	data  []byte
	width int
}

// integers returns the array, if the set has that form. An empty set has it.
func (s Set) integers() (integers, bool) {
	if s.value == nil {
		return integers{width: 1}, true
	}
	payload := s.value.Payload()
	if len(payload) == 0 {
		return integers{width: 1}, true
	}
	width := int(binary.LittleEndian.Uint16(payload)) - page.MaxPackedCount
	if width <= 0 || s.value.Chunks() != nil {
		return integers{}, false
	}
	return integers{payload[page.PayloadBytes(0):], width}, true
}

func (a integers) len() int { return int(uint32(len(a.data)) / uint32(a.width)) }

func (a integers) at(index int) int64 { return page.SignedAt(a.data, index*a.width, a.width) }

func (a integers) put(index int, n int64) { page.PutSigned(a.data[index*a.width:][:a.width], n) }

// find returns the index at which an integer is, or belongs.
func (a integers) find(member page.Cell) (index int, found bool) {
	n, isInteger := member.Integer()
	count := a.len()
	if !isInteger || count == 0 {
		return 0, false
	}
	for ; count > 1; count -= count / 2 {
		// A branch here could not be predicted.
		step := 0
		if a.at(index+count/2) <= n {
			step = -1
		}
		index += count / 2 & step
	}
	there := a.at(index)
	if there < n {
		index++
	}
	return index, there == n
}

func (s Set) insertInteger(array integers, index int, n int64) {
	p, width := page.Packed(s.value), max(array.width, page.SignedBytes(n))
	if count := array.len(); width > array.width {
		p.Splice(len(array.data), len(array.data), count*(width-array.width))
		array.data = p.Edit()
		for i := count - 1; i >= 0; i-- {
			integers{array.data, width}.put(i, array.at(i))
		}
	}
	page.PutSigned(p.Splice(index*width, index*width, width), n)
	page.SetPackedCount(s.value, page.MaxPackedCount+width)
}

// fillIntegers gives an empty set one or more numbers that rise.
func (s Set) fillIntegers(count int, number func(i int) int64) {
	width := max(page.SignedBytes(number(0)), page.SignedBytes(number(count-1)))
	array := integers{page.Packed(s.value).Splice(0, 0, count*width), width}
	for i := range count {
		array.put(i, number(i))
	}
	page.SetPackedCount(s.value, page.MaxPackedCount+width)
}

func (s Set) removeInteger(array integers, index int) {
	page.Packed(s.value).Splice(index*array.width, (index+1)*array.width, 0)
}

// spellOut turns the array into a dict.
func (s Set) spellOut(array integers, limits page.Limits) {
	array.data = slices.Clone(array.data)
	if s.value.Resize(0); len(array.data) == 0 {
		return
	}
	dict.Keys(s.value).Fill(array.len(), func(i int) (member, _ page.Cell) { return page.IntegerCell(array.at(i)), page.Cell{} },
		func(i int) uint32 { return page.IntegerCell(array.at(i)).Hash() }, limits)
}

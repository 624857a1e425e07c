package lib

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

var structLibrary = library{"pack": packStruct, "unpack": unpackStruct, "size": sizeOfStruct}

type byteOrder bool

const bigEndian, littleEndian byteOrder = true, false

// addInteger writes zeros for the bytes beyond eight.
func addInteger(b vm.Buffer, n uint64, size int, order byteOrder) {
	var room [maxIntegerBytes]byte
	if binary.LittleEndian.PutUint64(room[:], n); order == bigEndian {
		slices.Reverse(room[:size])
	}
	b.Add(room[:size])
}

func readInteger(data []byte, order byteOrder) (n uint64) {
	for i := range data {
		if order == littleEndian {
			i = len(data) - 1 - i
		}
		n = n<<8 | uint64(data[i])
	}
	return n
}

func signExtend(n uint64, size int) int {
	unused := max(64-8*size, 0)
	return int(n<<unused) >> unused
}

const (
	maxIntegerBytes  = 32
	defaultAlignment = 8
)

// A layout walks through a format. The sizes are those of C on a 64-bit, little-endian machine.
type layout struct {
	*thread
	format    []byte
	order     byteOrder
	alignment int
	// measures is for struct.size, which passes over letters and digits that it does not know.
	measures bool

	// code and size describe the present field.
	code byte
	size int
}

func newLayout(t *thread) layout {
	t.Spend(len(t.TextArg(1)))
	return layout{thread: t, format: value.BeforeZero(t.TextArg(1)), alignment: 1}
}

// next moves to the next field, and reports whether there is one.
func (l *layout) next() bool {
	for len(l.format) > 0 {
		l.Step()
		l.code, l.format = l.format[0], l.format[1:]
		switch l.code {
		case ' ':
			continue
		case '<', '>':
			l.order = l.code == '>'
			continue
		case '!':
			if l.alignment = l.number(defaultAlignment); l.alignment == 0 || l.alignment&(l.alignment-1) != 0 {
				l.Fail("alignment %d is not a power of 2", l.alignment)
			}
			continue
		case 's':
			l.size = 0
		case 'b', 'B', 'x':
			l.size = 1
		case 'h', 'H':
			l.size = 2
		case 'f':
			l.size = 4
		case 'l', 'L', 'T', 'd':
			l.size = 8
		case 'c':
			l.size = l.number(1)
		case 'i', 'I':
			if l.size = l.number(4); l.size > maxIntegerBytes {
				l.Fail("integral size %d is larger than limit of %d", l.size, maxIntegerBytes)
			}
		default:
			if l.measures && (value.IsLetter(l.code) || value.IsDigit(l.code)) {
				continue
			}
			l.BadArgument(1, fmt.Sprintf("invalid format option '%s'", []byte{l.code}))
		}
		return true
	}
	return false
}

func (l *layout) number(absent int) (n int) {
	if len(l.format) == 0 || !value.IsDigit(l.format[0]) {
		return absent
	}
	for ; len(l.format) > 0 && value.IsDigit(l.format[0]); l.format = l.format[1:] {
		if n = 10*n + int(l.format[0]-'0'); n > math.MaxInt32 {
			l.Fail("integral size overflow")
		}
	}
	return n
}

// padding returns the bytes that go between an offset and the present field.
func (l *layout) padding(offset int) int {
	if l.size == 0 || l.code == 'c' {
		return 0
	}
	unit := min(l.size, l.alignment)
	return (unit - offset&(unit-1)) & (unit - 1)
}

func packStruct(t *thread) int {
	l, packed := newLayout(t), t.NewBuffer()
	t.Push(value.Nil) // As in Redis, the first missing argument is called nil.
	for arg := 2; l.next(); arg++ {
		for range l.padding(len(packed.Bytes())) {
			packed.AddByte(0)
		}
		switch l.code {
		case 'x':
			packed.AddByte(0)
			arg--
		case 'f':
			addInteger(packed, uint64(math.Float32bits(float32(t.NumberArg(arg)))), l.size, l.order)
		case 'd':
			addInteger(packed, math.Float64bits(t.NumberArg(arg)), l.size, l.order)
		case 's':
			packed.Add(t.TextArg(arg))
			packed.AddByte(0)
		case 'c':
			text := t.TextArg(arg)
			if len(text) < l.size {
				t.BadArgument(arg+1, "string too short")
			} else if l.size > 0 {
				text = text[:l.size]
			}
			packed.Add(text)
		default:
			addInteger(packed, toUnsigned(t.NumberArg(arg)), l.size, l.order)
		}
	}
	return t.Return(packed.Value())
}

// unpackArguments is how many values lie below the results of unpackStruct.
const unpackArguments = 3

func unpackStruct(t *thread) int {
	l, data, offset := newLayout(t), t.TextArg(2), t.IntOr(3, 1)-1
	if offset < 0 {
		t.BadArgument(3, "offset must be 1 or greater")
	}
	if offset > len(data) && len(l.format) > 0 {
		t.BadArgument(2, "data string too short")
	}
	t.SetCount(unpackArguments)
	for l.next() {
		if t.Count()-unpackArguments >= vm.MaxResults {
			t.Fail("stack overflow (too many results)")
		}
		if offset += l.padding(offset); l.code == 'c' && l.size == 0 {
			l.size = takeSize(t)
		}
		if offset < 0 || l.size < 0 || l.size > len(data)-offset {
			t.BadArgument(2, "data string too short")
		}
		if l.code == 's' {
			if l.size = bytes.IndexByte(data[offset:], 0) + 1; l.size == 0 {
				t.Spend(len(data) - offset)
				t.Fail("unfinished string in data")
			}
		}
		if l.code != 'x' {
			t.Push(l.decode(data[offset : offset+l.size]))
		}
		offset += l.size
	}
	t.Push(value.Int(offset + 1))
	return t.Count() - unpackArguments
}

// takeSize takes the size of a "c0" off the values before it.
func takeSize(t *thread) int {
	size, ok := t.ToNumber(t.Arg(t.Count()))
	if !ok || t.Count() == unpackArguments {
		t.Fail("format 'c0' needs a previous size")
	}
	t.SetCount(t.Count() - 1)
	return int(value.Truncate(size))
}

func (l *layout) decode(field []byte) vm.Value {
	switch l.code {
	case 'c':
		return l.Bytes(field)
	case 's':
		return l.Bytes(field[:len(field)-1])
	case 'f':
		return value.Foreign(float64(math.Float32frombits(uint32(readInteger(field, l.order)))))
	case 'd':
		return value.Foreign(math.Float64frombits(readInteger(field, l.order)))
	case 'b', 'h', 'l', 'i':
		return value.Int(signExtend(readInteger(field, l.order), l.size))
	}
	return value.Float(float64(readInteger(field, l.order)))
}

func sizeOfStruct(t *thread) int {
	l, size := newLayout(t), 0
	for l.measures = true; l.next(); size += l.padding(size) + l.size {
		if l.code == 's' {
			t.BadArgument(1, "option 's' has no fixed size")
		} else if l.code == 'c' && l.size == 0 {
			t.BadArgument(1, "option 'c0' has no fixed size")
		}
	}
	return t.Return(value.Int(size))
}

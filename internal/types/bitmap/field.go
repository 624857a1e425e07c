package bitmap

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

// A Field is an integer within a string, of 1 to 64 bits if signed, and else up to 63.
type Field struct {
	Offset, Width int
	Signed        bool
}

// End returns the length of the shortest string that holds the field.
func (f Field) End() int { return (f.Offset + f.Width + 7) / 8 }

// window returns the bytes that the field touches, and the 64 bits from its start.
func (f Field) window(v *keyspace.Value) (touched [9]byte, word uint64) {
	if v != nil {
		str.ReadAt(v, touched[:f.End()-f.Offset/8], f.Offset/8)
	}
	shift := f.Offset % 8
	return touched, binary.BigEndian.Uint64(touched[:])<<shift | uint64(touched[8])>>(8-shift)
}

// Get reads the field. v may be nil, and reads as zeros past its end.
func (f Field) Get(v *keyspace.Value) int64 {
	_, word := f.window(v)
	return f.extend(word)
}

// extend returns the field's value, given in the highest bits of a word.
func (f Field) extend(word uint64) int64 {
	if f.Signed {
		return int64(word) >> (64 - f.Width)
	}
	return int64(word >> (64 - f.Width))
}

// Set writes the lowest bits of n, and extends the string as needed.
func (f Field) Set(v *keyspace.Value, n int64) {
	touched, word := f.window(v)
	spare, shift := 64-f.Width, f.Offset%8
	changes := (word>>spare ^ uint64(n)) << spare
	binary.BigEndian.PutUint64(touched[:], binary.BigEndian.Uint64(touched[:])^changes>>shift)
	touched[8] ^= byte(changes << (8 - shift))
	str.WriteAt(v, touched[:f.End()-f.Offset/8], f.Offset/8)
}

// An Overflow says what becomes of a number that does not fit its field.
type Overflow int

// The ways to overflow.
const (
	Wrap Overflow = iota
	Saturate
	Fail
)

func (f Field) bounds() (lowest, highest int64) {
	if f.Signed {
		return -1 << (f.Width - 1), ^(-1 << (f.Width - 1))
	}
	return 0, ^(-1 << f.Width)
}

// Fit returns what the field stores for n, or false if it fails. As in Redis, a
// negative number is too large for an unsigned field, not too small.
func (f Field) Fit(n int64, overflow Overflow) (int64, bool) {
	return f.settle(n, false, n < 0 && f.Signed, overflow)
}

// Add is Fit for the sum of a value of the field and an increment.
func (f Field) Add(old, increment int64, overflow Overflow) (int64, bool) {
	sum := old + increment
	return f.settle(sum, (sum > old) != (increment > 0), increment < 0, overflow)
}

func (f Field) settle(n int64, wrapped, downward bool, overflow Overflow) (int64, bool) {
	switch lowest, highest := f.bounds(); {
	case !wrapped && lowest <= n && n <= highest:
		return n, true
	case overflow == Wrap:
		return f.extend(uint64(n) << (64 - f.Width)), true
	case downward:
		return lowest, overflow == Saturate
	default:
		return highest, overflow == Saturate
	}
}

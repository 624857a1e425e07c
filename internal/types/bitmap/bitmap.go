// Package bitmap treats a string as bits. Bit zero is the highest of the first byte.
package bitmap

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/base/vector"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

// uniform holds a piece with no bit set, and one with all.
var uniform = [2][]byte{make([]byte, str.PieceBytes), bytes.Repeat([]byte{0xFF}, str.PieceBytes)}

// skipBytes is how many a search compares at once, which the standard library does with vectors.
const skipBytes = 512

// Count returns the number of set bits from first to last, which lie in the string.
func Count(v *keyspace.Value, first, last int) (count int) {
	for run := range str.Runs(v, first/8, last/8+1) {
		count += vector.OnesCount(run)
	}
	before, after := byteOf(v, first)>>(8-first%8), byteOf(v, last)<<(last%8+1)
	return count - bits.OnesCount8(before) - bits.OnesCount8(after)
}

func byteOf(v *keyspace.Value, bit int) byte { return str.RunAt(v, bit/8)[0] }

// Find returns the first bit from first to last that is set, or clear, or else -1.
// Both lie in the string.
func Find(v *keyspace.Value, set bool, first, last int) int {
	var flip uint64
	if !set {
		flip = ^flip
	}
	found := first + bits.LeadingZeros8((byteOf(v, first)^byte(flip))<<(first%8))
	if found == first+8 {
		found = findByte(v, flip, first/8+1, last/8+1)
	}
	if found > last {
		return -1
	}
	return found
}

// findByte returns the first bit that differs from flip in the bytes from start up
// to end, or else the bit after them.
func findByte(v *keyspace.Value, flip uint64, start, end int) int {
	for run := range str.Runs(v, start, end) {
		at, same := 0, uniform[flip&1][:skipBytes]
		for at+skipBytes <= len(run) && bytes.Equal(run[at:at+skipBytes], same) {
			at += skipBytes
		}
		for at+8 <= len(run) && binary.LittleEndian.Uint64(run[at:]) == flip {
			at += 8
		}
		for ; at < len(run); at++ {
			if b := run[at] ^ byte(flip); b != 0 {
				return 8*(start+at) + bits.LeadingZeros8(b)
			}
		}
		start += len(run)
	}
	return 8 * end
}

package page

import (
	"encoding/binary"
	"math/bits"
)

// A cell is stored as a mark of one byte, and a body whose size follows from the mark.
//
//	Mark                    Body
//	up to MaxShort          so many bytes of text
//	from firstTiny          nothing: the mark is an integer below tinyCount
//	from firstSmall         the low byte of an integer below smallLimit
//	from firstWide          an integer of 2 to 8 bytes, the highest first
//	spilled                 the ID of a chunk with the text, and the text's hash
//	Long                    a byte for the length, and the text
//	timed                   a byte for the length, a deadline, and another cell
const (
	// MaxShort is the longest text whose mark is its length.
	MaxShort   = 127
	firstTiny  = MaxShort + 1
	tinyCount  = firstSmall - firstTiny
	firstSmall = firstWide - smallLimit>>8
	smallLimit = 4096
	firstWide  = spilled - 7
	spilled    = 253
	// Long marks a text whose length is not in its mark.
	Long  = 254
	timed = 255

	// MaxInline is the longest text that a packed page can hold in a cell. A longer
	// one is spilled into a chunk of its own, so that pages stay small.
	MaxInline    = 254
	spilledBytes = 4 + 4
)

var bodyBytes = func() (sizes [256]uint8) {
	for mark := range spilled {
		switch {
		case mark <= MaxShort:
			sizes[mark] = uint8(mark)
		case mark >= firstWide:
			sizes[mark] = uint8(mark - firstWide + 2)
		case mark >= firstSmall:
			sizes[mark] = 1
		}
	}
	sizes[spilled] = spilledBytes
	return sizes
}()

// BodyBytes returns the size of the body for a mark below Long.
func BodyBytes(mark byte) int { return int(bodyBytes[mark]) }

// BodyEnd returns the offset after the body that starts at an offset.
func BodyEnd(mark byte, records []byte, at int) int {
	if mark >= Long {
		return at + 1 + int(records[at])
	}
	return at + int(bodyBytes[mark])
}

// IsInteger reports whether a mark is an integer's.
func IsInteger(mark byte) bool { return mark-firstTiny < spilled-firstTiny }

// IntegerMark returns the mark of an integer, whose body PutSigned writes.
func IntegerMark(n int64) byte {
	switch {
	case uint64(n) < tinyCount:
		return firstTiny + byte(n)
	case uint64(n) < smallLimit:
		return firstSmall + byte(n>>8)
	}
	return firstWide + byte(max(SignedBytes(n), 2)-2)
}

// IntegerAt returns the integer whose body starts at an offset.
func IntegerAt(mark byte, records []byte, at int) int64 {
	switch {
	case mark >= firstWide:
		return SignedAt(records, at, int(mark-firstWide+2))
	case mark >= firstSmall:
		return int64(mark-firstSmall)<<8 | int64(records[at])
	}
	return int64(mark - firstTiny)
}

// SignedBytes returns the fewest bytes that hold n with its sign.
func SignedBytes(n int64) int { return bits.Len64(uint64(n^n>>63))/8 + 1 }

// PutSigned fills dst with the low bytes of n, the highest first.
func PutSigned(dst []byte, n int64) {
	for i := len(dst) - 1; i >= 0; i-- {
		dst[i], n = byte(n), n>>8
	}
}

// SignedAt reads what PutSigned wrote into 1 to 8 bytes at an offset.
func SignedAt(records []byte, at, size int) int64 {
	if at+8 <= len(records) {
		return int64(binary.BigEndian.Uint64(records[at:])) >> ((64 - 8*size) & 63)
	}
	n := int64(int8(records[at]))
	for _, b := range records[at+1 : at+size] {
		n = n<<8 | int64(b)
	}
	return n
}

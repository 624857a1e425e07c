package hll

import "encoding/binary"

// A mark is the offset of a run's code, and the run's first register.
type mark struct{ at, index int }

// runLengths holds the length that each first byte stands for. Looking it up
// spares a walk through the codes a branch that cannot be predicted.
var runLengths = func() (lengths [256]uint16) {
	for first := range lengths {
		lengths[first] = uint16(runAt([]byte{byte(first), 0}).length)
	}
	return lengths
}()

// seek returns the run with a register, and the run before it unless the search starts
// later. found.at is -1 if the codes end too soon.
func seek(codes []byte, index int, from mark) (previous, found mark) {
	found = skim(codes, index, from)
	for previous = found; found.at < len(codes); {
		next := mark{found.at + 1, found.index + int(runLengths[codes[found.at]])}
		if codeBytes(codes[found.at]) == 2 {
			if next.at == len(codes) {
				break
			}
			next = mark{next.at + 1, next.index + int(codes[next.at])}
		}
		if index < next.index {
			return previous, found
		}
		previous, found = found, next
	}
	return previous, mark{at: -1}
}

// secondBytes says which of eight bytes are the second of a code, as a bit each, with a ninth bit
// for the byte after them. Its index has a bit for each that looks like the first of two, and
// a ninth that says whether the first of the eight is a second.
var secondBytes = func() (table [512]uint16) {
	for index := range table {
		seconds := index >> 8
		for i := range 8 {
			seconds |= (index &^ seconds) >> i & 1 << (i + 1)
		}
		table[index] = uint16(seconds)
	}
	return table
}()

// skim passes over codes eight bytes at a time, and stops some runs before a register.
func skim(codes []byte, index int, from mark) mark {
	// Where a word ends within a code, inside is 1. safe is where the last word that passed began.
	safe, safeInside, inside := from, 0, 0
	for at, passed := from.at, from.index; at+8 <= len(codes); at += 8 {
		word := binary.LittleEndian.Uint64(codes[at:])
		values := word >> 7 & lowBits
		longs := word >> 6 & lowBits &^ values
		secondBits := secondBytes[(int(longs*0x0102040810204080>>56)|inside<<8)%512]
		seconds := (uint64(byte(secondBits))*lowBits&0x8040201008040201 + (topBits - lowBits)) >> 7 & lowBits
		// A first byte stands for 1 and its low bits, which count 256 times in a long run.
		longs &^= seconds
		low := word &^ (longs * 0xFF) &^ (values &^ seconds * 0xFC)
		registers := sumOfBytes(low) + sumOfBytes(word&(longs*0x3F))<<8 + 8 - int(seconds*lowBits>>56)
		if passed+registers > index {
			break
		}
		safe, safeInside = mark{at, passed}, inside
		passed, inside = passed+registers, int(secondBits>>8)
	}
	if safeInside == 1 {
		return mark{safe.at + 1, safe.index + int(codes[safe.at])}
	}
	return safe
}

func sumOfBytes(word uint64) int {
	const even = 0x00FF00FF00FF00FF
	return int((word&even + word>>8&even) * 0x0001000100010001 >> 48)
}

// isWhole reports whether codes cover each register once. All else here relies on that.
func isWhole(codes []byte) bool {
	_, last := seek(codes, registerCount-1, mark{})
	return last.at >= 0 && last.at+codeBytes(codes[last.at]) == len(codes) && last.index+runAt(codes[last.at:]).length == registerCount
}

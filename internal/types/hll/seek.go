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

// seek returns the run with a register, and the run before it if there is one. It searches from
// a mark that is not past the register. found.at is -1 if the codes end too soon.
func seek(codes []byte, index int, from mark) (previous, found mark) {
	previous, found = walk(codes, index, skim(codes, index, from))
	if previous == found && found.at > 0 {
		if from == found {
			from = mark{}
		}
		_, previous = walk(codes, found.index-1, skim(codes, found.index-1, from))
	}
	return previous, found
}

// walk is seek that goes run by run, and returns the first run as its own previous one.
func walk(codes []byte, index int, found mark) (previous, _ mark) {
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

// secondBytes has all bits set in those of eight bytes that are the second of a code. Its index has
// a bit for each that looks like the first of two, and a ninth if the first of the eight is a second.
var secondBytes = func() (table [512]uint64) {
	for index := range table {
		for i, second := 0, index>>8; i < 8; i++ {
			table[index] |= uint64(second) * 0xFF << (8 * i)
			second = index >> i & 1 &^ second
		}
	}
	return table
}()

// skim passes over the blocks of codes that end before a register, a word at a time.
func skim(codes []byte, index int, from mark) mark {
	const blockBytes, evenBytes = 32, 0x00FF00FF00FF00FF
	// inside is 1 where a word ends within a code.
	for inside := uint64(0); ; {
		passed, wasInside := from, inside
		if inside == 1 {
			passed = mark{from.at + 1, from.index + int(codes[from.at])}
		}
		if from.at+blockBytes >= len(codes) {
			return passed
		}
		// A code stands for 1 and its low bits. Those of the first of two bytes count 256 times.
		var lows, highs, longRuns uint64
		block := (*[blockBytes]byte)(codes[from.at:])
		for at := 0; at < blockBytes; at += 8 {
			word := binary.LittleEndian.Uint64(block[at:])
			values := word >> 7 & lowBits
			longs := word >> 6 & lowBits &^ values
			seconds := secondBytes[(longs*0x0102040810204080>>56|inside<<8)%512]
			longs, values = longs&^seconds, values&^seconds
			low := word &^ (longs*0xFF + values*0xFC)
			lows += low&evenBytes + low>>8&evenBytes
			highs += word & (longs * 0x3F)
			longRuns, inside = longRuns+longs, longs>>56
		}
		secondCount := longRuns*lowBits>>56 + wasInside - inside
		next := mark{from.at + blockBytes, from.index + int(sumOfHalves(lows)+sumOfHalves(highs&evenBytes+highs>>8&evenBytes)<<8+blockBytes-secondCount)}
		if next.index+int(inside)*int(codes[next.at]) > index {
			return passed
		}
		from = next
	}
}

// sumOfHalves adds up the four numbers of 16 bits in a word.
func sumOfHalves(word uint64) uint64 { return word * 0x0001000100010001 >> 48 }

// isWhole reports whether codes cover each register once. All else here relies on that.
func isWhole(codes []byte) bool { return isWholeFrom(codes, mark{}) }

// isWholeFrom spares what a search has passed.
func isWholeFrom(codes []byte, from mark) bool {
	_, last := walk(codes, registerCount-1, skim(codes, registerCount-1, from))
	return last.at >= 0 && last.at+codeBytes(codes[last.at]) == len(codes) && last.index+runAt(codes[last.at:]).length == registerCount
}

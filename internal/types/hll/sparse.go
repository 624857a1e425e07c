package hll

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/types/str"
)

// A run is registers with one value. Its code stores each number less one:
//
//	00llllll            zeros
//	01llllll llllllll   more zeros
//	1vvvvvll            another value
type run struct {
	value  uint8
	length int
}

const (
	longZerosTag   = 0x40
	valueTag       = 0x80
	maxShortZeros  = 64
	maxSparseValue = 32
	maxValueLength = 4
)

func codeBytes(first byte) int {
	if first&(valueTag|longZerosTag) == longZerosTag {
		return 2
	}
	return 1
}

// runAt decodes the run that codes start with.
func runAt(codes []byte) run {
	switch first := codes[0]; {
	case first >= valueTag:
		return run{first>>2&31 + 1, int(first&3) + 1}
	case first >= longZerosTag:
		return run{0, int(first-longZerosTag)<<8 + int(codes[1]) + 1}
	default:
		return run{0, int(first) + 1}
	}
}

func (r run) append(codes []byte) []byte {
	switch stored := r.length - 1; {
	case r.length == 0:
		return codes
	case r.value > 0:
		return append(codes, valueTag|(r.value-1)<<2|byte(stored))
	case r.length > maxShortZeros:
		return append(codes, longZerosTag|byte(stored>>8), byte(stored))
	default:
		return append(codes, byte(stored))
	}
}

func (r *Registers) mergeSparse(codes []byte) {
	for index := 0; len(codes) > 0; codes = codes[codeBytes(codes[0]):] {
		next := runAt(codes)
		for i := 0; next.value > 0 && i < next.length; i++ {
			r[index+i] = max(r[index+i], next.value)
		}
		index += next.length
	}
}

// byteMeanings says what each byte adds to a histogram: as the first of a code, and from 256 on as a second.
var byteMeanings = func() (table [512]struct {
	length        uint16
	value, inside uint8
}) {
	for b := range 256 {
		first := runAt([]byte{byte(b), 0})
		table[b].length, table[b].value, table[b].inside = uint16(first.length), first.value, uint8(codeBytes(byte(b))-1)
		table[256+b].length = uint16(b)
	}
	return table
}()

// sparseHistogram also reports whether the codes are whole. No branch depends on them.
func sparseHistogram(codes []byte) (counts histogram, whole bool) {
	total, inside := 0, uint(0)
	for _, b := range codes {
		meaning := &byteMeanings[(inside<<8|uint(b))%512]
		counts[meaning.value&registerMask] += int32(meaning.length)
		total, inside = total+int(meaning.length), uint(byteMeanings[b].inside)&^inside
	}
	return counts, total == registerCount && inside == 0
}

// absorbSparse raises the registers one by one, as Redis does, so that it comes to the same
// bytes. It stops at one that does not fit, and reports whether all did.
func (s Sketch) absorbSparse(from *Registers, maxBytes int) bool {
	var reached mark
	for start := 0; start < registerCount; start += 8 {
		word := binary.LittleEndian.Uint64(from[start:])
		for index := start; word != 0; index, word = index+1, word>>8 {
			if byte(word) == 0 {
				continue
			}
			if _, fits := s.raiseSparse(index, byte(word), maxBytes, &reached); !fits {
				return false
			}
		}
	}
	return true
}

// raiseSparse changes nothing unless the result fits the sparse encoding. It searches from
// the mark that the last search reached, if that is before the register.
func (s Sketch) raiseSparse(index int, value uint8, maxBytes int, reached *mark) (changed, fits bool) {
	if value > maxSparseValue {
		return false, false
	}
	codes := s.body()
	if reached.index > index {
		*reached = mark{}
	}
	previous, found := seek(codes, index, *reached)
	*reached = previous
	at, index := found.at, index-found.index
	old := runAt(codes[at:])
	if old.value >= value {
		return false, true
	}
	split := make([]byte, 0, 5)
	for _, part := range [...]run{{old.value, index}, {value, 1}, {old.value, old.length - index - 1}} {
		split = part.append(split)
	}
	end := at + codeBytes(codes[at])
	if growth := len(split) - (end - at); growth > 0 && headerBytes+len(codes)+growth > min(maxBytes, str.PieceBytes) {
		return false, false
	}
	s.splice(at, end, split)
	s.joinRuns(previous.at)
	return true, true
}

func (s Sketch) splice(start, end int, codes []byte) {
	old := len(s.body())
	size := old + len(codes) - (end - start)
	body := s.value.Resize(headerBytes + max(old, size))[headerBytes:]
	copy(body[start+len(codes):], body[end:old])
	copy(body[start:], codes)
	s.value.Resize(headerBytes + size)
}

// joinRuns joins equal neighbours from an offset on. It looks as far as Redis
// does, so that the same elements give the same bytes.
func (s Sketch) joinRuns(at int) {
	const steps = 5
	for range steps {
		codes := s.body()[at:]
		if len(codes) < 2 {
			return
		}
		if codes[0] >= valueTag && codes[1] >= valueTag {
			if a, b := runAt(codes), runAt(codes[1:]); a.value == b.value && a.length+b.length <= maxValueLength {
				s.splice(at, at+2, run{a.value, a.length + b.length}.append(make([]byte, 0, 1)))
				continue
			}
		}
		at += codeBytes(codes[0])
	}
}

// Runs describes the runs of a sparse sketch as PFDEBUG DECODE does.
func (s Sketch) Runs() (string, error) {
	if !isWhole(s.body()) {
		return "", errCorrupt
	}
	var words []string
	for codes := s.body(); len(codes) > 0; codes = codes[codeBytes(codes[0]):] {
		switch r := runAt(codes); {
		case r.value > 0:
			words = append(words, fmt.Sprintf("v:%d,%d", r.value, r.length))
		case codeBytes(codes[0]) == 2:
			words = append(words, fmt.Sprint("Z:", r.length))
		default:
			words = append(words, fmt.Sprint("z:", r.length))
		}
	}
	return strings.Join(words, " "), nil
}

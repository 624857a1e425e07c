// Package hll is the HyperLogLog, a string in Redis's format:
//
//	"HYLL" | encoding | three unused bytes | cached count (8) | registers
//
// The registers are dense, at six bits each, or sparse, as runs of equal ones.
package hll

import (
	"encoding/binary"
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/base/murmur"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/vector"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

const (
	magic       = "HYLL"
	encodingAt  = 4
	countAt     = 8
	headerBytes = 16
	// staleBit, in the header's last byte, says that the cached count is out of date.
	staleBit = 0x80

	dense, sparse = 0, 1

	indexBits     = 14
	registerCount = 1 << indexBits
	// rankBits is what is left of a hash to take a register's value from.
	rankBits = 64 - indexBits
	hashSeed = 0xadc83b19
)

// The errors for a string that is not a sketch, and for one that is damaged.
const (
	errNotSketch = resp.Error("WRONGTYPE Key is not a valid HyperLogLog string value.")
	errCorrupt   = resp.Error("INVALIDOBJ Corrupted HLL object detected")
)

// A Sketch is a handle on a string whose header is valid.
type Sketch struct{ value *keyspace.Value }

// Create makes an empty string an empty sketch.
func Create(v *keyspace.Value) Sketch {
	header := [headerBytes + 2]byte{encodingAt: sparse}
	copy(header[:], magic)
	str.Set(v, run{length: registerCount}.append(header[:headerBytes]))
	return Sketch{v}
}

// Open returns the sketch in a string.
func Open(v *keyspace.Value) (Sketch, error) {
	var header [headerBytes]byte
	str.ReadAt(v, header[:], 0)
	switch encoding := header[encodingAt]; {
	case str.Len(v) < headerBytes, string(header[:len(magic)]) != magic, encoding > sparse,
		encoding == dense && str.Len(v) != headerBytes+denseBytes:
		return Sketch{}, errNotSketch
	case str.Len(v) > str.PieceBytes:
		return Sketch{}, errCorrupt
	}
	return Sketch{v}, nil
}

// IsSparse reports whether the registers are stored as runs.
func (s Sketch) IsSparse() bool { return s.value.Payload()[encodingAt] == sparse }

func (s Sketch) body() []byte { return s.value.Payload()[headerBytes:] }

// place returns the register that an element falls in, and the value that it offers.
func place(element []byte) (index int, value uint8) {
	hash := murmur.Sum(element, hashSeed)
	return int(hash % registerCount), uint8(bits.TrailingZeros64(hash>>indexBits|1<<rankBits) + 1)
}

// Add counts elements, and reports whether a register changed. The sketch turns
// dense rather than grow past maxSparseBytes. After an error it is as it was.
func (s Sketch) Add(elements [][]byte, maxSparseBytes int) (changed bool, err error) {
	var reached mark
	if s.IsSparse() {
		// The search for the first element is also the first part of the check.
		if len(elements) > 0 {
			index, _ := place(elements[0])
			reached = skim(s.body(), index, reached)
		}
		if !isWholeFrom(s.body(), reached) {
			return false, errCorrupt
		}
	}
	s.value.Edit()
	for _, element := range elements {
		index, value := place(element)
		changed = s.raise(index, value, maxSparseBytes, &reached) || changed
	}
	if changed {
		s.ForgetCount()
	}
	return changed, nil
}

// Absorb is Add for all that some registers have counted. It may raise those to the sketch's own.
func (s Sketch) Absorb(from *Registers, maxSparseBytes int) {
	s.ForgetCount()
	if s.IsSparse() && s.absorbSparse(from, maxSparseBytes) {
		return
	}
	if s.IsSparse() {
		s.expand()
	}
	vector.RaiseToPacked(from[:], s.body())
	vector.Pack(from[:], s.body())
}

func (s Sketch) raise(index int, value uint8, maxSparseBytes int, reached *mark) (changed bool) {
	if s.IsSparse() {
		if changed, fits := s.raiseSparse(index, value, maxSparseBytes, reached); fits {
			return changed
		}
		s.expand()
	}
	return denseRegisters(s.body()).raise(index, value)
}

// MakeDense gives the sketch the dense encoding, and reports whether it was sparse.
func (s Sketch) MakeDense() (changed bool, err error) {
	if !s.IsSparse() {
		return false, nil
	}
	if !isWhole(s.body()) {
		return false, errCorrupt
	}
	s.expand()
	return true, nil
}

func (s Sketch) expand() {
	var registers Registers
	registers.mergeSparse(s.body())
	text := s.value.Resize(headerBytes + denseBytes)
	text[encodingAt] = dense
	vector.Pack(registers[:], s.body())
}

// CachedCount returns the count in the header, and whether it is up to date.
func (s Sketch) CachedCount() (count int64, fresh bool) {
	count = int64(binary.LittleEndian.Uint64(s.value.Payload()[countAt:]))
	return count, count >= 0
}

// CacheCount puts a count in the header.
func (s Sketch) CacheCount(count int64) {
	s.value.Edit()
	binary.LittleEndian.PutUint64(s.value.Payload()[countAt:], uint64(count))
}

// ForgetCount marks the count in the header as out of date.
func (s Sketch) ForgetCount() {
	s.value.Edit()
	s.value.Payload()[headerBytes-1] |= staleBit
}

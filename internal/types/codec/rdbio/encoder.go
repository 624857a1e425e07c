package rdbio

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
)

const (
	flushBytes = 256 << 10
	// paceBytes of strings take some tens of microseconds.
	paceBytes = 32 << 10
)

// An Encoder writes the parts that values are made of. It keeps the first error,
// so that codecs need not check. The zero Encoder keeps its output, for Bytes.
type Encoder struct {
	// sink is nil if everything is to stay in pending.
	sink    io.Writer
	pending []byte
	sum     uint64
	Err     error
	// pace may be nil. unpaced counts the bytes taken in since it was called.
	pace    func() error
	unpaced int
	// lzf is nil if strings stay as they are.
	lzf *compressor
	// shortened is room for the compressed form of a long string.
	shortened []byte
	// Listpack is for a codec that writes those, so that one value after another uses its memory.
	Listpack ListpackWriter
}

// NewEncoder returns an Encoder that makes large writes to sink. It calls pace, unless
// that is nil, after each bit of work, and keeps its error.
func NewEncoder(sink io.Writer, pace func() error) *Encoder { return &Encoder{sink: sink, pace: pace} }

// Compress turns LZF on for the strings that it shortens.
func (e *Encoder) Compress() { e.lzf = new(compressor) }

// Bytes returns the output of an Encoder without a sink.
func (e *Encoder) Bytes() []byte { return e.pending }

// Finish writes the checksum of all output, flushes, and returns the first error.
func (e *Encoder) Finish() error {
	e.Uint64(Checksum(e.sum, e.pending))
	e.flush()
	return e.Err
}

// Byte writes one byte.
func (e *Encoder) Byte(b byte) { e.pending = append(e.pending, b) }

// Uint64 writes eight bytes, the lowest first.
func (e *Encoder) Uint64(n uint64) { e.pending = binary.LittleEndian.AppendUint64(e.pending, n) }

// Length writes a number in as few bytes as RDB allows.
func (e *Encoder) Length(n uint64) {
	switch {
	case n < 1<<6:
		e.Byte(length6 | byte(n))
	case n < 1<<14:
		e.pending = append(e.pending, length14|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		e.pending = binary.BigEndian.AppendUint32(append(e.pending, length32), uint32(n))
	default:
		e.pending = binary.BigEndian.AppendUint64(append(e.pending, length64), n)
	}
}

// Count is Length for an int.
func (e *Encoder) Count(n int) { e.Length(uint64(n)) }

// String writes a text after its length, or compressed.
func (e *Encoder) String(text []byte) {
	e.spend(len(text) + 16)
	if len(text) < minCompressedBytes {
		e.pending = append(append(e.pending, length6|byte(len(text))), text...)
		return
	}
	if e.lzf != nil {
		if len(text) > shortenedBytes {
			e.LongString(len(text), slices.Chunk(text, shortenedBytes))
			return
		}
		if short := e.lzf.compress(text); short != nil {
			e.beginCompressed(len(short), len(text))
			e.Raw(short)
			return
		}
	}
	e.Count(len(text))
	e.Raw(text)
}

func (e *Encoder) beginCompressed(compressedSize, size int) {
	e.Byte(stringLZF)
	e.Count(compressedSize)
	e.Count(size)
}

func (e *Encoder) spend(bytes int) {
	if e.unpaced += bytes; e.unpaced >= paceBytes {
		e.rest()
	}
}

// rest follows each paceBytes of strings. Short ones do not look for a full buffer themselves.
func (e *Encoder) rest() {
	if e.unpaced = 0; e.sink != nil && len(e.pending) >= flushBytes-paceBytes {
		e.flush()
	}
	if e.pace != nil && e.Err == nil {
		e.Err = e.pace()
	}
}

// Raw writes bytes as they are.
func (e *Encoder) Raw(data []byte) {
	for e.sink != nil && len(e.pending)+len(data) > flushBytes {
		room := max(flushBytes-len(e.pending), 0)
		e.pending, data = append(e.pending, data[:room]...), data[room:]
		e.flush()
	}
	e.pending = append(e.pending, data...)
}

func (e *Encoder) flush() {
	if e.Err == nil {
		e.sum = Checksum(e.sum, e.pending)
		_, e.Err = e.sink.Write(e.pending)
	}
	e.pending = e.pending[:0]
}

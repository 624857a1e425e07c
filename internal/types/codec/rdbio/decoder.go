package rdbio

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// maxStringBytes is the longest string that a chunk can hold.
const maxStringBytes = math.MaxUint32

// maxExpansion is the most that LZF makes of a byte: three can stand for 264.
const maxExpansion = 88

// A Decoder reads the parts that values are made of. After the first error it
// returns zeros, so a codec need only check Err once in each loop.
type Decoder struct {
	// source is nil if window is all the input.
	source *bufio.Reader
	// window is what source has buffered. Its first used bytes have been read.
	window []byte
	used   int
	// before counts the bytes ahead of the window, and sum is their checksum.
	before int64
	sum    uint64
	Err    error

	// Version is that of the file or payload, and ModuleVersion that of the module's value being read.
	Version, ModuleVersion int
	// Encoding says when a value outgrows its packed form.
	Encoding *config.Encoding
	// Now is the time at which deadlines are judged, or zero to keep everything.
	Now int64
	// MayExpand, unless nil, is asked before a compressed string is expanded.
	MayExpand func(bytes int) bool

	// First and Second are a Reader's buffers. All four are reused from one value to the next.
	First, Second      []byte
	packed, compressed []byte
}

// NewDecoder returns a Decoder that takes from source only what it is asked for.
func NewDecoder(source *bufio.Reader) Decoder { return Decoder{source: source} }

// Fail records a fault of the input, unless there is one already.
func (d *Decoder) Fail(format string, args ...any) {
	if d.Err == nil {
		d.Err = fmt.Errorf(format, args...)
	}
}

// Offset returns how many bytes have been read.
func (d *Decoder) Offset() int64 { return d.before + int64(d.used) }

// Settle takes what has been read out of the source, and returns the checksum of it all.
func (d *Decoder) Settle() uint64 {
	d.sum = Checksum(d.sum, d.window[:d.used])
	_, _ = d.source.Discard(d.used) // buffered bytes cannot fail
	d.before, d.window, d.used = d.Offset(), nil, 0
	return d.sum
}

// Some returns from one to most bytes, which are valid until the next read.
func (d *Decoder) Some(most int) []byte {
	if d.Err != nil || d.used == len(d.window) && !d.refill() {
		return nil
	}
	data := d.window[d.used:min(len(d.window), d.used+most)]
	d.used += len(data)
	return data
}

func (d *Decoder) refill() bool {
	err := io.EOF
	if d.source != nil {
		d.Settle()
		if _, err = d.source.Peek(1); err == nil {
			d.window, _ = d.source.Peek(d.source.Buffered())
			return true
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	d.Err = err
	return false
}

// Raw appends the next size bytes to dst.
func (d *Decoder) Raw(dst []byte, size int) []byte {
	for size > 0 && d.Err == nil {
		data := d.Some(size)
		dst, size = append(dst, data...), size-len(data)
	}
	return dst
}

// Byte reads one byte.
func (d *Decoder) Byte() byte {
	if d.used < len(d.window) && d.Err == nil {
		d.used++
		return d.window[d.used-1]
	}
	if data := d.Some(1); data != nil {
		return data[0]
	}
	return 0
}

// Take reads the next byte if it is b. A DUMP payload may have none.
func (d *Decoder) Take(b byte) bool {
	if d.Err != nil || d.used == len(d.window) && (d.source == nil || !d.refill()) || d.window[d.used] != b {
		return false
	}
	d.used++
	return true
}

// fixed reads up to eight bytes, and pads them with zeros.
func (d *Decoder) fixed(size int) (data [8]byte) {
	d.Raw(data[:0], size)
	return data
}

// Uint reads a little-endian number of size bytes.
func (d *Decoder) Uint(size int) uint64 {
	if rest := d.window[d.used:]; len(rest) >= 8 && d.Err == nil {
		d.used += size
		return binary.LittleEndian.Uint64(rest) & (math.MaxUint64 >> uint(64-8*size))
	}
	data := d.fixed(size)
	return binary.LittleEndian.Uint64(data[:])
}

// SkipLengths passes over so many lengths.
func (d *Decoder) SkipLengths(count int) {
	for range count {
		d.Length()
	}
}

// Length reads what Encoder.Length writes.
func (d *Decoder) Length() uint64 { return d.lengthAfter(d.Byte()) }

func (d *Decoder) lengthAfter(first byte) uint64 {
	switch {
	case first&lengthTagMask == length6:
		return uint64(first)
	case first&lengthTagMask == length14:
		return uint64(first&^lengthTagMask)<<8 | uint64(d.Byte())
	case first == length32:
		data := d.fixed(4)
		return uint64(binary.BigEndian.Uint32(data[:]))
	case first == length64:
		data := d.fixed(8)
		return binary.BigEndian.Uint64(data[:])
	}
	d.Fail("%#x does not start a length", first)
	return 0
}

func (d *Decoder) stringSize(length uint64) int {
	if length > maxStringBytes {
		d.Fail("a string of %d bytes is too long", length)
		return 0
	}
	return int(length)
}

// String reads a string into a buffer, and returns it.
func (d *Decoder) String(buffer *[]byte) []byte {
	if rest := d.window[d.used:]; len(rest) > 0 && rest[0] < length14 && int(rest[0]) < len(rest) && d.Err == nil {
		end := 1 + int(rest[0])
		*buffer, d.used = append((*buffer)[:0], rest[1:end]...), d.used+end
		return *buffer
	}
	return d.stringAfter(d.Byte(), buffer)
}

func (d *Decoder) stringAfter(first byte, buffer *[]byte) []byte {
	text := (*buffer)[:0]
	switch first {
	case stringInt8, stringInt16, stringInt32:
		text = d.appendInt(text, 1<<(first-stringInt8))
	case stringLZF:
		compressedSize, size := d.beginCompressed()
		d.compressed = d.Raw(d.compressed[:0], compressedSize)
		var ok bool
		if text, ok = decompress(text, d.compressed, size); !ok {
			d.Fail(damagedString)
		}
	default:
		text = d.Raw(text, d.stringSize(d.lengthAfter(first)))
	}
	*buffer = text
	return text
}

const damagedString = "a compressed string is damaged"

func (d *Decoder) beginCompressed() (compressedSize, size int) {
	compressedSize, size = d.stringSize(d.Length()), d.stringSize(d.Length())
	if d.Err == nil && d.MayExpand != nil && !d.MayExpand(min(size, maxExpansion*compressedSize)) {
		d.Fail("there is no room for a string of %d bytes", size)
	}
	return compressedSize, size
}

// Signed extends the sign of a number of so many bits.
func Signed(n uint64, bits int) int64 { return int64(n<<(64-bits)) >> (64 - bits) }

package rdbio

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const listpackHeaderBytes = 4 + 2

// A ListpackWriter builds what a ListpackReader reads.
type ListpackWriter struct {
	packed []byte
	count  int
}

// Len returns the number of elements so far.
func (w *ListpackWriter) Len() int { return w.count }

// Begin starts a listpack, in the memory of the one before.
func (w *ListpackWriter) Begin() {
	w.packed, w.count = append(w.packed[:0], make([]byte, listpackHeaderBytes)...), 0
}

// Int adds a number.
func (w *ListpackWriter) Int(n int64) {
	if 0 <= n && n < 0x80 {
		w.packed, w.count = append(w.packed, byte(n), 1), w.count+1
		return
	}
	start := len(w.packed)
	switch {
	case n == int64(int16(n)):
		w.packed = binary.LittleEndian.AppendUint16(append(w.packed, 0xF1), uint16(n))
	case n == int64(int32(n)):
		w.packed = binary.LittleEndian.AppendUint32(append(w.packed, 0xF3), uint32(n))
	default:
		w.packed = binary.LittleEndian.AppendUint64(append(w.packed, 0xF4), uint64(n))
	}
	w.endEntry(start)
}

// Text adds a text.
func (w *ListpackWriter) Text(text []byte) {
	start := len(w.packed)
	switch size := len(text); {
	case size < 1<<6:
		w.packed, w.count = append(append(append(w.packed, 0x80|byte(size)), text...), byte(1+size)), w.count+1
		return
	case size < 1<<12:
		w.packed = append(w.packed, 0xE0|byte(size>>8), byte(size))
	default:
		w.packed = binary.LittleEndian.AppendUint32(append(w.packed, 0xF0), uint32(size))
	}
	w.packed = append(w.packed, text...)
	w.endEntry(start)
}

// endEntry appends an entry's size, to be read backward until a byte lacks its top bit.
func (w *ListpackWriter) endEntry(start int) {
	size, more := len(w.packed)-start, byte(0)
	for i := backLengthBytes(size) - 1; i >= 0; i-- {
		w.packed, more = append(w.packed, byte(size>>(7*i))&0x7F|more), 0x80
	}
	w.count++
}

// End returns the listpack.
func (w *ListpackWriter) End() []byte {
	w.packed = append(w.packed, packedEnd)
	binary.LittleEndian.PutUint32(w.packed, uint32(len(w.packed)))
	binary.LittleEndian.PutUint16(w.packed[4:], uint16(min(w.count, math.MaxUint16)))
	return w.packed
}

// A ListpackReader reads a listpack: its size in 4 bytes, a count in 2, and entries that
// each end in their own size.
type ListpackReader struct {
	decoder *Decoder
	packed  []byte
	at      int
}

// OpenListpack reads a string that holds one. It lasts until the decoder opens another container.
func OpenListpack(d *Decoder) ListpackReader {
	r := ListpackReader{d, d.String(&d.packed), listpackHeaderBytes}
	if len(r.packed) < listpackHeaderBytes || uint64(binary.LittleEndian.Uint32(r.packed)) != uint64(len(r.packed)) {
		r.fail()
	}
	return r
}

func (r *ListpackReader) fail() {
	r.decoder.Fail("a listpack is damaged at its byte %d", min(r.at, len(r.packed)))
}

// Next returns an element: its text in place, or nil and its number. It reports false at the end, and after an error.
func (r *ListpackReader) Next() (text []byte, n int64, ok bool) {
	if r.decoder.Err != nil {
		return nil, 0, false
	}
	// An entry has a head of so many bytes, and a text of length bytes unless it is a number.
	rest := r.packed[r.at:]
	var start [9]byte
	if len(rest) >= len(start) {
		start = [9]byte(rest)
	} else {
		copy(start[:], rest)
	}
	head, length := 1, -1
	switch first := start[0]; {
	case first < 0x80:
		n = int64(first)
	case first < 0xC0:
		length = int(first & 0x3F)
	case first < 0xE0:
		head, n = 2, Signed(uint64(first)<<8|uint64(start[1]), 13)
	case first < 0xF0:
		head, length = 2, int(first&0x0F)<<8|int(start[1])
	case first == 0xF0:
		head, length = 5, int(binary.LittleEndian.Uint32(start[1:]))
	case first <= 0xF4:
		head += int([...]uint8{2, 3, 4, 8}[first-0xF1])
		n = Signed(binary.LittleEndian.Uint64(start[1:]), 8*(head-1))
	default:
		if first != packedEnd || len(rest) != 1 {
			r.fail()
		}
		return nil, 0, false
	}
	size := head + max(length, 0)
	end := size + 1
	if size > 127 {
		end = size + backLengthBytes(size)
		// Older servers put a zero before a size of 2^14-1, 2^21-1 or 2^28-1.
		if backLengthBytes(size+1) > backLengthBytes(size) && size < len(rest) && rest[size] == 0 {
			end++
		}
	}
	if end > len(rest) {
		r.fail()
		return nil, 0, false
	}
	if r.at += end; length >= 0 {
		text = rest[head:size:size]
	}
	return text, n, true
}

// backLengthBytes returns the room for a listpack entry's size, at seven bits a byte.
func backLengthBytes(size int) int { return (bits.Len(uint(size)) + 6) / 7 }

// Package str reads and writes string values.
//
// A short string is its value's payload. A long one is cut into pieces of equal
// size, each a chunk, so that changing or appending to it costs no more than the
// change. Its payload is then its length.
package str

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// PieceBytes is the size of a piece, and the longest string that is not cut up.
// Piece number n is chunk n+1. A chunk shorter than its piece ends in zeros that
// are not stored, so a sparse bitmap is small.
const PieceBytes = 32 << 10

var zeros [PieceBytes]byte

// Len returns the string's length.
func Len(v *keyspace.Value) int {
	if v.Chunks() == nil {
		return len(v.Payload())
	}
	return int(binary.LittleEndian.Uint64(v.Payload()))
}

// Short returns the string in place, unless it is longer than PieceBytes.
func Short(v *keyspace.Value) (text []byte, ok bool) {
	if v.Chunks() != nil {
		return nil, false
	}
	return v.Payload(), true
}

// Bytes returns the whole string for reading: in place if it is short, else a copy.
func Bytes(v *keyspace.Value) []byte {
	if text, ok := Short(v); ok {
		return text
	}
	text := make([]byte, Len(v))
	ReadAt(v, text, 0)
	return text
}

// Runs yields, in place and for reading, the bytes from start up to end, which
// lie within the string.
func Runs(v *keyspace.Value, start, end int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := start; at < end; {
			run := RunAt(v, at)
			run = run[:min(len(run), end-at)]
			if !yield(run) {
				return
			}
			at += len(run)
		}
	}
}

// RunAt returns, for reading, at least one byte from an offset within the string.
func RunAt(v *keyspace.Value, offset int) []byte {
	store := v.Chunks()
	if store == nil {
		return v.Payload()[offset:]
	}
	stored, within := store.Read(chunkAt(offset)), offset%PieceBytes
	if within < len(stored) {
		return stored[within:]
	}
	return zeros[:min(PieceBytes-within, Len(v)-offset)]
}

// ReadAt fills into from an offset on. Bytes past the string's end read as zero.
func ReadAt(v *keyspace.Value, into []byte, offset int) {
	for length := Len(v); len(into) > 0 && offset < length; {
		copied := copy(into, RunAt(v, offset))
		into, offset = into[copied:], offset+copied
	}
	clear(into)
}

// Set makes v the string text, which must not lie in v. It keeps the deadline.
func Set(v *keyspace.Value, text []byte) {
	if len(text) <= PieceBytes {
		copy(v.Reset(keyspace.String, len(text)), text)
		return
	}
	if v.Kind() != keyspace.String || Len(v) > len(text) {
		v.Reset(keyspace.String, 0)
	}
	WriteAt(v, text, 0)
}

// WriteAt overwrites from an offset on, and extends the string with zeros as needed.
func WriteAt(v *keyspace.Value, text []byte, offset int) {
	Grow(v, offset+len(text))
	store := v.Chunks()
	if store == nil {
		copy(v.Payload()[offset:], text)
		return
	}
	for len(text) > 0 {
		id, within := chunkAt(offset), offset%PieceBytes
		stored := len(store.Read(id))
		piece := store.Resize(id, max(stored, min(within+len(text), PieceBytes)))
		clear(piece[min(stored, within):within])
		copied := copy(piece[within:], text)
		text, offset = text[copied:], offset+copied
	}
}

// Fill makes an empty string so long, and has write set every byte of each piece in turn.
// A piece of zeros is not stored, so that a sparse bitmap stays small.
func Fill(v *keyspace.Value, length int, write func(piece []byte, offset int)) {
	if length <= PieceBytes {
		write(v.Resize(length), 0)
		return
	}
	store := v.AddChunks()
	for offset := 0; offset < length; offset += PieceBytes {
		id, piece := store.New(min(PieceBytes, length-offset))
		if write(piece, offset); bytes.Equal(piece, zeros[:len(piece)]) {
			store.Free(id)
			store.New(0)
		}
	}
	binary.LittleEndian.PutUint64(v.Resize(8), uint64(length))
}

// Grow extends the string with zeros to at least length bytes, and prepares it
// for changes.
func Grow(v *keyspace.Value, length int) {
	v.Edit()
	old := Len(v)
	if length <= old {
		return
	}
	if length <= PieceBytes {
		clear(v.Resize(length)[old:])
		return
	}
	store := v.Chunks()
	if store == nil {
		store = v.AddChunks()
		_, first := store.New(old)
		copy(first, v.Payload())
	}
	for store.Len()*PieceBytes < length {
		store.New(0)
	}
	binary.LittleEndian.PutUint64(v.Resize(8), uint64(length))
}

func chunkAt(offset int) chunk.ID { return chunk.ID(offset/PieceBytes + 1) }

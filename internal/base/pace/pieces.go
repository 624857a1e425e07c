package pace

import (
	"iter"
	"runtime"
)

// pieceBytes takes a few milliseconds to copy, even into memory that has never been touched.
const pieceBytes = 1 << 20

// Pieces yields data in parts, and lets other goroutines run between them. Go cannot interrupt
// one copy or checksum, so a collection that begins during a huge one stops the whole process.
func Pieces(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(data) > pieceBytes {
			if !yield(data[:pieceBytes]) {
				return
			}
			data = data[pieceBytes:]
			runtime.Gosched()
		}
		yield(data)
	}
}

// Append is append for data that may be huge.
func Append(buffer, data []byte) []byte {
	if len(data) <= pieceBytes {
		return append(buffer, data...)
	}
	return appendPieces(buffer, data)
}

func appendPieces(buffer, data []byte) []byte {
	buffer = Grow(buffer, len(data))
	// Pieces would move the small arguments of Append's callers to the heap.
	for ; len(data) > pieceBytes; data = data[pieceBytes:] {
		buffer = append(buffer, data[:pieceBytes]...)
		runtime.Gosched()
	}
	return append(buffer, data...)
}

// Grow makes room for so many more bytes. slices.Grow would clear them all in one go.
func Grow(buffer []byte, bytes int) []byte {
	if len(buffer)+bytes <= cap(buffer) {
		return buffer
	}
	return Append(make([]byte, 0, max(len(buffer)+bytes, 2*len(buffer))), buffer)
}

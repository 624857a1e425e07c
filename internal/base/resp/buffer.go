package resp

import (
	"errors"
	"os"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
)

const (
	// maxKeptBytes is the largest buffer that an idle connection keeps.
	maxKeptBytes = 64 << 10
	// maxPooledBytes keeps a client with modest needs from being lent, and charged for, a huge buffer.
	maxPooledBytes = 4 << 20
	// MinVacatedBytes is the size from which a spent buffer is not left for the garbage collector to find.
	MinVacatedBytes = 32 << 20
)

// A Lender is asked before a buffer grows past what an idle connection keeps.
type Lender interface {
	// Lend reports whether a buffer that must hold needed bytes may have a capacity.
	Lend(needed, capacity int) bool
}

// ErrNotLent says that a Reader's Lender has refused it more room.
var ErrNotLent = errors.New("there is no room for more input")

// largeBuffers lends memory for large commands and replies, so that a stream of
// them does not allocate, and the garbage collector takes it back afterwards.
var largeBuffers sync.Pool

// NextCapacity returns what a full buffer of input should grow to, if the argument that is
// arriving will end at an offset in it. Once a 64th of a huge one is there, its length
// is believed, since doubling would touch and copy up to three times as much memory.
func NextCapacity(capacity, end int) int {
	if end > maxPooledBytes && end > 2*capacity && end/64 <= capacity {
		return end + maxKeptBytes
	}
	return 2 * capacity
}

// grown returns a copy of buffer with at least the given capacity.
func grown(buffer []byte, capacity int) []byte {
	if capacity > maxKeptBytes {
		if lent := borrow(capacity); lent != nil {
			return append(lent, buffer...)
		}
	}
	return pace.Append(make([]byte, 0, capacity), buffer)
}

// borrow returns an empty large buffer, or nil if none of this capacity is at hand.
func borrow(capacity int) []byte {
	if lent, ok := largeBuffers.Get().(*[]byte); ok && cap(*lent) >= capacity {
		return (*lent)[:0]
	}
	return nil
}

// Recycle empties a buffer for its next use. A large one is given away instead.
func Recycle(buffer []byte) []byte {
	if cap(buffer) <= maxKeptBytes {
		return buffer[:0]
	}
	if cap(buffer) <= maxPooledBytes {
		largeBuffers.Put(new(buffer))
	} else if cap(buffer) >= MinVacatedBytes {
		Vacate(buffer[:cap(buffer)])
	}
	return nil
}

// Vacate gives the whole pages among some bytes back to the system, and so loses their contents.
func Vacate(spent []byte) {
	page := os.Getpagesize()
	if skipped := int(-reflect.ValueOf(spent).Pointer()) & (page - 1); len(spent) >= skipped+page {
		spent = spent[skipped:]
		_ = unix.Madvise(spent[:len(spent)&^(page-1)], unix.MADV_DONTNEED) // Otherwise the collector frees them.
	}
}

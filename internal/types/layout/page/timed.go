package page

import "github.com/holdfast-kv/holdfast/internal/store/chunk"

// The second cell of a pair may have a deadline. Its mark is then timed, and its body is
//
//	size of the rest (1) | deadline (6) | the cell's own mark | its own body
const (
	deadlineBytes = 6
	ownMarkAt     = 1 + deadlineBytes
	// TimedBytes is what a deadline adds to a cell.
	TimedBytes = ownMarkAt + 1
	// MaxTimedInline is MaxInline for a cell with a deadline.
	MaxTimedInline = 255 - TimedBytes
)

// DeadlineAt returns the deadline of the cell whose body starts at an offset, or zero.
func DeadlineAt(mark byte, records []byte, at int) int64 {
	if mark != timed {
		return 0
	}
	return SignedAt(records, at+1, deadlineBytes) & (1<<(8*deadlineBytes) - 1)
}

// Own returns the mark and the offset of the body that a cell has apart from its deadline.
func Own(mark byte, records []byte, at int) (ownMark byte, body int) {
	if mark != timed {
		return mark, at
	}
	return records[at+ownMarkAt], at + TimedBytes
}

// TimedMark is Mark for a cell that gets a deadline.
func (c Cell) TimedMark() byte {
	if len(c.text) > MaxTimedInline {
		return spilled
	}
	return c.Mark()
}

// PutDeadline writes the TimedBytes that come before a cell's own body, and returns the mark of the whole.
func PutDeadline(dst []byte, deadline int64, ownMark byte, ownBytes int) byte {
	dst[0], dst[ownMarkAt] = byte(ownMarkAt+ownBytes), ownMark
	PutSigned(dst[1:ownMarkAt], deadline)
	return timed
}

// FreeSecond is Free for only the second cell of a pair.
func FreeSecond(store *chunk.Store, records []byte, at int) {
	mark, body := Second(records, at)
	if mark, body = Own(mark, records, body); mark == spilled {
		store.Free(spilledID(records[body:]))
	}
}

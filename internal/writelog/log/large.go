package log

import "slices"

// minLargeBytes is the size from which an entry counts as large. A limit on a reader is
// meant for one that does not keep up, and none can keep up with a large entry as it lands.
const minLargeBytes = 8 << 20

// A span is where a large entry lies.
type span struct{ start, end Offset }

// prepare copies a large entry into blocks of its own. Fresh memory for that can take a second,
// and heartbeats and probes need the lock meanwhile. It returns nil for a log without
// readers, which keeps only the entry's end, and reuses its blocks for that.
func (l *Log) prepare(entry []byte) (first *block) {
	l.mu.Lock()
	unread := len(l.readers) == 0
	l.mu.Unlock()
	if unread {
		return nil
	}
	next := &first
	for piece := range slices.Chunk(entry, blockBytes) {
		*next = &block{data: append(make([]byte, 0, blockBytes), piece...)}
		next = &(*next).next
	}
	return first
}

// link appends the blocks from prepare.
func (l *Log) link(first *block) {
	l.trim()
	for l.tail.next = first; l.tail.next != nil; l.tail = l.tail.next {
		l.tail.next.start = l.tail.end()
	}
}

// SetBurst changes how far large entries may put a reader behind, beyond the largest of them.
func (l *Log) SetBurst(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.burstBytes = bytes
}

// isTooFarBehind applies a reader's limit to the log up to end.
func (l *Log) isTooFarBehind(r *Reader, end Offset) bool {
	limit, behind := max(r.limitBytes, l.backlogBytes), int64(end-r.next)
	if r.limitBytes == 0 || behind <= limit {
		return false
	}
	var all, largest int64
	for _, entry := range l.large {
		unread := max(int64(entry.end-max(entry.start, r.next)), 0)
		all, largest = all+unread, max(largest, unread)
	}
	return behind-all > limit || behind-largest > max(limit, l.burstBytes)
}

package log

// minLargeBytes is the size from which an entry counts as large. A limit on a reader is
// meant for one that does not keep up, and none can keep up with a large entry as it lands.
const minLargeBytes = 8 << 20

// A span is where a large entry lies.
type span struct{ start, end Offset }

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

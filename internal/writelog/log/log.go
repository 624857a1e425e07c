// Package log owns the write log: the effects of a node's writes, in RESP, in the
// order in which they happened. It keeps in memory a backlog of the newest bytes
// and whatever its readers have yet to read. It does no I/O.
package log

import (
	"strconv"
	"sync"
	"sync/atomic"
)

// An Offset is a place in the log: the number of bytes before it.
type Offset int64

// AnyDB stands for the database of an entry that is the same in all of them, such
// as PUBLISH. As the log's current database it means that none is selected.
const AnyDB = -1

const (
	blockBytes = 64 << 10
	// maxSpareBlocks bounds the memory that is kept for reuse after a burst.
	maxSpareBlocks = 64
)

// A block holds the log from start on. Only the last block takes more, and its data
// is up to date only while the window is shut.
type block struct {
	start Offset
	data  []byte
	next  *block
	// loans counts the readers that may be looking at data without the lock.
	loans int
}

func (b *block) end() Offset { return b.start + Offset(len(b.data)) }

// A Log is safe for concurrent use. It starts disabled, at offset 0.
type Log struct {
	enabled atomic.Bool
	// sleepers counts the readers that wait for Wake.
	sleepers atomic.Int32
	_        [56]byte // every command reads the fields above; keep writes off their cache line

	window window
	_      [72]byte // Readers take mu; keep them off the writers' cache line.

	// mu guards the fields below and those of every Reader. It is taken under the
	// stripe locks, and no lock is taken under it.
	mu           sync.Mutex
	db           int
	backlogBytes int64
	head, tail   *block // nil while the log is disabled
	spare        []*block
	readers      []*Reader
	// large lists the large entries that are still in memory, oldest first.
	large      []span
	burstBytes int64
}

// New returns a log that, once enabled, keeps at least its last backlogBytes.
func New(backlogBytes int64) *Log {
	l := &Log{db: AnyDB, backlogBytes: backlogBytes}
	l.window.moveTo(0)
	return l
}

// Enabled reports whether writes must be appended. Writers call it under their
// stripe locks.
func (l *Log) Enabled() bool { return l.enabled.Load() }

// End returns the offset after the last byte appended.
func (l *Log) End() Offset { return l.window.end() }

// Append copies whole commands to the log and returns the offset after them. They
// start in firstDB, which is selected first if need be, and leave lastDB selected.
// Readers are not woken: call Wake once the stripes are unlocked.
func (l *Log) Append(firstDB, lastDB int, resp []byte) Offset {
	if end, ok := l.window.append(firstDB, lastDB, resp); ok {
		return end
	}
	return l.AppendAfter(firstDB, lastDB, nil, resp)
}

// AppendAfter is Append with a memo before the commands. It spares joining the two, and always takes the lock.
func (l *Log) AppendAfter(firstDB, lastDB int, memo, resp []byte) Offset {
	var prepared *block
	if len(resp) >= minLargeBytes {
		prepared = l.prepare(resp)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tail == nil {
		return l.End()
	}
	l.window.shut(l.tail)
	if firstDB != l.db && firstDB != AnyDB {
		l.writeSelect(firstDB)
		l.db = firstDB
	}
	if lastDB != AnyDB {
		l.db = lastDB
	}
	l.write(memo)
	start := l.tail.end()
	if prepared != nil {
		l.link(prepared)
	} else {
		l.write(resp)
	}
	if len(resp) >= minLargeBytes {
		l.large = append(l.large, span{start, l.tail.end()})
	}
	if l.tail.end() > l.End() {
		l.window.open(l.tail, l.db)
	}
	return l.tail.end()
}

// Wake resumes the readers that wait for new bytes.
func (l *Log) Wake() {
	if l.sleepers.Load() == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.readers {
		if r.next < l.End() {
			r.rouse()
		}
	}
}

// Enable starts recording. Unless nothing can write, the caller holds every stripe,
// so that each write is either before the log's start or in the log.
func (l *Log) Enable() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tail == nil {
		l.restart(l.End(), AnyDB)
	}
}

// DisableIfUnread stops recording and frees the backlog, unless there is a reader.
// It reports whether the log is now disabled.
func (l *Log) DisableIfUnread() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.readers) > 0 {
		return false
	}
	l.enabled.Store(false)
	l.window.shut(l.tail)
	l.head, l.tail, l.spare = nil, nil, nil
	return true
}

// Reset discards the log, fails its readers and starts recording at end, with db
// selected. A replica calls it when it has loaded a snapshot of that point.
func (l *Log) Reset(end Offset, db int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.readers) > 0 {
		l.readers[0].fail(ErrReset)
	}
	l.restart(end, db)
}

// Position returns the log's end and the database that is selected there.
func (l *Log) Position() (end Offset, db int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.End(), l.db
}

// ForgetDB makes the next entry select its database, whichever that is.
func (l *Log) ForgetDB() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.window.shut(l.tail)
	l.db = AnyDB
}

// Start returns the oldest offset from which the log can be read.
func (l *Log) Start() Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.head == nil {
		return l.End()
	}
	return l.head.start
}

// SetBacklog changes how many of the newest bytes are kept.
func (l *Log) SetBacklog(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.backlogBytes = bytes
	if l.tail != nil {
		l.trim()
	}
}

func (l *Log) restart(end Offset, db int) {
	l.window.shut(l.tail)
	l.head = l.newBlock(end)
	l.tail, l.large = l.head, nil
	l.db = db
	l.window.moveTo(end)
	l.enabled.Store(true)
}

// writeSelect does without package resp, which would bring network code into the protocols.
func (l *Log) writeSelect(db int) {
	var digits [20]byte
	var room [48]byte
	number := strconv.AppendInt(digits[:0], int64(db), 10)
	command := strconv.AppendInt(append(room[:0], "*2\r\n$6\r\nSELECT\r\n$"...), int64(len(number)), 10)
	command = append(append(command, "\r\n"...), number...)
	l.write(append(command, "\r\n"...))
}

func (l *Log) write(bytes []byte) {
	for {
		room := blockBytes - len(l.tail.data)
		if len(bytes) <= room {
			l.tail.data = append(l.tail.data, bytes...)
			return
		}
		l.tail.data = append(l.tail.data, bytes[:room]...)
		bytes = bytes[room:]
		l.trim()
		l.tail.next = l.newBlock(l.tail.end())
		l.tail = l.tail.next
	}
}

func (l *Log) newBlock(start Offset) *block {
	last := len(l.spare) - 1
	if last < 0 {
		return &block{start: start, data: make([]byte, 0, blockBytes)}
	}
	b := l.spare[last]
	l.spare[last] = nil
	l.spare = l.spare[:last]
	*b = block{start: start, data: b.data[:0]}
	return b
}

// trim fails the readers that are past their limit, and frees the blocks that
// neither the backlog nor a reader needs. An entry that is still being appended
// counts against no limit, so that a value of any size can be replicated.
func (l *Log) trim() {
	end := l.End()
	keep := max(end, l.tail.start) - Offset(l.backlogBytes)
	for i := len(l.readers) - 1; i >= 0; i-- {
		r := l.readers[i]
		if l.isTooFarBehind(r, end) {
			r.fail(ErrTooFarBehind)
			continue
		}
		keep = min(keep, r.block.start)
	}
	for len(l.large) > 0 && l.large[0].end <= keep {
		l.large = l.large[1:]
	}
	// A reader may stand in a first block that a large entry has left empty.
	for l.head != l.tail && l.head.start < keep && l.head.end() <= keep {
		freed := l.head
		l.head, freed.next = freed.next, nil
		if freed.loans == 0 && len(l.spare) < maxSpareBlocks {
			l.spare = append(l.spare, freed)
		}
	}
}

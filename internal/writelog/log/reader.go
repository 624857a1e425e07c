package log

import (
	"errors"
	"slices"
)

// The reasons why a log cannot be read.
var (
	ErrNotInBacklog = errors.New("the offset is not in the backlog")
	ErrTooFarBehind = errors.New("the reader fell further behind the log than its limit allows")
	ErrReset        = errors.New("the log was replaced by a full sync")
	ErrClosed       = errors.New("the log reader is closed")
)

// A Reader follows a log and keeps its unread part in memory. One goroutine reads;
// any may call Offset and Close.
type Reader struct {
	log        *Log
	limitBytes int64
	wake       chan struct{}

	// Guarded by log.mu.
	next   Offset
	block  *block // holds next, or ends there; nil once the reader has failed
	loan   *block // holds the bytes that were returned last
	asleep bool
	err    error
}

// NewReader returns a reader of the log from an offset on. It fails once it is more
// than limitBytes, and more than the backlog, behind; 0 is no limit. Large entries count
// only as SetBurst says.
func (l *Log) NewReader(from Offset, limitBytes int64) (*Reader, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.head == nil || from < l.head.start || from > l.End() {
		return nil, ErrNotInBacklog
	}
	b := l.tail
	if from < b.start {
		for b = l.head; b.end() <= from; {
			b = b.next
		}
	}
	r := &Reader{log: l, limitBytes: limitBytes, wake: make(chan struct{}, 1), next: from, block: b}
	l.readers = append(l.readers, r)
	return r, nil
}

// Next returns the next bytes of the log without waiting: none at its end. They
// need not end at a command's end, and are valid until the next call.
func (r *Reader) Next() ([]byte, error) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	if r.loan != nil {
		r.loan.loans--
		r.loan = nil
	}
	if r.err != nil {
		return nil, r.err
	}
	if r.next == r.block.end() && r.block.next != nil {
		r.block = r.block.next
	}
	if r.block == r.log.tail && r.log.window.shut(r.block) {
		r.log.window.reopen()
	}
	bytes := r.block.data[r.next-r.block.start:]
	r.next = r.block.end()
	r.loan = r.block
	r.loan.loans++
	return bytes, nil
}

// Wait returns when Next has bytes or an error to return.
func (r *Reader) Wait() { <-r.Ready() }

// Ready is Wait for a select: the channel receives one value when Wait would return.
func (r *Reader) Ready() <-chan struct{} {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	select {
	case <-r.wake:
	default:
	}
	if !r.asleep {
		r.asleep = true
		r.log.sleepers.Add(1)
	}
	if r.err != nil || r.next < r.log.End() {
		r.rouse()
	}
	return r.wake
}

// Offset returns the offset of the first byte that Next has not returned.
func (r *Reader) Offset() Offset {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.next
}

// Err returns why the reader has failed, or nil.
func (r *Reader) Err() error {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.err
}

// Close releases the reader's hold on the log and ends a Wait.
func (r *Reader) Close() {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	if r.err == nil {
		r.fail(ErrClosed)
		r.log.trim()
	}
}

func (r *Reader) fail(err error) {
	r.err, r.block = err, nil
	r.log.readers = slices.DeleteFunc(r.log.readers, func(other *Reader) bool { return other == r })
	r.rouse()
}

func (r *Reader) rouse() {
	if r.asleep {
		r.asleep = false
		r.log.sleepers.Add(-1)
		r.wake <- struct{}{}
	}
}

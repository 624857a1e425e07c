package server

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// This is an outbox's side of the work with its courier.

// post makes a courier the outbox's sender, and trades buffer for the empty queue.
func (o *outbox) post(buffer *[]byte) {
	o.queued.bytes, *buffer = *buffer, o.queued.bytes
	o.sending = true
	o.sender.Add(1)
	o.conn.loop.courier.add(o)
}

// postAfter leaves the queue to the courier once a hold has passed. No goroutine waits meanwhile.
func (o *outbox) postAfter(hold Hold) {
	if o.draining {
		go o.sendAll()
		return
	}
	if o.ticket.Call == nil {
		o.ticket.Call = o.holdEnded
	}
	o.awaited = hold.Gate
	hold.Gate.Notify(hold.Offset, &o.ticket)
}

// holdEnded runs under the gate's lock.
func (o *outbox) holdEnded(dropped error) {
	if dropped != nil {
		o.dropped.Store(true)
	}
	o.conn.loop.courier.add(o)
}

// sendPosted writes what may leave and the socket takes at once. A goroutine gets the
// rest, unless that only waits for a commit.
func (o *outbox) sendPosted() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.awaited = nil; o.dropped.Load() {
		o.conn.Close()
	}
	q := &o.queued
	if len(o.filled) > 0 || o.conn.Closed() || !o.writeToFirstStop() {
		go o.sendAll()
		return
	}
	if len(q.stops) == 0 {
		q.bytes, q.start, o.sending = resp.Recycle(q.bytes), 0, false
		o.sender.Done()
		return
	}
	if q.start > 0 {
		for i := range q.stops {
			q.stops[i].at -= q.start
		}
		q.bytes, q.start = slices.Delete(q.bytes, 0, q.start), 0
	}
	o.postAfter(q.stops[0].hold)
}

// writeToFirstStop reports whether the socket took all that may leave.
func (o *outbox) writeToFirstStop() bool {
	q, end := &o.queued, len(o.queued.bytes)
	if q.stops = slices.DeleteFunc(q.stops, func(s stop) bool { return s.hold.passed() }); len(q.stops) > 0 {
		end = q.stops[0].at
	}
	if end > q.start {
		written, _ := o.writeAtOnce(q.bytes[q.start:end]) // The goroutine meets any error again, and deals with it.
		q.start += written
	}
	return q.start >= end
}

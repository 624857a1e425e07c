package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// writeBytes bounds one write, so that the count of unsent bytes stays current.
	writeBytes = 2 << 20
	// chunkBytes is where a queue stops growing and the next begins, so that none is copied much.
	chunkBytes = 256 << 10
	// smallQueueBytes is the room that a connection keeps in any case, so the budget is not told of it with each reply.
	smallQueueBytes = 64 << 10
	// farewellTimeout is how long an ending connection waits for the client to read.
	farewellTimeout = time.Minute
)

// An outbox holds the output that could not leave at once. Its sender is a courier,
// or a goroutine of its own while the socket is full.
type outbox struct {
	conn   *Conn
	sender sync.WaitGroup

	// dropped says that a hold will never pass.
	dropped   atomic.Bool
	hasPushes atomic.Bool
	// inFlightBytes is what the sender has taken and not yet written.
	inFlightBytes atomic.Int64

	// mu guards the fields below. It comes after every lock of the data path.
	mu sync.Mutex
	// filled holds the queues that leave before queued, and filledBytes is their unsent length.
	filled      []queue
	filledBytes int64
	// filledRoom and inFlightRoom are the memory that those queues keep, and the one that the sender has taken.
	filledRoom, inFlightRoom int64
	// claimedBytes is how much of the output's room the budget knows of.
	claimedBytes int64
	queued       queue
	spare        queue
	sending      bool
	resp3        bool
	// awaited is the gate that has ticket, if any. Once draining, the sender waits by itself.
	awaited  *log.Gate
	ticket   log.Ticket
	draining bool
	// While inBatch, pushes wait for the reply that is being built.
	inBatch   bool
	pushes    resp.Writer
	pushHolds []Hold
	// overSoftSince is when the output rose above the soft limit, or zero.
	overSoftSince time.Time
}

// A queue is output, and the places in it that wait for a commit.
type queue struct {
	bytes []byte
	// start is how many of the bytes have left already.
	start int
	stops []stop
	// loan, if set, takes the place of all that.
	loan *loan
}

func (q *queue) unsentBytes() int64 {
	if q.loan != nil {
		return int64(q.loan.size)
	}
	return int64(len(q.bytes) - q.start)
}

// room is the memory that a queue keeps until the last of it has left.
func (q *queue) room() int64 {
	if len(q.bytes) == 0 || cap(q.bytes) <= smallQueueBytes {
		return q.unsentBytes()
	}
	return int64(cap(q.bytes))
}

type stop struct {
	at   int
	hold Hold
}

func (o *outbox) beginBatch() {
	o.mu.Lock()
	o.inBatch = true
	o.mu.Unlock()
}

// send takes the contents of buffer, and returns how many bytes are still unsent, and how
// many of those are to be claimed.
func (o *outbox) send(buffer *[]byte, holds []Hold, loans []loan, inBatch bool) (unsent, unclaimed int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inBatch = inBatch
	if len(loans) > 0 {
		o.enqueue(o.enqueueLoans(*buffer, loans, holds), nil)
		*buffer = resp.Recycle(*buffer)
		o.enforceLimit(0)
	} else if len(*buffer) > 0 {
		o.enforceLimit(len(*buffer))
		for len(holds) > 0 && holds[0].passed() {
			holds = holds[1:]
		}
		unwritten := *buffer
		if o.conn.Closed() {
			unwritten = nil
		} else if !o.sending && len(holds) == 0 {
			written, _ := o.writeAtOnce(unwritten) // The sender meets any error again, and deals with it.
			unwritten = unwritten[written:]
		}
		if len(unwritten) > 0 && len(o.queued.bytes) == 0 {
			// Trading buffers spares a copy of a large reply.
			o.queued.start = len(*buffer) - len(unwritten)
			*buffer, o.queued.bytes = o.queued.bytes, *buffer
			o.sendAfter(o.queued.start, holds)
		} else if len(unwritten) > 0 {
			o.enqueue(unwritten, holds)
		}
		*buffer = resp.Recycle(*buffer)
	}
	if len(o.pushes.Buffer) > 0 {
		o.enqueuePushes()
	}
	return o.unsentBytes(), o.unclaimedBytes()
}

func (o *outbox) writeAtOnce(output []byte) (written int, err error) {
	if output = output[:min(len(output), writeBytes)]; o.conn.tls != nil {
		written = o.conn.tls.writeNow(output)
	} else {
		written, err = o.conn.socket.WriteNow(output)
	}
	if written > 0 {
		o.conn.countWrite(written)
	}
	return written, err
}

func (o *outbox) enqueue(output []byte, holds []Hold) {
	if len(o.queued.bytes) > 0 && len(o.queued.bytes)+len(output) > chunkBytes {
		o.closeQueue()
		// Growing by steps would leave as much garbage again.
		o.queued.bytes = make([]byte, 0, max(chunkBytes, len(output)))
	}
	// A Writer grows into the large buffers that Recycle gave away.
	at, joined := len(o.queued.bytes), resp.Writer{Buffer: o.queued.bytes}
	joined.Raw(output)
	o.queued.bytes = joined.Buffer
	o.sendAfter(at, holds)
}

func (o *outbox) closeQueue() {
	o.addFilled(o.queued)
	o.queued = queue{}
}

func (o *outbox) addFilled(q queue) {
	o.filled, o.filledBytes, o.filledRoom = append(o.filled, q), o.filledBytes+q.unsentBytes(), o.filledRoom+q.room()
}

// sendAfter makes the queue wait from an offset on, and sees to it that it is sent.
func (o *outbox) sendAfter(at int, holds []Hold) {
	for _, hold := range holds {
		o.queued.stops = append(o.queued.stops, stop{at, hold})
	}
	if !o.sending {
		o.sending = true
		o.sender.Add(1)
		if len(holds) > 0 {
			o.postAfter(holds[0])
		} else {
			go o.sendAll()
		}
	}
}

func (o *outbox) enqueuePushes() {
	o.enqueue(o.pushes.Buffer, o.pushHolds)
	o.clearPushes()
}

func (o *outbox) clearPushes() {
	o.pushes.Buffer, o.pushHolds = resp.Recycle(o.pushes.Buffer), o.pushHolds[:0]
	if o.hasPushes.Load() { // An atomic store would wait for the cache misses of the copy before it.
		o.hasPushes.Store(false)
	}
}

func (o *outbox) sendAll() {
	defer o.sender.Done()
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queued.bytes) > 0 {
		taken := o.takeOldest()
		o.inFlightBytes.Store(taken.unsentBytes())
		o.inFlightRoom = taken.room()
		o.mu.Unlock()
		if o.write(taken) != nil {
			o.conn.Close()
		}
		o.inFlightBytes.Store(0)
		o.mu.Lock()
		o.spare, o.inFlightRoom = queue{bytes: resp.Recycle(taken.bytes), stops: taken.stops[:0]}, 0
	}
	o.sending = false
}

func (o *outbox) takeOldest() (taken queue) {
	if len(o.filled) == 0 {
		taken, o.queued, o.spare, o.filled = o.queued, o.spare, queue{}, nil
		return taken
	}
	taken, o.filled[0] = o.filled[0], queue{}
	o.filled, o.filledBytes, o.filledRoom = o.filled[1:], o.filledBytes-taken.unsentBytes(), o.filledRoom-taken.room()
	return taken
}

func (o *outbox) write(q queue) error {
	if q.loan != nil {
		return o.writeLoan(q.loan)
	}
	sent := q.start
	writeUpTo := func(end int) error {
		for sent < end {
			written, err := o.conn.stream.Write(q.bytes[sent:min(end, sent+writeBytes)])
			sent += written
			o.conn.countWrite(written)
			o.inFlightBytes.Add(-int64(written))
			o.conn.lastActive.Store(int64(o.conn.server.now())) // A client that takes a long reply is not idle.
			if err != nil {
				return err
			}
		}
		return nil
	}
	for _, stop := range q.stops {
		if stop.hold.passed() {
			continue
		}
		if err := writeUpTo(stop.at); err != nil {
			return err
		}
		if err := stop.hold.Gate.Wait(stop.hold.Offset, o.conn.context().Done()); err != nil {
			return err
		}
	}
	return writeUpTo(len(q.bytes))
}

// drain waits until all output has been sent, or cannot be. Later pushes stay unsent.
func (o *outbox) drain() {
	o.mu.Lock()
	o.inBatch, o.draining = true, true
	if o.awaited != nil && o.awaited.Cancel(&o.ticket) {
		go o.sendAll()
	}
	sending := o.sending
	o.mu.Unlock()
	if !sending {
		return
	}
	o.conn.StepAside()
	giveUp := time.AfterFunc(farewellTimeout, o.conn.Close)
	defer giveUp.Stop()
	o.sender.Wait()
}

func (o *outbox) unsentBytes() int64 {
	return o.filledBytes + o.queued.unsentBytes() + int64(len(o.pushes.Buffer)) + o.inFlightBytes.Load()
}

// room can be many times unsentBytes: a buffer is kept whole while its end waits, and may have been made for a larger reply.
func (o *outbox) room() int64 {
	return o.filledRoom + o.queued.room() + int64(len(o.pushes.Buffer)) + o.inFlightRoom
}

// enforceLimit closes the connection if its output, and extra bytes, are too much.
func (o *outbox) enforceLimit(extra int) {
	unsent, limit := o.unsentBytes()+int64(extra), o.conn.outputLimit()
	overSoft := limit.Soft > 0 && unsent >= limit.Soft
	switch {
	case !overSoft:
		o.overSoftSince = time.Time{}
	case o.overSoftSince.IsZero():
		o.overSoftSince = time.Now()
		overSoft = false
	}
	if unsent < limit.Hard && !(overSoft && time.Since(o.overSoftSince) > limit.SoftFor) {
		return
	}
	o.conn.closeForOutput("closing a client whose unsent output passed client-output-buffer-limit", unsent)
}

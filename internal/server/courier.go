package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/resp"
)

const (
	// minGathering is how many connections make a round long beside gatherStep.
	minGathering = 256
	gatherStep   = 50 * time.Microsecond
	// gatherTimeEach is about what a write takes, so gathering at most doubles a round's delay.
	gatherTimeEach = 10 * time.Microsecond
)

// A courier sends pushes to idle connections, so that a message to thousands of
// subscribers starts no goroutine for each. It never waits for a client, and its
// own goroutine exists only while it has work.
type courier struct {
	// joined says that a push has joined others that wait to be sent.
	joined atomic.Bool

	// mu guards the fields below. It comes after an outbox's.
	mu         sync.Mutex
	due, spare []*outbox
	running    bool
}

func (o *outbox) courier() *courier {
	couriers := o.conn.server.couriers
	return &couriers[o.conn.id%int64(len(couriers))]
}

// join adds the pushes to output that has a sender already.
func (o *outbox) join() {
	if joined := &o.courier().joined; !joined.Load() {
		joined.Store(true)
	}
	o.enqueuePushes()
}

// post makes a courier the outbox's sender, with the pushes as its queue.
func (o *outbox) post() {
	o.queued.bytes, o.pushes.Buffer = o.pushes.Buffer, o.queued.bytes
	o.sending = true
	o.sender.Add(1)

	c := o.courier()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due = append(c.due, o); !c.running {
		c.running = true
		go c.run()
	}
}

func (c *courier) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.due) > 0 {
		if count := len(c.due); count >= minGathering {
			c.mu.Unlock()
			c.gather(time.Duration(count) * gatherTimeEach)
			c.mu.Lock()
		}
		round := c.due
		c.due = c.spare
		c.mu.Unlock()
		for _, o := range round {
			o.sendPosted()
		}
		clear(round)
		c.mu.Lock()
		c.spare = round[:0]
	}
	c.running = false
}

// gather waits while pushes keep coming, so that a pipeline of messages to many
// subscribers costs each of them one write.
func (c *courier) gather(patience time.Duration) {
	c.joined.Store(true)
	for start := time.Now(); c.joined.Swap(false) && time.Since(start) < patience; {
		time.Sleep(gatherStep)
	}
}

// sendPosted writes what the socket takes at once, and leaves the rest to a goroutine.
func (o *outbox) sendPosted() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queued.stops) == 0 {
		o.unwritten = o.queued.bytes
		_ = o.writeAtOnce() // The goroutine meets any error again, and deals with it.
		o.queued.bytes, o.unwritten = o.queued.bytes[:copy(o.queued.bytes, o.unwritten)], nil
	}
	if len(o.queued.bytes) > 0 {
		go o.sendAll()
		return
	}
	o.queued.bytes, o.sending = resp.Recycle(o.queued.bytes), false
	o.sender.Done()
}

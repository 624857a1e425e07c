package server

import (
	"sync"

	"github.com/holdfast-kv/holdfast/internal/resp"
)

// A courier sends pushes to idle connections, so that a message to thousands of
// subscribers starts no goroutine for each. It never waits for a client, and its
// own goroutine exists only while it has work.
type courier struct {
	// mu guards the fields below. It comes after an outbox's.
	mu         sync.Mutex
	due, spare []*outbox
	running    bool
}

// post makes a courier the outbox's sender, with the pushes as its queue.
func (o *outbox) post() {
	o.queued.bytes, o.pushes.Buffer = o.pushes.Buffer, o.queued.bytes
	o.sending = true
	o.sender.Add(1)

	couriers := o.conn.server.couriers
	c := &couriers[o.conn.id%int64(len(couriers))]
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

package server

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// An idle connection rests: it gives up its buffers.
const (
	// restAfter doubles with each rest, up to maxRestDoublings times, because a
	// client that keeps coming back would pay for new buffers each time.
	restAfter        = 2 * time.Second
	maxRestDoublings = 5
	// maxRestingOutputBytes is the room that a resting connection keeps for pushes.
	maxRestingOutputBytes = 4 << 10
)

// offerRest is for a connection that has been idle for some time.
func (c *Conn) offerRest(idle time.Duration) {
	if idle < restAfter || !c.socket.Claim() {
		return
	}
	switch {
	case c.resting:
		c.outbox.release(maxRestingOutputBytes)
	case idle >= restAfter<<min(c.rests, maxRestDoublings) && c.reader.Buffered() == 0:
		c.rest()
	}
	if !c.socket.Release() {
		c.serveApart()
	}
}

func (c *Conn) rest() {
	c.resting, c.rests = true, c.rests+1
	c.server.releasedBytes.Add(int64(c.reader.Capacity() + cap(c.Reply.Buffer)))
	c.reader, c.running, c.batch, c.Reply.Buffer = resp.Reader{Lender: c.reader.Lender}, nil, nil, nil
	c.inputCapacity.Store(0)
	if c.batcher != nil {
		c.batcher.Rest()
	} else if c.deferrer != nil {
		c.deferrer.Rest()
	}
	c.outbox.release(0)
}

// release gives up the empty buffers, if together they are larger than keptBytes.
func (o *outbox) release(keptBytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	room := cap(o.queued.bytes) + cap(o.spare.bytes) + cap(o.pushes.Buffer)
	if room > keptBytes && !o.sending && len(o.pushes.Buffer) == 0 {
		o.queued, o.spare, o.pushes.Buffer = queue{}, queue{}, nil
		o.conn.server.releasedBytes.Add(int64(room))
	}
}

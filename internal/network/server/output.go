package server

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// maxHeldBytes is how much output may wait for a commit before the
	// connection stops running its pipeline.
	maxHeldBytes = 256 << 10
	// maxUncommittedBytes is the same for the log: a short reply may stand for a large
	// write, and replicas that fall far behind are dropped.
	maxUncommittedBytes = 8 << 20
	// maxOutputBytes is the hard limit of a class that is configured with none.
	maxOutputBytes = 2<<30 - 1
)

// A Hold keeps output back until a gate has passed an offset. The zero Hold does not.
type Hold struct {
	Gate   *log.Gate
	Offset log.Offset
}

func (h Hold) passed() bool { return h.Gate == nil || h.Gate.Passed(h.Offset) }

// Hold keeps back the replies that have not been flushed. It is for the
// connection's own goroutine. If the hold is dropped, the connection closes.
func (c *Conn) Hold(hold Hold) { c.holds = addHold(c.holds, hold) }

func addHold(holds []Hold, hold Hold) []Hold {
	last := len(holds) - 1
	switch {
	case hold.passed():
	case last >= 0 && holds[last].Gate == hold.Gate:
		holds[last].Offset = max(holds[last].Offset, hold.Offset)
	default:
		holds = append(holds, hold)
	}
	return holds
}

// SetRESP3 switches the protocol. It is for the connection's own goroutine.
func (c *Conn) SetRESP3(on bool) {
	c.Reply.RESP3 = on
	c.outbox.mu.Lock()
	defer c.outbox.mu.Unlock()
	c.outbox.resp3 = on
}

// Push sends a message that is no reply. It never blocks on the client. If the
// connection is running a command, the message follows that command's reply.
// write runs under a lock, and must do nothing else.
func (c *Conn) Push(hold Hold, write func(*resp.Writer)) {
	c.claim(c.outbox.push(hold, write))
}

// push returns the bytes to claim.
func (o *outbox) push(hold Hold, write func(*resp.Writer)) int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.conn.Closed() {
		return 0
	}
	o.pushes.RESP3 = o.resp3
	before := o.pushes.Mark()
	if write(&o.pushes); o.pushes.Mark() == before {
		return 0
	}
	o.pushHolds = addHold(o.pushHolds, hold)
	if !o.conn.Carried() {
		o.conn.loop.courier.notePush()
	}
	switch {
	case o.inBatch:
		o.hasPushes.Store(true)
	case o.conn.Carried():
		o.carryPushes()
	case !o.sending && len(o.pushHolds) == 0:
		o.post(&o.pushes.Buffer)
	default:
		o.enqueuePushes()
	}
	o.enforceLimit(0)
	return o.unclaimedBytes()
}

// DeferPushes makes messages follow a reply that is being written during Wait.
func (c *Conn) DeferPushes() { c.outbox.beginBatch() }

// ResumePushes undoes DeferPushes, if there is no reply after all.
func (c *Conn) ResumePushes() {
	if c.Carried() {
		c.resumeCarriedPushes()
	} else {
		c.outbox.send(new([]byte), nil, nil, false)
	}
}

// TakePushes moves the messages that arrived during this batch to Reply. It is
// for the connection's own goroutine, between replies.
func (c *Conn) TakePushes() {
	if c.outbox.hasPushes.Load() {
		c.takePushes()
	}
}

func (c *Conn) takePushes() {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.keepsPushesApart() {
		o.carryPushes()
		return
	}
	c.Reply.Buffer = append(c.Reply.Buffer, o.pushes.Buffer...) // The budget cannot be asked under this lock.
	for _, hold := range o.pushHolds {
		c.Hold(hold)
	}
	o.clearPushes()
}

// flush sends Reply, or queues what cannot leave at once.
func (c *Conn) flush(inBatch bool) { c.stopUntil(c.sendReply(inBatch)) }

// sendReply never waits. It returns what must be committed before the pipeline runs on.
func (c *Conn) sendReply(inBatch bool) (hold Hold) {
	hold = lastHold(c.holds)
	if c.replyCapacity.Load() != 0 {
		c.replyCapacity.Store(0)
	}
	unsent, unclaimed := c.outbox.send(&c.Reply.Buffer, c.holds, c.loans, inBatch)
	c.loans = nil
	c.claim(unclaimed)
	c.backedUp = unsent > maxHeldBytes
	c.holds = c.holds[:0]
	if unsent <= maxHeldBytes {
		hold.Offset -= maxUncommittedBytes
	}
	return hold
}

func (c *Conn) stopUntil(hold Hold) {
	if hold.passed() {
		return
	}
	if c.StepAside(); hold.Gate.Wait(hold.Offset, c.context().Done()) != nil {
		c.Close()
	}
}

func (c *Conn) outputLimit() config.OutputLimit {
	if !c.known.Load() {
		return config.OutputLimit{Hard: maxStrangerOutputBytes}
	}
	limits := &c.server.options.Settings().OutputLimits
	limit := [...]*config.OutputLimit{Normal: &limits.Normal, PubSub: &limits.PubSub, Replica: &limits.Replica}[c.Class()]
	if limit.Hard == 0 {
		return config.OutputLimit{Hard: maxOutputBytes, Soft: limit.Soft, SoftFor: limit.SoftFor}
	}
	return *limit
}

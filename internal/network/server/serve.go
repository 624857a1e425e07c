package server

import (
	"bytes"
	"errors"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

// These are the steps of serving a connection, for whoever owns its input: a loop, or serve.

// serveApart gives the input to a goroutine of its own.
func (c *Conn) serveApart() {
	c.loop.catchUp.include(c, 0)
	go c.serve()
}

// serve does on a goroutine of its own what a loop does, until the input is used up.
func (c *Conn) serve() {
	var pacer pace.Pacer
	catchUp, served := &c.loop.catchUp, uint64(0)
	for c.takeTurn() {
		catchUp.include(c, served)
		if c.flush(false); catchUp.handOver(c, c.socket.Release, false) {
			return
		}
		pacer.Pace()
		served = catchUp.done.Load()
		c.receive(c.server.now())
	}
	catchUp.excuse(c)
}

// receive reads once without waiting, and plans the first batch.
func (c *Conn) receive(now time.Duration) {
	size, err := c.reader.Fill(c.source)
	if err == poll.ErrEmpty { //nolint:errorlint // It is never wrapped.
		err = nil
	}
	c.ending, c.resting = c.received(size, err, now) != nil, false
	c.outbox.beginBatch()
	c.plan()
}

// plan reports whether there is a batch to run.
func (c *Conn) plan() bool {
	if c.ending || c.Closed() || c.reader.Buffered() == 0 && c.known.Load() {
		return false
	}
	var err error
	if c.batch, err = c.nextBatch(c.handler.Authenticated()); err != nil {
		c.Reply.Error(err)
		c.ending = true
	}
	if len(c.batch) > 0 && c.batcher != nil {
		c.batcher.PlanBatch(c.batch)
	}
	return len(c.batch) > 0
}

// anticipate comes while the connection before this one has yet to run.
func (c *Conn) anticipate() {
	if len(c.batch) > 0 && c.batcher != nil {
		c.batcher.Anticipate()
	}
}

// takeTurn runs the commands that have been read, and reports whether the connection goes on.
func (c *Conn) takeTurn() (open bool) {
	for more := len(c.batch) > 0; more; more = c.plan() || c.deferrer != nil && c.endDeferred() {
		c.runBatch()
	}
	if c.ending || c.Closed() || c.finishing.Load() {
		c.end()
		return false
	}
	c.reader.Shed()
	c.measureInput()
	return true
}

func (c *Conn) runBatch() {
	batch := c.batch
	c.batch = nil
	c.awaitReader()
	c.Reply.MaxBytes = int(c.outputLimit().Hard)
	if c.batcher != nil {
		c.batcher.BeginBatch()
		defer c.batcher.EndBatch()
	}
	for i := 0; i < len(batch) && !c.ending && !c.Closed(); i++ {
		c.running = &batch[i]
		c.handler.Run(batch[i])
		c.TakePushes()
		if len(c.Reply.Buffer) >= flushBytes && c.hasFullBuffer() || len(c.loans) > 0 {
			if c.batcher != nil {
				c.batcher.EndBatch()
			}
			c.flush(true)
			c.awaitReader()
		}
	}
}

func (c *Conn) hasFullBuffer() bool {
	return c.replyCapacity.Load() == 0 || len(c.Reply.Buffer) >= largeFlushBytes
}

func (c *Conn) end() {
	if c.takeBy != nil {
		c.StepAside()
		c.flush(false)
		c.outbox.drain()
		c.takeBy(c.context(), c.stream, bytes.Clone(c.reader.After(*c.running)))
	}
	// A client that has read its last reply finds itself gone from the server.
	c.handler.Close()
	c.flush(false)
	c.outbox.drain()
	if c.tls != nil {
		c.tls.sayGoodbye()
	}
	if c.finishing.Load() {
		c.linger()
	}
	c.Close()
	c.server.forget(c)
}

var errInputLimit = errors.New("the client's input passed client-query-buffer-limit")

// readAhead waits for input, and leaves the running batch intact.
func (c *Conn) readAhead() error {
	size, err := c.reader.ReadAhead(c.stream)
	return c.received(size, err, c.server.now())
}

func (c *Conn) measureInput() {
	if buffered := int64(c.reader.Buffered()); buffered != c.inputBytes.Load() {
		c.inputBytes.Store(buffered)
	}
	if capacity := int64(c.reader.Capacity()); capacity != c.inputCapacity.Load() {
		c.claim(capacity - c.inputCapacity.Swap(capacity))
	}
}

// received accounts for one read.
func (c *Conn) received(size int, err error, now time.Duration) error {
	c.measureInput()
	if size > 0 {
		c.bytesIn.Add(int64(size))
		c.reads.Add(1)
		c.lastActive.Store(int64(now))
	}
	if err == nil && c.InputExceeds(0) {
		return errInputLimit
	}
	return err
}

// InputExceeds closes the connection, and reports that, if the input that waits to
// be run passes its limit. queuedBytes is what the handler has put aside.
func (c *Conn) InputExceeds(queuedBytes int) bool {
	if int64(c.reader.Buffered()+queuedBytes) <= c.server.options.Settings().ClientQueryBufferLimit {
		return false
	}
	c.server.count(&c.server.stats.InputLimitCloses)
	c.server.options.Logger.Warn("closing a client", "client", c.RemoteAddr(), "cause", errInputLimit)
	c.Close()
	return true
}

package server

import (
	"errors"
	"syscall"
	"time"
)

// A Deferrer is a Handler whose replies come later, on other goroutines, and never through Reply.
// The bytes of a command stay valid until EndTurn.
type Deferrer interface {
	Handler
	// EndTurn follows the last command of the input that has been read. It may wait.
	EndTurn()
	// Rest is as for a Batcher.
	Rest()
}

// endDeferred reports whether more input has come meanwhile.
func (c *Conn) endDeferred() bool {
	c.deferrer.EndTurn()
	return c.plan()
}

// Ending reports whether the connection reads no more. It is for the connection's own goroutine.
func (c *Conn) Ending() bool { return c.ending }

// Send takes the contents of buffer, and writes what the socket takes at once. It never waits,
// and returns how many bytes are still unsent. One goroutine at a time may call it.
func (c *Conn) Send(buffer *[]byte) (unsent int64) {
	unsent, unclaimed := c.outbox.send(buffer, nil, nil, false)
	c.claim(unclaimed)
	c.lastActive.Store(int64(c.server.now()))
	return unsent
}

// Finish closes the connection once its output has left. It runs no more commands.
func (c *Conn) Finish() {
	if !c.finishing.Swap(true) && c.socket.Stir() {
		go c.serve()
	}
}

// linger waits until the client has received all output. Once the socket is closed, any input
// from the client would be answered with a reset, which drops what is still on its way.
func (c *Conn) linger() {
	const interval = 5 * time.Millisecond
	var discarded [4 << 10]byte
	for start := time.Now(); c.socket.HasUnsent() && time.Since(start) < farewellTimeout; {
		c.StepAside()
		// It may be writing, and read only once that is done.
		if size, err := c.socket.ReadNow(discarded[:]); errors.Is(err, syscall.ECONNRESET) {
			return
		} else if size == 0 {
			time.Sleep(interval)
		}
	}
}

// Done returns a channel that closes with the connection.
func (c *Conn) Done() <-chan struct{} { return c.context().Done() }

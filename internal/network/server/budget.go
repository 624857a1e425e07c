package server

import (
	"errors"
	"os"
	"time"
)

const (
	// claimBytes is how much unsent output builds up before the budget is told.
	claimBytes = 16 << 10
	// A paused pipeline looks at its output every pausePoll. A client that has taken none
	// for stallTime may be waiting to write.
	pausePoll = time.Millisecond
	stallTime = 100 * time.Millisecond
)

// A Budget is a Handler that bounds the buffers of all connections together. Its methods
// may be called on any goroutine, under the data's locks but none of this package's.
type Budget interface {
	// Claim says that what Info shows has grown. It may close any connection.
	Claim(bytes int64)
	// Allowance returns the present limits of this connection.
	Allowance() Allowance
}

// An Allowance bounds what a client can make a node hold with few bytes of its own.
type Allowance struct {
	// PauseBytes is how far unsent replies may outgrow their commands before the pipeline pauses.
	PauseBytes int64
	// PausedInputBytes bounds the input that waits meanwhile, and ReplyBytes one reply. Zero is no limit.
	PausedInputBytes, ReplyBytes int64
}

// joinBudget comes before the first command.
func (c *Conn) joinBudget() {
	c.Reply.Lender, c.reader.Lender = (*replyLender)(c), (*inputLender)(c)
	c.budget, _ = c.handler.(Budget)
}

func (c *Conn) claim(bytes int64) {
	if bytes > 0 && c.budget != nil {
		c.budget.Claim(bytes)
	}
}

func (o *outbox) unclaimedBytes() (bytes int64) {
	room := o.room()
	if bytes = room - o.claimedBytes; 0 <= bytes && bytes < claimBytes {
		return 0
	}
	o.claimedBytes = room
	return bytes
}

// These are a connection as its buffers see it. Memory is claimed before it is taken.
type (
	inputLender Conn
	replyLender Conn
)

func (l *inputLender) Lend(_, capacity int) bool {
	c := (*Conn)(l)
	c.claim(int64(capacity) - c.inputCapacity.Swap(int64(capacity)))
	return !c.Closed()
}

func (l *replyLender) Lend(needed, capacity int) bool {
	c := (*Conn)(l)
	if int64(needed) > c.outputLimit().Hard {
		c.closeForOutput("closing a client whose reply passed client-output-buffer-limit", int64(needed))
	} else if c.budget != nil {
		// A reply may repeat the command's own arguments, and end with one huge sparse string.
		if most := c.budget.Allowance().ReplyBytes; most > 0 && int64(len(c.Reply.Buffer)) > most+c.inputCapacity.Load() {
			c.closeForOutput("closing a client whose reply is far larger than all the data; to allow it, state maxmemory-clients", int64(needed))
		}
	}
	grown := int64(capacity) - c.replyCapacity.Swap(int64(capacity))
	if c.Carried() {
		c.carriage.carrier.building.Add(grown)
	}
	c.claim(grown)
	return !c.Closed()
}

func (c *Conn) closeForOutput(message string, bytes int64) {
	if !c.Closed() {
		c.server.count(&c.server.stats.OutputLimitCloses)
		c.server.options.Logger.Warn(message, "client", c.RemoteAddr(), "bytes", bytes)
		c.Close()
	}
}

// awaitReader pauses a pipeline whose replies pile up faster than its commands came. Some
// clients write a whole pipeline before they read, so the input of one that takes nothing
// is read and put aside.
func (c *Conn) awaitReader() {
	run := c.bytesIn.Load() - int64(c.reader.Buffered())
	if !c.backedUp || c.budget == nil {
		c.calmAt = run
		return
	}
	allowance, unsent := c.budget.Allowance(), c.Info().OutputBytes
	c.backedUp = unsent > maxHeldBytes
	most := allowance.PauseBytes + run - c.calmAt
	for mayRead, stalledSince := true, time.Now(); allowance.PauseBytes > 0 && unsent > most && !c.Closed(); {
		switch c.StepAside(); {
		case !mayRead || time.Since(stalledSince) < stallTime:
			time.Sleep(pausePoll)
		case allowance.PausedInputBytes > 0 && int64(c.reader.Buffered()) >= allowance.PausedInputBytes:
			c.closeForOutput("closing a client that sends commands and reads no replies; see maxmemory-clients", unsent)
		default:
			mayRead = c.readAheadBriefly()
		}
		before := unsent
		if unsent = c.Info().OutputBytes; unsent < before {
			stalledSince = time.Now()
		}
	}
}

// readAheadBriefly reports whether more input may come. After its end, the client may still read.
func (c *Conn) readAheadBriefly() bool {
	_ = c.socket.SetReadDeadline(time.Now().Add(stallTime)) // It never fails.
	err := c.readAhead()
	_ = c.socket.SetReadDeadline(time.Time{})
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}

package server

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minLingering is how many connections make a round long beside lingerStep.
	minLingering = 256
	lingerStep   = 50 * time.Microsecond
	// lingerTimeEach is about what a write takes, so lingering at most doubles a round's delay.
	lingerTimeEach = 10 * time.Microsecond
)

// A courier sends a loop's output that is no answer to a read: pushes, and replies whose
// commit has come. So a message to thousands of subscribers, or a sync that many wait for,
// starts no goroutine for each. A courier never waits for a client, and its own goroutine
// exists only while it has work.
type courier struct {
	// joined says that a push has joined others that wait to be sent.
	joined atomic.Bool
	// start is a method value, made once so that rounds do not allocate.
	start func()
	// spare belongs to the courier's goroutine.
	spare []*outbox

	// mu guards the fields below. It comes after an outbox's and a gate's.
	mu      sync.Mutex
	due     []*outbox
	running bool
}

// add puts an outbox in the next round.
func (c *courier) add(o *outbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due = append(c.due, o); !c.running {
		c.running = true
		go c.start()
	}
}

func (c *courier) run() {
	for c.makeRound() {
	}
}

// makeRound reports whether there was anything to send.
func (c *courier) makeRound() bool {
	c.mu.Lock()
	round := c.due
	if c.running = len(round) > 0; !c.running {
		c.mu.Unlock()
		return false
	}
	c.due = c.spare
	c.mu.Unlock()
	if len(round) >= minLingering {
		c.linger(time.Duration(len(round)) * lingerTimeEach)
	}
	for _, o := range round {
		o.sendPosted()
	}
	clear(round)
	c.spare = round[:0]
	return true
}

// linger waits while pushes keep coming, so that a pipeline of messages to many
// subscribers costs each of them one write.
func (c *courier) linger(longest time.Duration) {
	for start := time.Now(); c.joined.Swap(false) && time.Since(start) < longest; {
		time.Sleep(lingerStep)
	}
}

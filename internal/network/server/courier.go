package server

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minLingering is how many connections make a round long beside lingerStep.
	minLingering = 256
	lingerStep   = 50 * time.Microsecond
	// lingerTimeEach is about what a write takes, so lingering at most doubles a round's delay.
	lingerTimeEach = 20 * time.Microsecond
)

// A courier sends a loop's output that is no answer to a read: pushes, and replies whose
// commit has come. So a message to thousands of subscribers, or a sync that many wait for,
// starts no goroutine for each. A courier never waits for a client, and its own goroutine
// exists only while it has work.
type courier struct {
	// pushed says that a push has come since linger last looked.
	pushed atomic.Bool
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
	c.linger()
	c.mu.Lock()
	round := c.due
	if c.running = len(round) > 0; !c.running {
		c.mu.Unlock()
		return false
	}
	c.due = c.spare
	c.mu.Unlock()
	for _, o := range round {
		o.sendPosted()
	}
	clear(round)
	c.spare = round[:0]
	return true
}

// linger waits while pushes keep coming, so that a pipeline of messages to many
// subscribers costs each of them one write. It may begin amid the first message, so
// its limit grows with the round.
func (c *courier) linger() {
	due := c.countDue()
	if due < minLingering {
		return
	}
	for start := time.Now(); c.pushed.Swap(false) && time.Since(start) < time.Duration(due)*lingerTimeEach; due = c.countDue() {
		time.Sleep(lingerStep)
		runtime.Gosched() // A publisher that was preempted comes after the timer.
	}
}

func (c *courier) countDue() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.due)
}

func (c *courier) notePush() {
	if !c.pushed.Load() {
		c.pushed.Store(true)
	}
}

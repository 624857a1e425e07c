package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

const (
	// maxCatchUpRounds ends the wait for a loop that always finds more input. It takes the oldest first.
	maxCatchUpRounds = 16
	catchUpPatience  = time.Second
)

// A catchUp tells those who ask once a loop has run all input that had come by then.
type catchUp struct {
	asked, done atomic.Uint64
	changed     wakeup.Broadcast
	// These belong to the goroutine that owns the loop. read is what done will be after the round.
	read   uint64
	rounds int

	mu sync.Mutex // guards the contents of apart; a leaf
	// apart has the loop's connections that run on goroutines of their own and wait for nothing,
	// each with the last request that it has served. It is nil without Options.AwaitsInput.
	apart map[*Conn]uint64
}

// begin comes between a round and the next look for input, and returns the request that this can serve.
func (u *catchUp) begin() (asked uint64, pending bool) {
	if u.done.Load() != u.read {
		u.done.Store(u.read)
		u.changed.Wake()
	}
	asked = u.asked.Load()
	return asked, asked != u.read
}

// found follows that look.
func (u *catchUp) found(asked uint64, sockets int) {
	if u.rounds++; sockets < poll.MaxReady/2 || u.rounds == maxCatchUpRounds {
		u.read, u.rounds = asked, 0
	}
}

// include notes that a connection runs apart from its loop, and has served a request.
func (u *catchUp) include(c *Conn, served uint64) {
	if u.apart == nil {
		return
	}
	u.mu.Lock()
	u.apart[c] = served
	u.mu.Unlock()
	u.changed.Wake()
}

// excuse notes that a connection waits or has ended, so that nobody waits for it.
func (u *catchUp) excuse(c *Conn) { u.handOver(c, func() bool { return true }, false) }

// handOver tries to change the owner of a connection. The new owner's notes then come after this one.
func (u *catchUp) handOver(c *Conn, try func() bool, leavesLoop bool) bool {
	if u.apart == nil {
		return try()
	}
	defer u.changed.Wake()
	u.mu.Lock()
	defer u.mu.Unlock()
	if !try() {
		return false
	}
	if leavesLoop {
		u.apart[c] = 0
	} else {
		delete(u.apart, c)
	}
	return true
}

// hasServed reports whether the loop, and all that run apart from it, have run the input that came before a request.
func (u *catchUp) hasServed(request uint64) bool {
	if u.done.Load() < request {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, served := range u.apart {
		if served < request {
			return false
		}
	}
	return true
}

// AwaitEarlierInput returns once other connections have run what they had sent before the call, except
// for those that wait. One loop may otherwise be milliseconds behind another. It is for the connection's own goroutine.
func (c *Conn) AwaitEarlierInput() {
	c.StepAside()
	defer c.loop.catchUp.include(c, 0)
	c.server.mu.Lock()
	loops := c.server.loops
	c.server.mu.Unlock()
	requests := make([]uint64, len(loops))
	for i, l := range loops {
		requests[i] = l.catchUp.asked.Add(1)
		l.poller.Ring()
	}
	timeout := time.NewTimer(catchUpPatience)
	defer timeout.Stop()
	for i, l := range loops {
		for changed := l.catchUp.changed.Next(); !l.catchUp.hasServed(requests[i]); changed = l.catchUp.changed.Next() {
			select {
			case <-changed:
			case <-timeout.C:
				return
			}
		}
	}
}

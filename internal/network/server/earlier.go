package server

import (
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

// AwaitEarlierInput returns once the loops have run what other connections had sent before the call.
// One loop may otherwise be milliseconds behind another. It is for the connection's own goroutine.
func (c *Conn) AwaitEarlierInput() {
	c.StepAside()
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
		for changed := l.catchUp.changed.Next(); l.catchUp.done.Load() < requests[i]; changed = l.catchUp.changed.Next() {
			select {
			case <-changed:
			case <-timeout.C:
				return
			}
		}
	}
}

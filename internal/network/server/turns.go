package server

import (
	"sync/atomic"
	"time"
)

// stuckAfter is how long one round may keep the other connections waiting.
const stuckAfter = 4 * time.Millisecond

// turns lets one goroutine, the owner, run the commands of many connections. A command that must
// wait, or takes long, keeps the goroutine that it runs on, and another becomes the owner.
type turns struct {
	server *Server
	// resume is what a new owner does.
	resume func()
	// current is the connection whose commands run. Whoever takes it out of here is the owner.
	current atomic.Pointer[Conn]
	// roundBegan is on the server's clock.
	roundBegan atomic.Int64
	// stuck counts the commands from which the watchdog has taken the turns, and that still run.
	// Others may well get stuck behind those, so meanwhile each gets a goroutine at once.
	stuck    atomic.Int32
	watchdog *time.Timer
	watched  atomic.Bool
}

func (t *turns) init(s *Server, resume func()) {
	t.server, t.resume, t.watchdog = s, resume, time.AfterFunc(time.Hour, t.watch)
	t.watchdog.Stop()
}

// enter begins a connection's turn.
func (t *turns) enter(c *Conn) {
	c.inTurn = true
	if t.current.Store(c); !t.watched.Load() {
		t.wind()
	}
}

// watch makes another goroutine the owner if a command holds the rest up. It goes on for as long as there are rounds.
func (t *turns) watch() {
	t.watched.Store(false)
	age := t.server.now() - time.Duration(t.roundBegan.Load())
	c := t.current.Load()
	if c != nil && age >= stuckAfter/2 {
		if t.stuck.Add(1); t.takeFrom(c) {
			t.resume()
			return
		}
		t.stuck.Add(-1)
	}
	if c != nil || age < stuckAfter {
		t.wind()
	}
}

// takeFrom reports whether it was still the connection's turn.
func (t *turns) takeFrom(c *Conn) bool {
	take := func() bool { return t.current.CompareAndSwap(c, nil) }
	if c.Carried() {
		return take()
	}
	return c.loop.catchUp.handOver(c, take, true)
}

func (t *turns) wind() {
	if !t.watched.Swap(true) {
		t.watchdog.Reset(stuckAfter)
	}
}

// endTurn reports whether this goroutine is still the owner.
func (c *Conn) endTurn() bool {
	if !c.inTurn {
		return false
	}
	if c.inTurn = false; c.turns.current.CompareAndSwap(c, nil) {
		return true
	}
	c.turns.stuck.Add(-1)
	return false
}

// StepAside lets other connections go on without the running command, which is about to
// wait. It is for the goroutine that runs that command.
func (c *Conn) StepAside() {
	if c.endTurn() {
		go c.turns.resume()
	} else if !c.Carried() {
		c.loop.catchUp.excuse(c)
	}
}

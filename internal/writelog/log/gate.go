package log

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// The reasons why Wait gives up. In both cases the write may yet commit, so the
// connection must be closed without a reply.
var (
	ErrDropped  = errors.New("the held reply was dropped: its outcome is unknown")
	ErrCanceled = errors.New("the wait for a commit was canceled")
)

// A Gate holds back output until the log that it depends on is committed. A gate
// serves one term of one master: an offset must be checked against the gate that
// was current when the command ran. The zero Gate has passed offset 0 only.
type Gate struct {
	// Inherited is the log's end when the gate was made. Output that shows a key depends on at
	// least so much, for a promoted replica may not have all of that on its disk yet.
	Inherited Offset

	passed atomic.Int64

	mu sync.Mutex // guards the fields below and writes to passed; a leaf
	// passed is the lower of committed and, if capped, ceiling.
	committed, ceiling Offset
	capped, stuck      bool
	dropping           bool
	waiters            []*Ticket
}

// A Ticket is a place among those who wait at a Gate. It can be used again after its call.
type Ticket struct {
	// Call gets nil or ErrDropped. It runs under the gate's lock, and must not wait.
	Call   func(error)
	offset Offset
}

// Passed reports whether output that depends on the log up to offset may leave.
func (g *Gate) Passed(offset Offset) bool { return int64(offset) <= g.passed.Load() }

// LastPassed returns the highest offset that has. It may be beyond the log's end.
func (g *Gate) LastPassed() Offset { return Offset(g.passed.Load()) }

// Wait returns nil once offset has passed. cancel may be nil.
func (g *Gate) Wait(offset Offset, cancel <-chan struct{}) error {
	if g.Passed(offset) {
		return nil
	}
	done := make(chan error, 1)
	ticket := &Ticket{Call: func(err error) { done <- err }}
	g.Notify(offset, ticket)
	select {
	case err := <-done:
		return err
	case <-cancel:
		if g.Cancel(ticket) {
			return ErrCanceled
		}
		return <-done
	}
}

// Notify is Wait without the waiting: it calls a ticket with the outcome, perhaps at once.
func (g *Gate) Notify(offset Offset, ticket *Ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if ticket.offset = offset; !g.resolve(ticket) {
		g.waiters = append(g.waiters, ticket)
	}
}

// Cancel undoes Notify, and reports whether that came before the call.
func (g *Gate) Cancel(ticket *Ticket) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiters, ticket)
	if i >= 0 {
		g.waiters = slices.Delete(g.waiters, i, i+1)
	}
	return i >= 0
}

// Open passes every offset, until the next Set.
func (g *Gate) Open() { g.Set(math.MaxInt64) }

// Set passes the offsets up to committed, and no others.
func (g *Gate) Set(committed Offset) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.committed = committed
	g.settle()
}

// Cap holds back the offsets above ceiling, committed or not, because they are not on
// disk. If the disk is stuck, a Wait for them fails at once.
func (g *Gate) Cap(ceiling Offset, stuck bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ceiling, g.capped, g.stuck = ceiling, true, stuck
	g.settle()
}

// SetDropping decides whether a Wait for an offset that is not committed fails at once.
// Switching it on also fails those that wait now.
func (g *Gate) SetDropping(dropping bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dropping = dropping
	g.settle()
}

func (g *Gate) drops(offset Offset) bool {
	return g.dropping && offset > g.committed || g.stuck && offset > g.ceiling
}

func (g *Gate) settle() {
	passed := g.committed
	if g.capped {
		passed = min(passed, g.ceiling)
	}
	g.passed.Store(int64(passed))
	g.waiters = slices.DeleteFunc(g.waiters, g.resolve)
}

// resolve calls a ticket if its outcome is known, and reports whether it was.
func (g *Gate) resolve(ticket *Ticket) bool {
	switch {
	case g.Passed(ticket.offset):
		ticket.Call(nil)
	case g.drops(ticket.offset):
		ticket.Call(ErrDropped)
	default:
		return false
	}
	return true
}

package sim

import (
	"cmp"
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

var errNotWritable = errors.New("this node is not a master that takes writes")

// never is closed, and so turns Gate.Wait into a question.
var never = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// An engine stands for the dispatcher and the keyspace. It obeys the place, the gate and
// the lease that the protocols give it. That the real ones do is for the fault suite to show.
type engine struct {
	data data
	log  writeLog

	gate  *log.Gate
	lease *clock.Lease
	// own and held follow from the place.
	own, held keySet
	// lastWrite is the offset on which a reply about each key depends, under gate.
	lastWrite [keyCount]log.Offset
	// marks is nil unless there are proxies.
	marks *session.Marks

	// waiting commands have not run. Those in outbox have, and their replies are held.
	waiting, outbox []*command
	// mayDrop says that a gate may have begun to drop replies.
	mayDrop bool
}

// obey follows a change of the place.
func (n *node) obey() {
	n.own, n.held = 0, keysIn(n.place.Transit().Held)
	if n.place.Shard != nil {
		n.own = keysIn(n.place.Shard.Slots)
	}
}

// assume gives the engine a term's gate and lease, or none.
func (n *node) assume(gate *log.Gate, lease *clock.Lease) {
	old := n.gate
	if n.gate, n.lease = gate, lease; old != gate {
		n.lastWrite, n.mayDrop = [keyCount]log.Offset{}, true
		if n.govern(); old != nil && n.settings.persistence >= everySecond {
			old.Cap(max(n.journal.offset, 0), true)
		}
	}
	n.obey()
}

func (n *node) leased() bool { return n.lease != nil && n.lease.Valid(n.instant()) }

func (n *node) writable() bool { return n.leased() && !n.place.Paused }

func (n *node) refusesWrites() bool {
	return n.term != nil && !n.place.Fenced() && (n.term.RefusesWrites() || n.diskFails())
}

func (n *node) append(e entry) {
	n.data.apply(e)
	n.log.entries = append(n.log.entries, e)
	for k := range key(keyCount) {
		if e.drop.has(k) || e.to != nil && e.key == k {
			n.lastWrite[k] = n.log.end()
		}
	}
	n.oracle.changed = n.oracle.changed || e.drop != 0 || n.data[e.key] != e.to
	if e.record != nil {
		n.memos = &memo{before: cmp.Or(n.memos, new(memo)), saved: e.record}
	}
	if !e.bound {
		n.record()
	}
}

func (n *node) write(k key) *value {
	n.clients.writes++
	next := n.data[k].append(n.clients.writes)
	n.append(entry{key: k, from: n.data[k], to: next})
	return next
}

// expire is all that reads the wall clock.
func (n *node) expire() {
	for k, v := range n.data {
		if v != nil && v.deadline != 0 && v.deadline < n.wall() && (n.own &^ n.held).has(key(k)) && n.writable() && !n.reservations().Holds(key(k).name(), key(k).slot()) {
			n.write(key(k))
			n.reach(keyExpired, nil)
		}
	}
}

// try runs, refuses or redirects a command, or else reports that it must wait.
func (n *node) try(c *command) (waits bool) {
	p := &n.place
	switch leased := n.leased(); {
	case p.Duty == role.Following || p.Duty == role.Spare || p.Registered && !(n.own|n.held).has(c.key):
		c.redirected(n)
	case n.held.has(c.key) && leased, !n.held.has(c.key) && c.isWrite && p.Paused:
		return true
	case !n.held.has(c.key) && c.isWrite && n.refusesWrites():
		c.failed(n, "a refusal")
	case leased && !n.reservations().Idle() && !n.reservations().Admit(scopeOf(1<<c.key, false), nil):
		return true
	case leased:
		n.run(c)
	case c.patience == 0:
		c.patience = n.now + n.span(1)
		return true
	case n.now < c.patience:
		return true
	default:
		n.reach(leaseAwaitedInVain, nil)
		c.failed(n, "CLUSTERDOWN")
	}
	return false
}

func (n *node) run(c *command) {
	if c.result = n.data[c.key]; c.isWrite {
		if c.result = n.write(c.key); n.chance(0.1) {
			c.result.deadline = n.wall() + n.upTo(n.span(1))
		}
	}
	c.gate, c.offset = n.gate, max(n.lastWrite[c.key], n.gate.Inherited)
	n.oracle.ran(n, c)
	n.outbox, n.mayDrop = append(n.outbox, c), true
}

func (n *node) serveClients() {
	n.waiting = keep(n.waiting, n.try)
	n.outbox = keep(n.outbox, func(c *command) bool {
		switch {
		case c.gate.Passed(c.offset):
			c.answered(n)
		case n.mayDrop && errors.Is(c.gate.Wait(c.offset, never), log.ErrDropped):
			n.reach(replyDropped, nil)
			c.failed(n, "a closed connection")
		default:
			return true
		}
		return false
	})
	n.mayDrop = false
}

func keep(commands []*command, stays func(*command) bool) []*command {
	kept := commands[:0]
	for _, c := range commands {
		if stays(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// closeClients makes clients ask the sentinels again.
func (n *node) closeClients() {
	for _, c := range n.outbox {
		c.failed(n, "a closed connection")
	}
	for _, c := range n.waiting {
		c.send(n.lookUp(c.key))
	}
	n.waiting, n.outbox = nil, nil
}

package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// In a cluster, a script roams if it uses more than the slot of its declared keys. A script
// cannot be rolled back, so it must know beforehand what to lock. It therefore takes every
// stripe unless its earlier runs have all kept to their slots.

// A Habit is what the runs of one script have shown. The zero Habit knows of none.
type Habit = atomic.Uint32

const (
	untried = iota
	staysHome
	roams
)

// MayRoam reports whether a script with this habit should have the flag Roaming.
func MayRoam(habit *Habit) bool { return habit.Load() != staysHome }

// roamers gets more stripes for the run that breaks a script's habit. That is against the
// order of the locks, so one script at a time has the turn, and the others stand still.
type roamers struct {
	// turn is held from a script's first step beyond its stripes until it is in the log.
	turn sync.Mutex

	mu sync.Mutex // guards standing, and lent in each of those; a leaf
	// standing holds the scripts that wait for the turn or for their library, with their stripes reserved.
	standing []*ScriptRun
	// changed wakes its waiters when a script begins to stand, or gets its stripes back.
	changed wakeup.Broadcast
}

// noteReach records whether a command of the script goes beyond the slot of the declared keys.
func (script *ScriptRun) noteReach(d demand) {
	if !d.anyStripe && d.stripes&^script.home != 0 || d.hasKey && d.slot != script.used.slot {
		script.Habit.Store(roams)
	}
}

// widen takes the stripes that a command of the script lacks.
func (script *ScriptRun) widen(d demand) {
	c, r := script.call, &script.call.engine.Scripts.roamers
	more := d.stripes &^ c.held
	if more == 0 || d.anyStripe {
		return
	}
	// Whoever waits for these then lets go of all others.
	script.reserve()
	if !c.roaming {
		script.Await(r.turn.Lock)
		c.roaming = true
	}
	for ; more != 0; more &= more - 1 {
		script.take(more & -more)
	}
}

// take gets one stripe for the script that has the turn.
func (script *ScriptRun) take(stripe keyspace.Stripes) {
	c, r := script.call, &script.call.engine.Scripts.roamers
	for c.held&stripe == 0 {
		changed := r.changed.Next()
		if scriptEnded := c.engine.Data.LockUnlessReserved(stripe); scriptEnded == nil {
			c.held |= stripe
			script.reserve()
		} else if !script.borrow(stripe) {
			select {
			case <-scriptEnded:
			case <-changed:
			}
		}
	}
}

// borrow uses the stripes of a script that stands, and so may be waiting for this one.
func (script *ScriptRun) borrow(stripe keyspace.Stripes) bool {
	c, r := script.call, &script.call.engine.Scripts.roamers
	r.mu.Lock()
	at := slices.IndexFunc(r.standing, func(other *ScriptRun) bool { return other.reserved&stripe != 0 })
	if at < 0 {
		r.mu.Unlock()
		return false
	}
	lender := r.standing[at]
	lender.lent = true
	r.mu.Unlock()
	if lender.polls > 0 {
		c.engine.Logger.Warn("two scripts left their slots for the first time at once, so one runs in the middle of the other",
			"script", script.Name, "other", lender.Name)
	}
	// Replicas must get the writes in the order in which they ran.
	lender.call.appendEffects(nil)
	c.client.logged = true
	c.held, c.borrowed = c.held|lender.reserved, c.borrowed|lender.reserved
	return true
}

// Await runs lock, which may wait for another script. Meanwhile that one can borrow this one's stripes.
func (script *ScriptRun) Await(lock func()) {
	r := &script.call.engine.Scripts.roamers
	script.reserve()
	r.mu.Lock()
	r.standing = append(r.standing, script)
	r.mu.Unlock()
	r.changed.Wake()
	lock()
	r.mu.Lock()
	defer r.mu.Unlock()
	for script.lent {
		returned := r.changed.Next()
		r.mu.Unlock()
		<-returned
		r.mu.Lock()
	}
	r.standing = slices.DeleteFunc(r.standing, func(other *ScriptRun) bool { return other == script })
}

// endRoaming gives back the turn and what was borrowed.
func (c *Call) endRoaming() {
	r := &c.engine.Scripts.roamers
	c.held, c.borrowed, c.roaming = c.held&^c.borrowed, 0, false
	r.mu.Lock()
	for _, script := range r.standing {
		script.lent = false
	}
	r.mu.Unlock()
	r.changed.Wake()
	r.turn.Unlock()
}

package dispatch

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	errTryAgain = resp.Error("TRYAGAIN Multiple keys request during rehashing of slot")
	errNotHere  = resp.Error("ERR Script attempted to access a non local key in a cluster node")
	// leaseCheck is how often a held command looks whether the lease has run out.
	leaseCheck = 100 * time.Millisecond

	errMoving = resp.Error("ERR Script attempted to access a key beyond its slot that is moving to another node")
)

// errHeld is a pause that only a new State ends.
var errHeld = fmt.Errorf("its slot is changing hands: %w", errPaused)

// A Transit says which of a node's slots are on the move.
type Transit struct {
	// Held slots are changing hands, or are open and in doubt. Their commands wait, and so do flushes.
	Held *slots.Set
	// Incoming slots are being filled by the Importer of Attempt. Flushes spare them.
	Incoming *slots.Set
	Attempt  uint64
	// Stale slots hold keys that Purge may delete.
	Stale *slots.Set
	// Migrating holds, for each slot whose keys leave one by one, the ASK that a missing
	// key gets. Importing slots are served after ASKING.
	Migrating map[slots.Slot]error
	Importing map[slots.Slot]bool
	// Awaited slots are those that their owners migrate to this shard.
	Awaited []slots.Slot
}

func has(set *slots.Set, slot slots.Slot) bool { return set != nil && set.Has(slot) }

// holds reports whether a demand must wait for the outcome of a handover.
func (t *Transit) holds(d *demand) bool {
	return t.Held != nil && (d.hasKey && t.Held.Has(d.slot) || d.flags.Has(Write) && d.flags.Has(AllKeys))
}

// Ask lets the client's next command, or transaction, use a slot that is being imported.
func (cl *Client) Ask() { cl.asking = 2 }

// movesKeys reports whether the command is MIGRATE, which an open slot never redirects.
func (c *Call) movesKeys() bool { return c.Spec.fullName == "migrate" }

// visits reports whether a demand stays on a master that does not own its slot.
func (cl *Client) visits(d *demand, state *State) bool {
	t := state.Transit
	return t != nil && state.Role != Replica &&
		(has(t.Held, d.slot) || t.Importing[d.slot] && (cl.asking > 0 || d.flags.Has(Asking) || cl.call.movesKeys()))
}

// serves reports whether the running command may use keys of a slot.
func (c *Call) serves(slot slots.Slot) bool {
	return c.state.Slots == nil || c.state.Slots.Has(slot) || c.Proxied() && c.state.Owned.Has(slot) || c.client.visits(&demand{slot: slot}, c.state)
}

// checkOpenSlot redirects a command whose keys are not all here, if they move one by one.
func (c *Call) checkOpenSlot(p *plan) error {
	ask, imports := c.state.Transit.Migrating[p.slot], c.state.Transit.Importing[p.slot]
	if c.settledKeys = nil; ask == nil && !imports || !p.hasKey || c.Replayed() || c.movesKeys() || c.isRepeat() {
		return nil
	}
	present, db, crosses := map[dbKey]bool{}, c.DB(), false
	look := func(spec *Spec, args [][]byte) {
		if spec.Flags.Has(PubSub | AnySlot) {
			return
		}
		found, _ := spec.KeyArgs(args, nil)
		for _, key := range found {
			if key.Flags&NotKey == 0 {
				c.In(db, func() { present[dbKey{db, string(args[key.Index])}] = c.exists(args[key.Index]) })
			}
		}
		crosses = crosses || c.engine.crossesDatabases(spec, args, db)
		db = c.engine.selectedAfter(spec, args, db)
	}
	if look(p.spec, c.Args); p.flags.Has(RunsQueue) {
		for _, args := range c.client.transaction.queue {
			look(c.engine.Table.Resolve(args), args)
		}
	}
	missing := 0
	for _, here := range present {
		if !here {
			missing++
		}
	}
	switch {
	case crosses: // The other database's key of that name may be on the other node.
		return redirection{errTryAgain}
	case len(present) == 0 && c.wrapped():
		return redirection{errTokenMoves}
	case missing == 0 || imports && len(present) == 1:
		c.settledKeys = present
		return nil
	case imports || missing < len(present):
		return redirection{errTryAgain}
	}
	// The target will take writes for these keys, so they must never come back here.
	c.replyOnceSecure()
	return redirection{c.client.onOwnPort(ask)}
}

// exists counts an expired key until it is deleted, as another master's clock may revive it.
func (c *Call) exists(name []byte) bool {
	var v keyspace.Value
	if !c.engine.Data.Find(c.DB(), c.locate(name), &v) {
		return false
	}
	return !c.Expired(&v) || !c.engine.Expiry.allowedFor(c, name) || c.engine.Expiry.apply(c, &v, name)
}

// Awaits reports whether a slot's owner migrates it to this node's shard.
func (c *AdminCall) Awaits(slot slots.Slot) bool {
	return c.state.Transit != nil && slices.Contains(c.state.Transit.Awaited, slot)
}

// checkNestedKeys keeps a script, which can neither wait nor be redirected, from the keys
// that it did not declare and that may be on another node. The caller holds their stripes.
func (c *Call) checkNestedKeys() error {
	t := c.state.Transit
	if c.Replayed() {
		return nil
	}
	if t.holds(&demand{flags: c.Spec.Flags}) {
		return errMoving
	}
	found, _ := c.Spec.KeyArgs(c.Args, nil)
	for _, key := range found {
		name := c.Args[key.Index]
		slot := slots.Of(name)
		used, open := dbKey{c.DB(), string(name)}, t.Migrating[slot] != nil || t.Importing[slot]
		_, settled := c.settledKeys[used]
		switch {
		// A move waits for the reservation of a share.
		case has(t.Held, slot) && !(c.inShare && has(c.state.Owned, slot)):
			return errMoving
		case open && c.engine.crossesDatabases(c.Spec, c.Args, c.DB()):
			return errTryAgain
		case settled || !open || c.movesKeys() || key.Flags&NotKey != 0:
		// Its slot has been opened since it was reserved, and MIGRATE waits for that.
		case c.inShare && slices.ContainsFunc(c.script.Keys, func(declared []byte) bool { return string(declared) == used.name }):
		case !c.exists(name):
			return errNotHere
		case c.settledKeys == nil:
			c.settledKeys = map[dbKey]bool{used: true}
		default:
			c.settledKeys[used] = true
		}
	}
	return nil
}

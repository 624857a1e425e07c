package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// An Escort keeps the keys safe that move one by one between the shards of a group. Its
// methods are called under the slot's stripe.
type Escort interface {
	// Ship begins to send keys of a slot that this node migrates.
	Ship(slots.Slot) (Shipment, error)
	// Admit judges a ticket that came with a key. ours is false if another group made it.
	Admit(slot slots.Slot, ticket []byte) (ours bool, err error)
	// Secure returns a channel that closes once no failover or restart can undo the log up to
	// an offset, or after failed was called. It returns nil if there is nothing to wait for.
	Secure(offset log.Offset, failed func()) <-chan struct{}
}

// A Shipment is the keys of one MIGRATE.
type Shipment interface {
	// Ticket goes with each key.
	Ticket() []byte
	// Confirm returns nil once the target's shard has the keys for good.
	Confirm(patience time.Duration) error
	// Doubt holds the slot until the target is known to have none of these keys of a database.
	Doubt(db int, keys [][]byte)
}

// A Refusal is an error of Confirm that trying again does not cure.
type Refusal struct{ Cause error }

func (r Refusal) Error() string { return r.Cause.Error() }

// Escorted reports whether the keys of a slot leave this node under an Escort.
func (c *AdminCall) Escorted(slot slots.Slot) bool {
	return c.state.Escort != nil && c.state.Transit != nil && c.state.Transit.Migrating[slot] != nil
}

// ReplyOnceSecure holds the reply, in either commit mode, until nothing can undo what the
// command has seen and logged. If that cannot be known, the connection closes instead.
func (c *AdminCall) ReplyOnceSecure() { c.replyOnceSecure() }

func (c *Call) replyOnceSecure() {
	if c.state.Escort != nil && c.state.Role == Master && c.client.origin == fromConnection {
		if c.changed || c.effects.count > 0 {
			c.appendEffects(nil)
			c.changed = false
		}
		c.ReplyAfter(c.state.Escort.Secure(c.dependsOn, c.client.Conn.Close))
	}
}

// DropKeys deletes keys of a slot, listed by database, if allow agrees under its stripe. It
// returns how many are left there.
func (e *Engine) DropKeys(slot slots.Slot, names map[int][][]byte, allow func() error) (left int, err error) {
	e.background(keyspace.StripeOf(slot), func(c *Call) {
		if !c.client.writable(c.state) {
			err = errNotWritable
			return
		}
		if err = allow(); err != nil {
			return
		}
		for db := range c.Databases() {
			c.In(db, func() { c.dropKeys(slot, names[db]) })
		}
		left = e.Data.SlotSize(slot)
	})
	return left, err
}

func (c *Call) dropKeys(slot slots.Slot, names [][]byte) {
	for _, name := range names {
		if c.Forget(); slots.Of(name) != slot {
			continue
		}
		var v keyspace.Value
		if c.engine.Data.Find(c.DB(), c.locate(name), &v) {
			c.Delete(name, &v)
			c.Effect("DEL", name)
		}
	}
}

package dispatch

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// nest makes a demand that of a command in a transaction or script.
func (d *demand) nest() {
	if d.flags.Has(Roving) {
		d.stripes = keyspace.AllStripes
	}
}

// moveTo swaps the stripe that a Roving command holds for another, which ends the life of all
// values. It does nothing in a command that has that stripe already.
func (c *Call) moveTo(stripe keyspace.Stripes) error {
	if c.held&stripe == 0 {
		// What it has expired must be in the log before anyone can write those keys again.
		c.commit(nil)
		if err := c.client.lock(&plan{spec: c.Spec, demand: demand{stripes: stripe}}); err != nil {
			return err
		}
		admitted := c.state
		if c.begin(stripe, c.engine.State()); c.state != admitted {
			if err := c.client.refusal(&demand{flags: c.Spec.Flags, lacks: ^c.Spec.Flags}, c.state); err != nil {
				return err
			}
		}
	}
	if c.Spec.Flags.Has(ReadOnly) {
		c.DependOnLog()
	}
	return nil
}

// ReachSlot comes before a look at one slot's keys, in a command that may be Roving.
func (c *Call) ReachSlot(slot slots.Slot) error { return c.moveTo(keyspace.StripeOf(slot)) }

// CountKeys returns the counts of each database, in a Roving command that has not moved to a
// stripe. Unless it is nested, others run between the stripes, so a key that is renamed meanwhile
// may count twice or not at all. The reply waits for no commit.
func (c *AdminCall) CountKeys() ([]keyspace.Counts, error) {
	data := c.engine.Data
	counts, used := make([]keyspace.Counts, data.Databases()), data.UsedDatabases()
	for stripe := keyspace.Stripes(1); stripe != 0; stripe <<= 1 {
		if !c.nested && !data.TryLock(stripe) {
			if err := c.client.lock(&plan{spec: c.Spec, demand: demand{stripes: stripe}}); err != nil {
				return nil, err
			}
		}
		for _, db := range used {
			data.AddCount(&counts[db], db, stripe)
		}
		if !c.nested {
			data.Unlock(stripe)
		}
	}
	return counts, nil
}

// ScanOn is one step of a scan, in a command with AllKeys or Roving. It goes as far as it can with
// one stripe, or with all if it has those. cutShort says that it stopped for want of the next.
func (c *Call) ScanOn(cursor uint64, count int, visit func(*keyspace.Value)) (next uint64, cutShort bool, err error) {
	if err := c.moveTo(c.engine.Data.StripeAt(cursor)); err != nil {
		return 0, false, err
	}
	next, cutShort = c.engine.Data.ScanHeld(c.DB(), c.held, cursor, count, visit)
	return next, cutShort, nil
}

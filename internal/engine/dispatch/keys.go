package dispatch

import (
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// ErrWrongType is the reply to a command on a key of another type.
const ErrWrongType = resp.Error("WRONGTYPE Operation against a key holding the wrong kind of value")

// sharedHandles is how many of a command's latest values a lookup compares with,
// so that a key that is both source and destination has one handle.
const sharedHandles = 4

// Get returns a key's value, or nil if there is none, or ErrWrongType. In a
// command with the Write flag, the value may be changed in place.
func (c *Call) Get(name []byte, kind keyspace.Kind) (*keyspace.Value, error) {
	v := c.Find(name)
	if v != nil && v.Kind() != kind {
		return nil, ErrWrongType
	}
	return v, nil
}

// Open is Get that creates a missing key, with an empty payload.
func (c *Call) Open(name []byte, kind keyspace.Kind) (*keyspace.Value, error) {
	v, err := c.Get(name, kind)
	if v == nil && err == nil {
		v = c.Create(name, kind, 0, 0)
	}
	return v, err
}

// Find returns a key's value of any type, or nil, and counts that as a use of it.
func (c *Call) Find(name []byte) *keyspace.Value {
	v := c.Inspect(name)
	if v != nil && !c.client.profile.NoTouch && !c.budget.weighing {
		c.Touch(v)
	}
	return v
}

// Touch records a use of a value, for eviction.
func (c *Call) Touch(v *keyspace.Value) {
	v.SetAccess(c.Eviction().Used(v.Access()))
	if uses := c.engine.uses.Load(); uses != nil {
		uses.add(c.DB(), v.Key())
	}
}

// Inspect is Find that leaves the key's idle time alone.
func (c *Call) Inspect(name []byte) *keyspace.Value {
	v := c.Peek(name)
	switch {
	case c.Spec.Flags.Has(Write):
	case v != nil:
		c.client.stats.Hits++
	default:
		c.client.stats.Misses++
		c.Notify(name, config.EventKeyMiss, "keymiss")
	}
	return v
}

// Peek is Find that leaves no trace in idle times or statistics.
func (c *Call) Peek(name []byte) *keyspace.Value {
	v := c.newHandle()
	if !c.engine.Data.Find(c.DB(), c.locate(name), v) {
		c.usedValues--
		return nil
	}
	if c.usedValues > 1 {
		v = c.shareHandle(v)
	}
	if v.Deadline()|v.Alarm() != 0 && !c.engine.Expiry.survives(c, v, name) {
		return nil
	}
	if c.Spec.Flags.Has(Write) {
		v.Edit()
	}
	return v
}

// Create adds a key that a lookup has just found missing. The payload has size
// bytes with any contents. A deadline of zero is none.
func (c *Call) Create(name []byte, kind keyspace.Kind, size int, deadline int64) *keyspace.Value {
	v := c.newHandle()
	c.engine.Data.Insert(c.DB(), c.locate(name), kind, size, deadline, v)
	v.SetAccess(c.Eviction().First())
	c.Notify(name, config.EventNew, "new")
	return v
}

var drafts = sync.Pool{New: func() any { return new(keyspace.Draft) }}

// NewValue returns an empty value that has no key yet. The handler must Store or Remove it,
// and not use it or its payload after that.
func (c *Call) NewValue(kind keyspace.Kind) *keyspace.Value {
	if c.draft == nil {
		c.draft = drafts.Get().(*keyspace.Draft)
	} else if c.draft.InUse() {
		return c.engine.Data.NewValue(kind)
	}
	return c.engine.Data.NewValueIn(c.draft, kind)
}

func (c *Call) returnDraft() {
	if c.draft != nil && !c.draft.InUse() {
		drafts.Put(c.draft)
		c.draft = nil
	}
}

// Store makes a value the contents of a key, whatever that held, with no
// deadline. It removes from, which is detached or another key's.
func (c *Call) Store(name []byte, from *keyspace.Value) *keyspace.Value {
	v := c.Find(name)
	if v == nil {
		v = c.Create(name, from.Kind(), len(from.Payload()), 0)
	} else {
		c.Overwritten(name, v.Kind(), from.Kind())
	}
	v.SetDeadline(0)
	v.Take(from)
	from.Remove()
	c.returnDraft()
	return v
}

// Delete removes a key, and reports that as the event "del".
func (c *Call) Delete(name []byte, v *keyspace.Value) {
	v.Remove()
	c.Changed(name, config.EventGeneric, "del")
}

// Expired reports whether a value that did not come from a lookup, but from a scan, is past its deadline.
func (c *Call) Expired(v *keyspace.Value) bool {
	return v.Deadline() != 0 && v.Deadline() < c.Now() && !c.SeesExpired()
}

// In runs f with another database selected.
func (c *Call) In(db int, f func()) {
	selected := c.DB()
	c.client.Update(func(p *Profile) { p.DB = db })
	defer c.client.Update(func(p *Profile) { p.DB = selected })
	f()
}

// locate places a key, and makes the reply depend on the last write to its slot.
func (c *Call) locate(name []byte) keyspace.Key {
	key, planned := c.plannedKey(name)
	if !planned {
		key = c.engine.Data.Locate(name)
		if c.held&keyspace.StripeOf(key.Slot()) == 0 {
			panic("dispatch: " + c.Spec.fullName + " used a key that it does not declare")
		}
	}
	if c.trail.on {
		c.trailKey(key)
	}
	if gate := c.state.Gate; gate != nil {
		if writes := &c.engine.lastWrites[stripeOf(key.Slot())]; writes.gate == gate {
			c.dependOn(writes.offsets[key.Slot()/keyspace.StripeCount])
		} else {
			c.dependOn(gate.Inherited)
		}
	}
	return key
}

// plannedKey spares hashing a key again when the handler takes its keys in order.
func (c *Call) plannedKey(name []byte) (keyspace.Key, bool) {
	for i := c.nextKey; i < min(c.nextKey+2, len(c.keys)) && len(name) > 0; i++ {
		if key := &c.keys[i]; len(key.Name) == len(name) && &key.Name[0] == &name[0] {
			c.nextKey = i
			return *key, true
		}
	}
	return keyspace.Key{}, false
}

func (c *Call) newHandle() *keyspace.Value {
	if c.usedValues == len(c.values) {
		c.values = append(c.values, new(keyspace.Value))
	}
	c.usedValues++
	return c.values[c.usedValues-1]
}

func (c *Call) shareHandle(latest *keyspace.Value) *keyspace.Value {
	for _, earlier := range c.values[max(0, c.usedValues-1-sharedHandles) : c.usedValues-1] {
		if latest.Same(earlier) {
			c.usedValues--
			// The earlier handle may be on a block that was freed and used again.
			*earlier = *latest
			return earlier
		}
	}
	return latest
}

// Forget ends the life of the values that the command has looked up, so that a
// loop over many keys needs one handle.
func (c *Call) Forget() { c.usedValues = 0 }

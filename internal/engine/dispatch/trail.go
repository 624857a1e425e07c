package dispatch

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxTrailKeys is how many keys a trail collects before it reports them.
const maxTrailKeys = 16

// A trail follows the running script from slot to slot, for WideScripts. Only the master
// of a group keeps one, also outside a cluster, since the group may become one.
type trail struct {
	on bool
	// keys has the run's first key, and then each that was in another slot than the key
	// before it. The next run uses the room of their names again.
	keys []message.ScriptKey
	last slots.Slot
}

// beginTrail counts the declared keys too, as they must be on one shard whether they are used or not.
func (c *Call) beginTrail() {
	t := &c.trail
	if t.on = c.state.Epoch != 0; t.on {
		t.keys, t.last = t.keys[:0], slots.Count
		for _, name := range c.script.Keys {
			c.extendTrail(slots.Of(name), name)
		}
	}
}

func (c *Call) trailKey(key keyspace.Key) {
	if c.state.Slots == nil {
		c.extendTrail(slots.Of(key.Name), key.Name)
	} else if key.Slot() != c.trail.last {
		c.extendTrail(key.Slot(), key.Name)
	}
}

func (c *Call) extendTrail(slot slots.Slot, name []byte) {
	t := &c.trail
	if slot == t.last {
		return
	}
	t.last = slot
	if slices.ContainsFunc(t.keys, func(key message.ScriptKey) bool { return key.Slot == slot }) {
		return
	}
	if len(t.keys) == maxTrailKeys {
		c.reportTrail()
	}
	t.keys = slices.Grow(t.keys, 1)[:len(t.keys)+1]
	key := &t.keys[len(t.keys)-1]
	key.Slot, key.Name = slot, append(key.Name[:0], name[:min(len(name), maxExampleBytes)]...)
}

func (c *Call) endTrail() {
	if c.trail.on = false; len(c.trail.keys) > 1 {
		c.reportTrail()
	}
}

func (c *Call) reportTrail() {
	id := message.ScriptID{Name: c.script.Name, IsFunction: c.script.IsFunction}
	c.engine.Scripts.Wide.add(time.UnixMilli(c.Now()), id, c.trail.keys)
	c.trail.keys = c.trail.keys[:1]
}

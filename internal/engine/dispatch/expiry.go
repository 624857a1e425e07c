package dispatch

import (
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// Expiry decides when what is past its deadline may be deleted, and deletes it.
type Expiry struct {
	engine *Engine
	// idle stops the sweep.
	idle atomic.Bool
	// loaders counts the appliers from NewLoader that are in use, and import-mode.
	loaders atomic.Int32
}

// SetActive switches the background search for expired keys.
func (x *Expiry) SetActive(on bool) { x.idle.Store(!on) }

// allowed reports whether a command may delete what has expired. If not, it must
// still hide that from its client, unless it is replayed.
func (x *Expiry) allowed(c *Call) bool {
	switch {
	case c.SeesExpired():
		return false
	case c.state.Role == Replica:
		return c.Spec.Flags.Has(Write)
	case c.Spec.Flags.Has(Write) && c.client.origin == fromConnection:
		return true
	}
	return !c.state.Paused && x.engine.activePause() == nil && c.client.hasLease(c.state)
}

// allowedFor spares reserved keys and the slots in transit, which a command can reach without naming them,
// and the keys whose fate a loader may yet bring.
func (x *Expiry) allowedFor(c *Call, name []byte) bool {
	if x.loaders.Load() > 0 && !c.Spec.Flags.Has(Write) {
		return false
	}
	return x.allowed(c) && (c.state.Shelter == nil || !c.state.Shelter.Covers(slots.Of(name))) && !x.engine.isReserved(name)
}

// survives applies a value's deadline and alarm if that is allowed, and reports whether the
// command may still see the value.
func (x *Expiry) survives(c *Call, v *keyspace.Value, name []byte) bool {
	expired := c.Expired(v)
	if !expired && !rings(c, v) || !x.allowedFor(c, name) {
		return !expired
	}
	return x.apply(c, v, name)
}

// rings reports whether some part of a value, such as a hash's field, is past its deadline.
func rings(c *Call, v *keyspace.Value) bool { return v.Alarm() != 0 && v.Alarm() < c.Now() }

// apply deletes a value, or the parts of it, whose time has come. It reports whether any is left.
func (x *Expiry) apply(c *Call, v *keyspace.Value, name []byte) bool {
	switch {
	case c.Expired(v):
		c.client.stats.ExpiredKeys++
		c.retire(v, name, config.EventExpired, "expired")
		return false
	case rings(c, v):
		changed, rewritten := c.changed, c.rewritten
		v.Edit()
		c.expiring = true
		x.engine.Hooks.Alarm(c, v)
		c.changed, c.rewritten, c.expiring = changed, rewritten, false
	}
	return !v.Removed()
}

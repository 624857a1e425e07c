// Package evict decides which keys go first when memory is short. It keeps the
// stamps that record their use and ranks samples of them. It deletes nothing.
package evict

import (
	"math"
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A stamp has 24 bits. Under an LFU policy they hold the minute of the last use
// and, in the low 8, a logarithmic count of uses. Otherwise they hold its second, or under
// an LRM policy that of the last change.
const (
	// firstFrequency gives a new key some time to prove itself.
	firstFrequency = 5
	maxFrequency   = math.MaxUint8
)

// A Policy applies the eviction settings at one moment.
type Policy struct {
	*config.Eviction
	// Now is in Unix milliseconds.
	Now int64
}

// CountsUses reports whether stamps hold frequencies, and not times.
func (p Policy) CountsUses() bool { return p.Policy.Order == config.LeastFrequent }

// First returns the stamp of a new key.
func (p Policy) First() uint32 {
	if p.CountsUses() {
		return p.WithFrequency(firstFrequency)
	}
	return p.WithIdleSeconds(0)
}

// Used returns the stamp that follows a use.
func (p Policy) Used(stamp uint32) uint32 {
	if !p.CountsUses() {
		if p.Policy.Order == config.LeastRecentlyModified {
			return stamp
		}
		return p.WithIdleSeconds(0)
	}
	frequency := p.Frequency(stamp)
	odds := max(frequency-firstFrequency, 0)*p.LFULogFactor + 1
	if frequency < maxFrequency && rand.IntN(odds) == 0 {
		frequency++
	}
	return p.WithFrequency(frequency)
}

// WithIdleSeconds returns the stamp of a key that was last used so long ago.
func (p Policy) WithIdleSeconds(idle int64) uint32 {
	return uint32(p.Now/1000-min(idle, keyspace.AccessMask)) & keyspace.AccessMask
}

// IdleSeconds reads a stamp that holds a time. One that a clock a little ahead
// made counts as fresh, not as 194 days old.
func (p Policy) IdleSeconds(stamp uint32) int64 {
	const tolerance = 3600
	return max(int64((uint32(p.Now/1000)-stamp+tolerance)&keyspace.AccessMask)-tolerance, 0)
}

func (p Policy) minute() uint16 { return uint16(p.Now / 60_000) }

// WithFrequency returns the stamp of a key with this count.
func (p Policy) WithFrequency(frequency int) uint32 { return uint32(p.minute())<<8 | uint32(frequency) }

// Frequency reads a stamp that holds a count, less what has decayed since.
func (p Policy) Frequency(stamp uint32) int {
	frequency := int(stamp & maxFrequency)
	if p.LFUDecayMinutes == 0 {
		return frequency
	}
	// Another connection may have read the clock a moment later.
	idle := max(int(p.minute()-uint16(stamp>>8)+1)-1, 0)
	return max(frequency-idle/p.LFUDecayMinutes, 0)
}

// worth orders keys: the lowest goes first.
func (p Policy) worth(v *keyspace.Value) int64 {
	switch p.Policy.Order {
	case config.LeastRecent, config.LeastRecentlyModified:
		return p.Now/1000 - p.IdleSeconds(v.Access())
	case config.LeastFrequent:
		return int64(p.Frequency(v.Access()))
	case config.SoonestDeadline:
		return v.Deadline()
	}
	return rand.Int64()
}

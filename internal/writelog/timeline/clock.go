// Package timeline puts the time, and the shard's slots, in a master's log, so that an archive can cut
// the logs of all shards at one moment. It does no I/O.
//
// A stamp is a memo with a time. The time of an entry is that of the last stamp before it: at most
// Spacing before its command came, and never after it ran. Whatever carries a cause from one shard
// to another also carries a Clock, so no effect is stamped earlier than its cause, however the
// machines' clocks differ. The entries before any one time are thus a state that the group could have had.
package timeline

import (
	"sync/atomic"
	"time"
)

// A Time counts microseconds from the Unix epoch.
type Time int64

const (
	// Spacing is the most by which an entry's time is too early.
	Spacing = Time(time.Millisecond / time.Microsecond)
	// MaxSkew is how far ahead another machine's clock may be. One that is further ahead is not
	// believed, or it could keep a whole group's stamps in the future for years.
	MaxSkew = Time(time.Minute / time.Microsecond)
)

// At rounds down.
func At(t time.Time) Time { return Time(t.UnixMicro()) }

// UTC returns the zero time for zero.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// String is in RFC 3339, and loses nothing.
func (t Time) String() string { return t.UTC().Format("2006-01-02T15:04:05.000000Z") }

// A Clock has the latest stamp that a process has made or heard of. It stays zero in a group without an archive.
type Clock struct{ latest atomic.Int64 }

// Latest goes with each message that may cause a write on another shard.
func (c *Clock) Latest() Time { return Time(c.latest.Load()) }

// Hear takes the Latest of another process, before its message is acted on.
func (c *Clock) Hear(theirs Time) {
	if theirs > c.Latest() && theirs < At(time.Now())+MaxSkew {
		c.raise(theirs)
	}
}

func (c *Clock) raise(to Time) {
	for latest := c.Latest(); to > latest && !c.latest.CompareAndSwap(int64(latest), int64(to)); {
		latest = c.Latest()
	}
}

// Correct forgets a time that was believed while the machine's clock was far ahead. It comes now and then.
func (c *Clock) Correct(now Time) {
	if latest := c.Latest(); latest > now+MaxSkew {
		c.latest.CompareAndSwap(int64(latest), int64(now))
	}
}

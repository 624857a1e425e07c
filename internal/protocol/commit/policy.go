// Package commit owns the two halves of the commit protocol as state machines: the
// master's Tracker, which decides what is committed, until when the lease holds and
// what the in-sync set should be, and the replica's Fence, which decides what may be
// acknowledged. A History decides whose log continues whose. It reads no clock and does no I/O.
package commit

import "time"

const (
	longestHeartbeatInterval = 100 * time.Millisecond
	// A replica has a second more for each graceBytes that come at once.
	// That is slow enough to cross a network, be applied and be synced, one after the other.
	graceBytes = 16 << 20
)

// A Policy is what a shard's settings ask of its master.
type Policy struct {
	// Sync holds replies until the in-sync set has the log that they depend on.
	Sync bool
	// MinReplicas is the fewest in-sync replicas with which writes are accepted.
	MinReplicas int
	// DownAfter is how long the sentinels wait before they take a node to be down.
	DownAfter time.Duration
}

// Lease is how long one acknowledged heartbeat lets the master serve. It ends well
// before a failover can begin, so waiting it out costs a new master no time.
func (p Policy) Lease() time.Duration { return p.DownAfter / 2 }

// DropAfter is how long a replica may be silent. It is shorter than the lease, so
// that reads go on while the replica is dropped.
func (p Policy) DropAfter() time.Duration { return p.DownAfter / 3 }

// Grace is how much longer a replica that answers heartbeats may take over so many bytes of the
// log. It cannot acknowledge part of a large value. Without Sync, the set must stay close behind.
func (p Policy) Grace(bytes int64) time.Duration {
	if !p.Sync {
		return 0
	}
	return time.Duration(bytes/graceBytes) * time.Second
}

// HeartbeatInterval is the time from one heartbeat to the next.
func (p Policy) HeartbeatInterval() time.Duration {
	return max(time.Millisecond, min(longestHeartbeatInterval, p.Lease()/5))
}

// TickInterval is how often the Tracker expects Tick.
func (p Policy) TickInterval() time.Duration { return p.HeartbeatInterval() / 4 }

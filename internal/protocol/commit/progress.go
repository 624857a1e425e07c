package commit

import (
	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A standing says how far a replica has come on its way into the in-sync set. From
// awaited on, commits and the lease depend on it.
type standing int

const (
	// following: the master does not wait for it.
	following standing = iota
	// awaited: the master has just begun to wait for it, so a write may still have
	// been acknowledged beyond any end of the log that the Tracker has seen.
	awaited
	// catchingUp: it has everything committed once it reaches its barrier.
	catchingUp
	// proposed: a proposal against the current version names it, so it may be in
	// the set already.
	proposed
	inSync
)

// nothing is below every offset: a replica has not acknowledged even an empty log.
const nothing log.Offset = -1

// progress is what the master knows of one run of a replica in this epoch.
type progress struct {
	member   topology.Member
	standing standing
	barrier  log.Offset
	acked    log.Offset

	// heard is when its last acknowledgement of a heartbeat arrived, and lease is
	// the end of the longest lease that it has granted.
	heard clock.Instant
	lease clock.Instant

	// mark was the end of the log at marked, and moves on once it is acknowledged.
	mark   log.Offset
	marked clock.Instant
	// excusedUntil is when a wait for the mark counts again, after a large write.
	excusedUntil clock.Instant
	// prompt says that the previous mark was acknowledged in good time.
	prompt bool

	// replaced says that a later run of the same node has been heard from, and left
	// that this one said at leftAt that it exits.
	replaced, left bool
	leftAt         clock.Instant
	// A silent replica is dropped if it may be. One that is only slow is otherwise
	// waited for; a lost one, which is also silent, is not.
	silent, lost bool
}

// observe judges the replica at a tick.
func (p *progress) observe(now clock.Instant, end log.Offset, policy Policy) {
	dropAfter := policy.DropAfter()
	if p.acked >= p.mark {
		p.prompt = now.Sub(p.marked) <= dropAfter/2
		p.mark, p.marked = end, now
	}
	p.lost = p.replaced || p.left || now.Sub(p.heard) >= dropAfter || now.Sub(p.due()) >= policy.DownAfter
	p.silent = p.lost || now.Sub(p.due()) >= dropAfter
}

// due is when the wait for the mark begins to count against the replica.
func (p *progress) due() clock.Instant { return max(p.marked, p.excusedUntil) }

// keepsUp reports whether waiting for the replica would cost clients little.
func (p *progress) keepsUp(now clock.Instant, policy Policy) bool {
	return !p.silent && p.prompt && p.lease.Sub(now) > policy.Lease()/2
}

package commit

import (
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// Everything is the committed offset of a master that waits for nobody.
const Everything log.Offset = math.MaxInt64

// A Set is one version of a shard's in-sync set, without the master.
type Set struct {
	Version  topology.Version
	Replicas []topology.Member
}

// A Term is one epoch of one master.
type Term struct {
	Epoch  topology.Epoch
	Policy Policy
	Set    Set
	// End is the end of the master's log. It serves once its set has all of that.
	End log.Offset
	// ServeAfter is when the previous master's lease is over.
	ServeAfter clock.Instant
	// Resumed says that this process was master in the epoch before, and broke off. A
	// proposal of that time may yet commit, so it serves only from a newer version on.
	Resumed bool
}

// A Verdict is what the master must enforce until the next event.
type Verdict struct {
	// Committed is the highest offset that output may depend on.
	Committed log.Offset
	// LeaseExpiry is when the master stops answering for its keys.
	LeaseExpiry clock.Instant
	// RefuseWrites says that fewer replicas than the policy's minimum are in sync.
	RefuseWrites bool
	// DropHeld says that commits wait for a lost replica that may not be dropped, or
	// that the sentinels have long failed to drop, so connections with held replies
	// are to be closed.
	DropHeld bool
}

// A Tracker decides which of a master's writes are committed, for one term. After
// each event its driver enforces the Verdict, before it reads the log's end for
// another, and keeps sending the Proposal to the sentinels while there is one.
type Tracker struct {
	term Term
	// replicas is a slice so that a run is repeatable; a shard has few.
	replicas []*progress
	// committed is the highest offset that every awaited replica has acknowledged.
	// It never falls, and never passes the end of the log.
	committed log.Offset
	// tickedEnd was the end of the log at ticked.
	ticked    clock.Instant
	tickedEnd log.Offset
	// dismissed are nodes that the sentinels have taken out of the shard, and so would not add to the set.
	dismissed []topology.NodeID
	// serving is set once the term's two conditions are met; stopped overrides it.
	serving, stopped bool
}

func newTracker(now clock.Instant, term Term) *Tracker {
	t := &Tracker{term: term, ticked: now, tickedEnd: term.End}
	for _, member := range term.Set.Replicas {
		t.progress(now, member).standing = inSync
	}
	t.settle(now)
	return t
}

// Policy returns the policy in force.
func (t *Tracker) Policy() Policy { return t.term.Policy }

// SetPolicy changes the policy.
func (t *Tracker) SetPolicy(policy Policy) { t.term.Policy = policy }

// Heartbeat returns the heartbeat to send now.
func (t *Tracker) Heartbeat(now clock.Instant) Heartbeat {
	return Heartbeat{Epoch: t.term.Epoch, Sent: now, Lease: t.term.Policy.Lease()}
}

// Granted records that a replica acknowledged a heartbeat.
func (t *Tracker) Granted(now clock.Instant, member topology.Member, beat Heartbeat) {
	if beat.Epoch != t.term.Epoch {
		return
	}
	p := t.progress(now, member)
	// The last acknowledgement of a replica that exits may arrive after its farewell.
	p.heard, p.left = now, p.left && beat.Sent < p.leftAt
	p.lease = max(p.lease, beat.Sent.Add(beat.Lease))
	for _, other := range t.replicas {
		if other.member.Node == member.Node {
			other.replaced = other != p
		}
	}
	t.settle(now)
}

// Acknowledged records that a replica holds the log up to offset.
func (t *Tracker) Acknowledged(now clock.Instant, member topology.Member, epoch topology.Epoch, offset log.Offset) {
	if epoch != t.term.Epoch {
		return
	}
	p := t.progress(now, member)
	p.acked = max(p.acked, offset)
	t.settle(now)
}

// Left records that a replica has exited, so that it is silent from the next tick on.
func (t *Tracker) Left(now clock.Instant, member topology.Member) {
	p := t.progress(now, member)
	p.left, p.leftAt = true, now
}

// SetReplicas takes the shard's replicas after a change. A node that is none of them
// counts as silent, though it goes on acknowledging until it learns that it has left.
func (t *Tracker) SetReplicas(replicas []topology.NodeID) {
	t.dismissed = nil
	for _, p := range t.replicas {
		if !slices.Contains(replicas, p.member.Node) {
			t.dismissed = append(t.dismissed, p.member.Node)
		}
	}
}

// Learn takes the in-sync set that Raft holds for this epoch. Any newer version
// settles every proposal made so far, as each names the version that it replaces.
func (t *Tracker) Learn(now clock.Instant, set Set) {
	if set.Version <= t.term.Set.Version {
		return
	}
	t.term.Set, t.term.Resumed = set, false
	for _, p := range t.replicas {
		switch p.standing {
		case inSync:
			p.standing, p.prompt = following, false
		case proposed:
			p.standing = catchingUp
		}
	}
	for _, member := range set.Replicas {
		t.progress(now, member).standing = inSync
	}
	t.settle(now)
}

// Tick lets time pass. end is the end of the log.
func (t *Tracker) Tick(now clock.Instant, end log.Offset) {
	t.excuseOwnPause(now)
	t.excuseLargeWrite(now, end)
	if !t.awaitsAny() {
		t.committed = end
	}
	for _, p := range t.replicas {
		p.observe(now, end, t.term.Policy)
		p.silent = p.silent || slices.Contains(t.dismissed, p.member.Node)
		switch {
		case p.standing >= proposed:
		case p.silent:
			p.standing = following
		case p.standing == awaited:
			p.standing, p.barrier = catchingUp, end
		// Before ServeAfter, a newcomer could be promoted with no idea of the lease
		// that this master is still waiting out.
		case p.standing == following && p.keepsUp(now, t.term.Policy) && !t.AwaitsLease(now) && !t.stopped:
			p.standing = awaited
		}
	}
	t.replicas = slices.DeleteFunc(t.replicas, func(p *progress) bool {
		return p.standing == following && now.Sub(p.heard) >= t.term.Policy.DownAfter
	})
	t.settle(now)
}

// excuseOwnPause keeps a master that was itself frozen from blaming its replicas.
func (t *Tracker) excuseOwnPause(now clock.Instant) {
	pause := now.Sub(t.ticked) - t.term.Policy.HeartbeatInterval()
	t.ticked = now
	if pause <= 0 {
		return
	}
	for _, p := range t.replicas {
		p.heard = min(now, p.heard.Add(pause))
		p.marked = min(now, p.marked.Add(pause))
	}
}

// excuseLargeWrite gives the set time for all that it lacks, if the log has just leapt ahead.
func (t *Tracker) excuseLargeWrite(now clock.Instant, end log.Offset) {
	leapt := t.term.Policy.Grace(int64(end-t.tickedEnd)) > 0
	t.tickedEnd = end
	for _, p := range t.replicas {
		if leapt && p.standing == inSync && !p.silent {
			p.excusedUntil = max(p.excusedUntil, now.Add(t.term.Policy.Grace(int64(end-max(p.acked, t.term.End)))))
		}
	}
}

// Stop ends the lease for good.
func (t *Tracker) Stop() { t.stopped = true }

// Drained reports whether every awaited replica that is not silent holds the log up
// to end. A master that hands over pauses its writes and waits for this.
func (t *Tracker) Drained(end log.Offset) bool {
	return !slices.ContainsFunc(t.replicas, func(p *progress) bool {
		return p.standing >= awaited && !p.silent && p.acked < end
	})
}

// Holds reports whether every replica that is or may be in the set has the log up to
// offset, in either commit mode.
func (t *Tracker) Holds(offset log.Offset) bool {
	return !slices.ContainsFunc(t.replicas, func(p *progress) bool { return p.standing >= awaited && p.acked < offset })
}

// AwaitsLease reports whether the previous master's lease may still hold. If so, this
// master's surrender does not let its successor skip the wait.
func (t *Tracker) AwaitsLease(now clock.Instant) bool { return now < t.term.ServeAfter }

// Verdict returns what the master must enforce.
func (t *Tracker) Verdict() Verdict {
	verdict := Verdict{Committed: t.committed, LeaseExpiry: clock.Never}
	if !t.term.Policy.Sync || !t.awaitsAny() {
		verdict.Committed = Everything
	}
	responsive, lost := 0, 0
	for _, p := range t.replicas {
		if p.standing >= awaited {
			verdict.LeaseExpiry = min(verdict.LeaseExpiry, p.lease)
			verdict.DropHeld = verdict.DropHeld || t.ticked.Sub(min(p.heard, p.due())) >= t.term.Policy.DownAfter
		}
		if p.standing == inSync && p.lost {
			lost++
		} else if p.standing == inSync {
			responsive++
		}
	}
	if !t.serving || t.stopped {
		verdict.LeaseExpiry = 0
	}
	verdict.RefuseWrites = responsive < t.term.Policy.MinReplicas
	verdict.DropHeld = verdict.DropHeld || lost > 0 && verdict.RefuseWrites && !t.mayDrop()
	return verdict
}

// Proposal returns the set that should replace the version that it names, if that
// version needs replacing. It may equal the current set: a new version is the only
// proof that an earlier proposal will never commit.
func (t *Tracker) Proposal() (Set, bool) {
	set := Set{Version: t.term.Set.Version}
	needed, mayDrop := t.term.Resumed, t.mayDrop()
	for _, p := range t.replicas {
		switch {
		case p.standing < proposed:
		case p.standing == proposed:
			needed = true
			if !p.silent {
				set.Replicas = append(set.Replicas, p.member)
			}
		case p.silent && (mayDrop || t.hasNewRun(p)):
			needed = true
		default:
			set.Replicas = append(set.Replicas, p.member)
		}
	}
	return set, needed && !t.stopped
}

// InSync reports whether a replica is in the set, as far as the master has learnt.
func (t *Tracker) InSync(member topology.Member) bool {
	return slices.Contains(t.term.Set.Replicas, member)
}

// mayDrop reports whether the set keeps its minimum without the silent replicas.
// Dropping only some of them would release nothing and lose a candidate.
func (t *Tracker) mayDrop() bool {
	remaining := 0
	for _, p := range t.replicas {
		if p.standing >= proposed && !p.silent {
			remaining++
		}
	}
	return remaining >= t.term.Policy.MinReplicas
}

func (t *Tracker) hasNewRun(old *progress) bool {
	return slices.ContainsFunc(t.replicas, func(p *progress) bool {
		return p.member.Node == old.member.Node && p.standing == proposed && !p.silent
	})
}

func (t *Tracker) awaitsAny() bool {
	return slices.ContainsFunc(t.replicas, func(p *progress) bool { return p.standing >= awaited })
}

// settle draws the conclusions that follow from any event.
func (t *Tracker) settle(now clock.Instant) {
	lowest := Everything
	for _, p := range t.replicas {
		if p.standing == catchingUp && !p.silent && p.acked >= max(p.barrier, t.committed) {
			p.standing = proposed
		}
		if p.standing >= awaited {
			lowest = min(lowest, p.acked)
		}
	}
	if lowest != Everything {
		t.committed = max(t.committed, lowest)
	}
	t.serving = t.serving || !t.term.Resumed && !t.AwaitsLease(now) && lowest >= t.term.End
}

func (t *Tracker) progress(now clock.Instant, member topology.Member) *progress {
	for _, p := range t.replicas {
		if p.member == member {
			return p
		}
	}
	p := &progress{member: member, acked: nothing, heard: now, mark: max(t.term.End, t.committed), marked: now}
	t.replicas = append(t.replicas, p)
	return p
}

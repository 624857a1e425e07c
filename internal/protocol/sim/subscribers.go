package sim

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// This file is the oracle's part for subscribers.

// A subscription is what a user has asked for and heard.
type subscription struct {
	// subscribing is set once it has asked, and listening from the first request that it must hear.
	subscribing bool
	listening   int
	// askedIn is the topology that its proxy had at askedAt. It may be nil.
	askedAt     time.Duration
	askedIn     *topology.Group
	confirmedAt time.Duration
	heard       []*execution
	// unplaced says that some master gave it no position.
	unplaced, shardsChanged bool
}

// A precedent is a SUBSCRIBE that was next to run for a user, who had been reading since readsAt.
type precedent struct {
	*user
	request *request
	readsAt time.Duration
}

func (p *proxy) precedents() (found []precedent) {
	for _, u := range p.users {
		if len(u.pending) > 0 && u.pending[0].verb == subscribe && u.readsAt < p.tickedAt {
			found = append(found, precedent{u, u.pending[0], u.readsAt})
		}
	}
	return found
}

func (u *user) checkPrecedents(answered *request) {
	for _, p := range answered.follows {
		if !p.request.settled && !p.gone && p.user.readsAt == p.readsAt {
			u.violate(OutOfOrder, "%v ran before %v, which its proxy had first", answered, p.request)
		}
	}
}

func (u *user) timesHeard(r *request) (count int) {
	for _, e := range u.heard {
		if e.request == r {
			count++
		}
	}
	return count
}

func (u *user) hears(e *execution) {
	u.logf(u.process, "u%d hears %v", u.session.ID, e)
	u.reach(messageHeard, nil)
	u.oracle.tookEffect(e)
	if u.heard = append(u.heard, e); u.timesHeard(e.request) > e.messages {
		u.violate(RanTwice, "u%d hears %v again", u.session.ID, e)
	}
	if slices.ContainsFunc(u.heard, func(other *execution) bool { return other.shard == e.shard && other.number > e.number }) {
		u.violate(OutOfOrder, "u%d hears %v after a later message of its shard", u.session.ID, e)
	}
	u.requireHeard(func(other *execution) bool { return other.shard == e.shard && other.number < e.number })
}

// requireHeard looks at the messages whose publishers have had a reply.
func (u *user) requireHeard(due func(*execution) bool) {
	if u.listening == 0 {
		return
	}
	for _, r := range u.traffic.requests[u.listening:] {
		if len(r.replies) > 0 && r.replies[0].messages > 0 && due(r.replies[0]) && u.timesHeard(r) < r.replies[0].messages {
			u.violate(MissedMessage, "u%d has not heard %v, and its connection is open", u.session.ID, r.replies[0])
		}
	}
}

// mayHaveGap has all cases in which a proxy may close a subscriber.
func (u *user) mayHaveGap() bool {
	// The reply to its SUBSCRIBE may just have come from a receipt.
	if u.confirmedAt == u.now || u.unplaced || slices.ContainsFunc(u.pending, func(r *request) bool { return r.unplaced }) || u.shardsChanged || u.traffic.hugeAt >= u.askedAt || slices.ContainsFunc(u.newest.Shards, u.lostSinceAsking) {
		return true
	}
	lapsed := slices.ContainsFunc(u.oracle.lapses, func(l lapse) bool { return l.account == u.account && l.at+u.span(4) >= u.askedAt })
	return u.setup.drill == nil && (lapsed || u.outOfPatienceSince(u.wholeAt))
}

func (u *user) lostSinceAsking(shard topology.Shard) bool {
	var epoch topology.Epoch
	if u.askedIn != nil && u.askedIn.Shard(shard.ID) != nil {
		epoch = u.askedIn.Shard(shard.ID).Epoch
	}
	loss := u.newest.LossOf(shard.ID)
	return loss != nil && loss.Epoch > epoch || shard.EmptyLoss > epoch
}

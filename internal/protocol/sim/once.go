package sim

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// This file is the oracle's part for proxies. It judges by what users read and by what keys came to hold.

// maxReceiptBytes is the documented limit on the replies in a receipt.
const maxReceiptBytes = 8 << 20

// A fate is what has become of a request.
type fate struct {
	// claims are as of when it was sent.
	claims [keyCount]claim
	// shown are the executions whose effects any client has seen.
	shown []*execution
	// settled says that its user was told that replies has all its executions. That may be none.
	settled bool
	replies []*execution
	// oversized says that its replies were too large for a receipt.
	oversized bool
	// unplaced says that it subscribed at a master which could not open its board.
	unplaced bool
	// follows has the subscriptions that a PUBLISH must not overtake.
	follows []precedent
}

// expectations are what a user may rely on, after the replies so far.
type expectations struct {
	db      int
	inMulti bool
	queue   []*request
	// watches are the reads that WATCH made.
	watches []*command
	// latest is the number of the last execution, and latestOn that for each key.
	latest   int
	latestOn [keyCount]int

	subscription

	// movedAt is when it last had a reply, or nothing to wait for.
	movedAt time.Duration
	// frames has its latest for each shard.
	frames []sentFrame
	// timedOutLast says that its last reply was the error of hold-timeout.
	timedOutLast bool
}

type sentFrame struct {
	frame session.Frame
	shard topology.ShardID
	epoch topology.Epoch
	at    time.Duration
}

// A lapse is the end of an account on a shard.
type lapse struct {
	account session.Account
	shard   topology.ShardID
	at      time.Duration
}

func (u *user) submitted(r *request) {
	r.sentAt = u.now
	for k, p := range u.oracle.keys {
		r.claims[k] = claim{floor: p.shown, pardons: p.pardons}
	}
	if r.verb == subscribe && !u.subscribing {
		u.subscribing, u.askedAt, u.askedIn = true, u.now, u.newest
	}
	if r.verb == publish {
		r.follows = u.precedents()
	}
	if len(u.pending) == 0 {
		u.movedAt, u.frames = u.now, u.frames[:0]
	}
}

func (u *user) launched(frame session.Frame, shard topology.ShardID, epoch topology.Epoch) {
	if slices.ContainsFunc(u.frames, func(f sentFrame) bool { return f.shard == shard && f.frame == frame }) {
		return
	}
	u.frames = append(slices.DeleteFunc(u.frames, func(f sentFrame) bool { return f.shard == shard }), sentFrame{frame, shard, epoch, u.now})
}

// reveal follows a key's shown value to a later one. A write from before a loss may come back with it, which excuses it.
func (o *oracle) reveal(p *promise, next *value) {
	for v := next; v != p.shown; v = v.before {
		if v.by != nil && v.pardons == p.pardons && !o.mayComeBack(v.by.job) {
			o.tookEffect(v.by)
		}
	}
}

func (o *oracle) tookEffect(e *execution) {
	if r := e.request; !slices.Contains(r.shown, e) {
		r.shown = append(r.shown, e)
		o.checkOnce(r)
	}
}

func (o *oracle) checkOnce(r *request) {
	for _, e := range r.shown {
		switch {
		case r.settled && len(r.replies) == 0:
			o.violate(RanAfterAll, "%v took effect, and its client was told that it had not run", e)
		case r.settled && !slices.Contains(r.replies, e):
			o.violate(RanTwice, "%v took effect, and its client has the reply of %v", e, r.replies)
		case e != r.shown[0] && (e.job == nil || e.job != r.shown[0].job || e.shard == r.shown[0].shard):
			o.violate(RanTwice, "both %v and %v took effect", r.shown[0], e)
		}
	}
}

// settle takes the oldest request off those that wait.
func (u *user) settle(replies []*execution) {
	r := u.pending[0]
	u.pending, r.settled, r.replies = u.pending[1:], true, replies
	u.oracle.checkOnce(r)
}

// answered takes a reply, or those of all shards to one request.
func (u *user) answered(parts ...*execution) {
	if u.options.Trace != nil {
		u.logf(u.process, "u%d reads %v, result %d", u.session.ID, parts, parts[0].result)
	}
	if len(u.pending) == 0 || slices.ContainsFunc(parts, func(e *execution) bool { return e.request != u.pending[0] }) {
		u.violate(WrongReply, "u%d gets the reply of %v, and waits for %v", u.session.ID, parts, u.pending)
		return
	}
	u.settle(parts)
	u.movedAt, u.timedOutLast = u.now, false
	u.checkOrder(parts)
	u.checkPrecedents(parts[0].request)
	for _, e := range parts {
		if e.db != u.db {
			u.violate(WrongReply, "%v ran in database %d, and its client is in %d", e, e.db, u.db)
		}
		for _, c := range e.accesses {
			u.oracle.answered(e.node, c)
		}
		u.oracle.noteOperation(e)
	}
	u.follow(parts)
}

func (u *user) checkOrder(parts []*execution) {
	latest := u.latest
	for _, e := range parts {
		// What one job does on several shards happens at one instant, which checkSerializability sees to.
		overtakes := e.number < latest && (e.job == nil || e.job != u.traffic.executions[latest].job)
		if u.latest = max(u.latest, e.number); overtakes && !u.setup.keyOrder {
			u.violate(OutOfOrder, "%v ran before %v", e, u.traffic.executions[latest])
		} else if overtakes {
			u.reach(keysOvertaken, nil)
		}
		for _, c := range e.accesses {
			if e.number < u.latestOn[c.key] {
				u.violate(OutOfOrder, "%v ran before %v, on the same key", e, u.traffic.executions[u.latestOn[c.key]])
			}
			u.latestOn[c.key] = e.number
		}
	}
}

// follow requires a reply to be one that a single server could have given.
func (u *user) follow(parts []*execution) {
	e := parts[0]
	r := e.request
	if queues := u.inMulti && r.verb != execute && r.verb != discard; queues != (e.result == queued) {
		u.violate(WrongReply, "%v has result %d, and its client has a transaction: %t", e, e.result, u.inMulti)
	}
	switch {
	case e.result == queued:
		u.queue = append(u.queue, r)
	case r.verb == selectDB:
		u.db = r.number
	case verbs[r.verb].Role == session.Watches:
		for _, part := range parts {
			u.watches = append(u.watches, part.accesses...)
		}
	case r.verb == multi:
		u.inMulti = true
	case r.verb == execute:
		u.followExec(parts)
		fallthrough
	case r.verb == unwatch, r.verb == discard:
		u.inMulti, u.queue, u.watches = false, nil, nil
	case r.verb == subscribe && u.listening == 0:
		u.listening, u.unplaced, u.confirmedAt = len(u.traffic.requests), r.unplaced, u.now
	case r.verb == getAll, r.verb == putAll:
		var keys []key
		for _, part := range parts {
			for _, c := range part.accesses {
				keys = append(keys, c.key)
			}
		}
		if slices.Sort(keys); len(keys) != keyCount || len(slices.Compact(keys)) != keyCount {
			u.violate(WrongReply, "%v do not cover each key once", parts)
		}
	}
}

func (u *user) followExec(parts []*execution) {
	e := parts[0]
	for _, r := range u.queue {
		if r.verb == selectDB && e.result == succeeded {
			u.db = r.number
		}
	}
	for _, watched := range u.watches {
		at := slices.IndexFunc(parts, func(part *execution) bool { return part.keys.has(watched.key) })
		if e.result == succeeded && (at < 0 && e.before[watched.key] != watched.result || at >= 0 && parts[at].before[watched.key] != watched.result) {
			u.violate(WrongReply, "%v ran, though %v has changed since it was watched", e, watched.key)
		}
	}
	switch {
	case e.result == succeeded && !slices.Equal(e.queue, u.queue):
		u.violate(WrongReply, "%v ran %v, and its client had queued %v", e, e.queue, u.queue)
	case e.result == declined && len(u.watches) == 0:
		u.violate(WrongReply, "%v answers nil, and nothing was watched", e)
	}
}

// turnedDown takes a reply by which a job has had no effect, and never will.
func (u *user) turnedDown(declined bool) {
	r := u.pending[0]
	u.logf(u.process, "u%d reads that %v has no effect", u.session.ID, r)
	if declined && r.verb != popEither && (r.verb != execute || len(u.watches) == 0) {
		u.violate(WrongReply, "%v answers nil, and nothing was watched", r)
	}
	u.settle(nil)
	if u.movedAt, u.timedOutLast = u.now, false; r.verb == execute {
		u.inMulti, u.queue, u.watches = false, nil, nil
	}
}

func (u *user) outOfPatience() bool { return u.outOfPatienceSince(u.movedAt) }

// outOfPatienceSince allows for the drift of clocks, and for a router that knows the time only as of its last tick.
func (u *user) outOfPatienceSince(start time.Duration) bool {
	return float64(u.now-start+max(u.setup.hold/16, 50*time.Millisecond)) >= float64(u.setup.hold)/(1+maxDrift)
}

func (u *user) timedOut(line []byte) {
	u.logf(u.process, "u%d reads %q for %v", u.session.ID, line, u.pending[0])
	if u.setup.drill != nil || !u.outOfPatience() {
		u.violate(GaveUp, "%v gets %q after %v", u.pending[0], line, u.now-u.movedAt)
	}
	u.reach(holdTimedOut, nil)
	u.timedOutLast = true
	u.settle(nil)
}

func (u *user) closed(why session.Ending) {
	u.logf(u.process, "u%d is closed, ending %d", u.session.ID, why)
	switch u.gone = true; {
	case u.vanished:
	case why == session.MissedMessages && u.subscribing:
		if u.reach(subscriberClosed, nil); !u.mayHaveGap() {
			u.violate(GaveUp, "u%d has subscribed, and is closed with no excuse", u.session.ID)
		}
	case why == session.InDoubt:
		if excuse, excused := u.excuseForDoubt(); !excused || u.setup.drill != nil && excuse != doubtByLoss {
			u.violate(GaveUp, "u%d is closed in doubt about %v, with no excuse", u.session.ID, u.pending)
		} else {
			u.reach(excuse, nil)
		}
	case why != session.Finished || !u.left && !u.draining && !u.timedOutLast:
		u.violate(GaveUp, "u%d is closed for no reason", u.session.ID)
	default:
		// What has had no reply has not run.
		for len(u.pending) > 0 {
			u.settle(nil)
		}
	}
}

// excuseForDoubt has all cases in which a proxy may not know what became of a command.
func (u *user) excuseForDoubt() (excuse milestone, excused bool) {
	for _, f := range u.frames {
		loss := u.group().LossOf(f.shard)
		switch {
		case u.group().Shard(f.shard) == nil:
			return doubtByRemoval, true
		case loss != nil && loss.Epoch > f.epoch, u.group().Shard(f.shard).EmptyLoss > f.epoch:
			return doubtByLoss, true
		case slices.ContainsFunc(u.oracle.lapses, func(l lapse) bool { return l.account == u.account && l.shard == f.shard && l.at+u.span(4) >= f.at }):
			return doubtByLapse, true
		}
	}
	if slices.ContainsFunc(u.pending, func(r *request) bool { return r.oversized }) {
		return doubtByVoid, true
	}
	return doubtByTimeout, u.outOfPatience()
}

// lapsed is told when a master has closed an account.
func (o *oracle) lapsed(n *node, account session.Account) {
	if float64(o.now-n.linkedAt[account]) < float64(o.setup.keep)/(1+maxDrift) {
		o.violate(GaveUp, "%s lets an account lapse that had a link %v ago", n.name, o.now-n.linkedAt[account])
	}
	o.lapses = append(o.lapses, lapse{account, n.place.Shard.ID, o.now})
	o.reach(accountLapsed, nil)
}

// mayLoseOpening is told when a master that cannot commit welcomes a link. If the account's opening is then lost, that looks like a lapse.
func (o *oracle) mayLoseOpening(n *node, account session.Account) {
	o.lapses = append(o.lapses, lapse{account, n.place.Shard.ID, time.Hour})
}

func (o *oracle) logged(n *node, record session.Record) {
	if len(record) > maxReceiptBytes+1<<10 {
		o.violate(Unbounded, "%s logs a receipt of %d bytes", n.name, len(record))
	}
}

// checkSessions ends a run. Subscribers that live must have heard all, and shards must keep only the accounts of proxies that live.
func (o *oracle) checkSessions() {
	var untidy *node
	if !o.runUntil(o.setup.keep+o.span(5), func() bool {
		for _, h := range o.nodeHosts {
			if accounts, receipts, _ := h.node.ledger.Size(); h.node.place.Shard != nil && (accounts > len(o.proxyHosts) || receipts > 0) {
				untidy = h.node
				return false
			}
		}
		return true
	}) {
		accounts, receipts, _ := untidy.ledger.Size()
		o.violate(Unbounded, "%s keeps %d receipts in %d accounts, for %d idle proxies", untidy.name, receipts, accounts, len(o.proxyHosts))
	}
	for _, h := range o.proxyHosts {
		for _, u := range h.proxy.users {
			u.requireHeard(func(*execution) bool { return true })
		}
	}
}

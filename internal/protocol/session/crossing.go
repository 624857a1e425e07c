package session

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file begins and ends a Router's attempts. rounds.go takes their steps.

const (
	// A pipeline is worth an attempt if it changes shards so often. Reads alone need one change less.
	minShardChanges = 3
	// maxSingly is how many commands of a pipeline go one by one after it has met a reservation.
	maxSingly = 16
	// maxGlances is how often a read finds its keys changed before it reserves them.
	maxGlances = 2
	// minLongFrame is a run of commands on one shard that is better sent by itself.
	minLongFrame = 64
	// maxDoublings bounds the patience that an attempt asks for, after earlier ones took too long.
	maxDoublings = 5

	errOverdue = "TRYAGAIN The command was not run: each attempt on its shards took too long, for hold-timeout"
)

// A crossing is a session's attempt at its oldest commands.
type crossing struct {
	job   *Job
	count int
	frame Frame
	// step is that of the round under way, or of the last. It is zero while the job is with Evaluate.
	step    Kind
	parties []party
	home    *party
	// reserves says that it goes by reservations, and not by Glance.
	reserves bool
	// decided says that it has taken effect, so that it must not be tried again.
	decided bool
	// missing counts the steps of the round that have not succeeded, and setback is the gravest answer to those.
	missing int
	setback setback

	// reply is the client's, once it is known, and state is what goes with it.
	reply []byte
	state State
	// pushes may concern what it has read, and so follow the reply.
	pushes []byte
	// bytes counts what shards were sent and have answered.
	bytes int
}

// A party is a share, and what has become of it.
type party struct {
	*Share
	at *shard
	// link is the one of the attempt's beginning. Only Apply may go by a later one.
	link *Link
	// reserved says that it may have a reservation, and recalled that its Await has been told to end.
	reserved, recalled bool
}

type setback struct {
	outcome Outcome
	cause   string
}

// tactics are what a session has learnt from attempts that failed.
type tactics struct {
	// These last until the first command has its reply.
	reserves, ordered, longWay bool
	doublings, changes         int
	// singly counts the commands that must not go as a pipeline, and halvings shortens the next that does.
	singly, halvings int
}

func (t *tactics) finished(commands int) {
	*t = tactics{singly: max(t.singly-commands, 0), halvings: t.halvings}
}

// pipelineOf returns how many of the oldest commands should go as one job, or zero.
func (r *Router) pipelineOf(s *Session) (count int) {
	q := &s.queue
	if q.len() <= minShardChanges || s.tactics.singly > 0 || s.traits&^(LoggedIn|RESP3|Watching|Rewatches) != 0 {
		return 0
	}
	var last *shard
	changes, needed := 0, minShardChanges-1
	for ; count < min(q.len(), maxWindow>>s.tactics.halvings) && len(q.textOf(0, count+1)) <= maxFrameBytes; count++ {
		next, keys := q.at(count), q.slotsOf(count)
		t := r.widen(target{}, keys)
		if next.ran || next.Joins == Never || t.shard == nil || t.nobody || t.several && next.Joins != InPieces || slices.ContainsFunc(keys, r.isUnsettled) {
			break
		}
		if t.several || last != nil && t.shard != last {
			changes++
		}
		if last = t.shard; next.Writes {
			needed = minShardChanges
		}
	}
	if changes < needed {
		return 0
	}
	return count
}

// isUnsettled reports whether the owner of a slot would take no share in it now.
func (r *Router) isUnsettled(slot slots.Slot) bool {
	owner := r.shards[r.owners[slot]-1]
	return !owner.linked || owner.Migrating.Peer(slot) != 0
}

// cross begins an attempt, unless it must wait.
func (r *Router) cross(s *Session, form Form, count int) bool {
	job, commands := &Job{Form: form, Group: r.group, Owner: r.ownerID, Shortcut: form == OneCommand && !s.tactics.longWay}, s.queue.textOf(0, count)
	var exec []byte
	if form == Transaction {
		commands, exec = s.transaction.text, commands
		for _, at := range s.transaction.watched {
			job.Share(at.ID)
		}
	}
	x := &crossing{job: job, count: count}
	if form == Transaction && (s.transaction.lost || s.traits.Has(Spoiled)) {
		job.Shares = nil
	} else if r.outlet.Divide(s, job, commands, exec); job.Refusal != "" {
		job.Shares = nil
	} else if !r.invite(x) || r.yields(s, count) {
		return false
	}
	r.lastFrame++
	s.crossing, s.yieldsTo, x.frame, x.reserves = x, 0, r.lastFrame, job.Writes || s.tactics.reserves
	switch {
	case len(job.Shares) == 0:
		x.step = Conclude
	case x.reserves:
		x.step = Reserve
	default:
		r.round(s, Glance, everyParty)
	}
	return true
}

// invite reports false unless each shard has a link with room.
func (r *Router) invite(x *crossing) bool {
	home := x.job.Home()
	x.parties = make([]party, len(x.job.Shares))
	for i, share := range x.job.Shares {
		at := r.shardOf(share.Shard)
		if !at.linked || r.outlet.Backlogged(at.link, len(share.Body)) {
			return false
		}
		if x.parties[i] = (party{Share: share, at: at, link: at.link}); share == home {
			x.home = &x.parties[i]
		}
	}
	return x.home != nil
}

func (r *Router) ownerID(slot slots.Slot) topology.ShardID {
	if owner := r.include(target{}, slot).shard; owner != nil {
		return owner.ID
	}
	return 0
}

func (r *Router) shardOf(id topology.ShardID) *shard {
	return r.shards[slices.IndexFunc(r.shards, func(at *shard) bool { return at.ID == id })]
}

// patience is long enough for a healthy attempt. Masters ask the home sooner if they lose the proxy's link.
func (r *Router) patience(s *Session) time.Duration {
	return r.group.DownAfter / 2 << s.tactics.doublings
}

// abandon ends an attempt that has had no effect and keeps no reservation. It reports whether another may begin at once.
func (r *Router) abandon(s *Session) bool {
	x, t := s.crossing, &s.tactics
	pipeline := x.job.Form == Pipeline
	switch x.setback.outcome {
	case Failed:
		if t.singly = x.count; !pipeline {
			x.step, x.job.Refusal = Conclude, x.setback.cause
			return true
		}
	case Bulky:
		for t.halvings++; maxWindow>>t.halvings >= x.count; {
			t.halvings++
		}
		if x.count <= 2*minShardChanges {
			t.singly, t.halvings = x.count, t.halvings-1
		}
	case Changed:
		t.changes++
		t.reserves = t.reserves || t.changes >= maxGlances
	case Taken:
		if t.ordered = true; pipeline {
			t.singly = min(x.count, maxSingly)
		}
	case Overdue:
		t.doublings, s.refusal = min(t.doublings+1, maxDoublings), errOverdue
	case Later:
		if t.reserves = false; pipeline {
			t.singly = min(x.count, maxSingly)
		} else {
			s.refusal = x.setback.cause
		}
	}
	r.endCrossing(s)
	return true
}

func (r *Router) endCrossing(s *Session) {
	if len(s.crossing.pushes) > 0 {
		r.outlet.Deliver(s, s.crossing.pushes)
	}
	s.crossing = nil
}

// complete follows the last step of an attempt that has taken effect.
func (r *Router) complete(s *Session) bool {
	x := s.crossing
	reply, rewritten := r.outlet.Combine(s, x.job)
	if x.job.Shortcut && len(reply) == 0 {
		s.tactics.longWay = true
		return r.abandon(s)
	}
	if slices.ContainsFunc(x.parties, func(p party) bool { return p.Wait != nil }) {
		if len(rewritten) > 0 {
			s.queue.rewriteFirst(rewritten)
		}
		return r.await(s)
	}
	return r.reply(s, reply)
}

// reply ends the commands. Unless a step has given the State that follows them, a master may have to.
func (r *Router) reply(s *Session, reply []byte) bool {
	x := s.crossing
	if x.reply = reply; !x.decided && len(x.state) == 0 && s.traits.Has(InMulti|Muted|Tracks) {
		x.step = Conclude
		return true
	}
	r.answer(s, x.home.at)
	return true
}

// answer takes the shard that has the State.
func (r *Router) answer(s *Session, at *shard) {
	x := s.crossing
	if s.traits.Has(Muted) {
		x.reply = nil
	}
	r.outlet.Deliver(s, x.reply)
	r.endCrossing(s)
	watches := s.queue.at(0).Role == Watches
	if place := s.seatAt(at); len(x.state) > 0 && place != nil && place.link != nil && !place.informed && !watches {
		place.informed, place.current = true, true
	} else {
		at = nil
	}
	r.finish(s, x.count, x.state, at)
	if watches && slices.ContainsFunc(x.parties, func(p party) bool { return p.link != p.at.link || x.job.Group != r.group }) {
		s.transaction.lost = true
	}
	s.tactics.halvings = max(s.tactics.halvings-1, 0)
	r.Counts.Crossed++
}

// forget lets a home drop a decision, with the next Tick.
func (r *Router) forget(home *shard, frame Frame) {
	home.forgotten = order.AppendUint64(home.forgotten, uint64(frame))
}

// tellForgotten needs no answer. A home that does not hear it finds out by itself.
func (r *Router) tellForgotten(home *shard) {
	if len(home.forgotten) > 0 && home.linked {
		r.send(home.link, nil, Message{Kind: Forget, Body: home.forgotten})
	}
	home.forgotten = home.forgotten[:0]
}

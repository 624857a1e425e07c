package session

import (
	"slices"

	"github.com/holdfast-kv/holdfast/slots"
)

// Receive takes a message that has come on a link. It keeps none of its bytes.
func (r *Router) Receive(link *Link, m *Message) {
	link.heard = r.now
	s := r.byID[m.Session]
	if link.shard.link != link || s == nil {
		return
	}
	f := s.flightAt(link.shard)
	switch ours := f != nil && f.link == link && f.frame == m.Frame; {
	case m.Kind == Answer && ours && f.inquired && m.Outcome == Later:
		r.putOff(s, f)
	case m.Kind == Answer && ours:
		r.answered(s, f, m)
	case m.Kind == Waiting && ours:
		r.waits(s, f, m)
	case m.Kind == Push:
		r.pushed(s, link, m)
	case m.Kind == Closed && m.Outcome == Unknown:
		r.end(s, MissedMessages)
	case m.Kind == Closed:
		r.end(s, Finished)
	}
}

func (r *Router) waits(s *Session, f *flight, m *Message) {
	if f.waits = true; m.Flags&Blocked != 0 {
		s.stuck, s.resends = false, 0
		r.blocks(s)
	}
	if len(m.Body) > 0 && f.step == 0 {
		s.queue.rewriteFirst(m.Body)
	}
	if r.recall(s); s.leaving {
		r.interrupt(s)
	}
}

func (r *Router) blocks(s *Session) {
	if !s.blocked {
		s.blocked, s.blockedAt = true, r.now
		r.outlet.Deliver(s, nil)
	}
}

func (r *Router) answered(s *Session, open *flight, m *Message) {
	f, listened := *open, s.traits.Has(Listens)
	*open, s.flights = s.flights[len(s.flights)-1], s.flights[:len(s.flights)-1]
	if m.Outcome == Unknown || m.Count > f.count {
		r.end(s, InDoubt)
		return
	}
	if f.inquired {
		r.countInquiry(s, m.Count)
	}
	switch {
	case f.step != 0:
		r.stepped(s, &f, m)
	case m.Count == 0:
		r.refused(s, &f, m)
	case s.gathering != nil:
		r.gathered(s, &f, m)
	case f.picked != nil:
		r.keepReplies(s, &f, m)
	default:
		r.outlet.Deliver(s, m.Body)
		r.finish(s, m.Count, m.Note, f.shard)
		if f.inquired {
			s.unlinked(f)
			r.resumeWatches(s, f.shard)
		}
	}
	if m.Count < f.count && !f.inquired {
		s.window = max(2*m.Count, minWindow)
	} else {
		s.window = min(2*s.window, maxWindow)
	}
	switch {
	case m.Outcome == Ended:
		r.end(s, Finished)
	case f.inquired && !listened && s.traits.Has(Listens):
		// It subscribed in that frame, on a link that is gone.
		r.end(s, MissedMessages)
	case !listened && s.traits.Has(Listens) && len(r.shards) > 1:
		// It subscribed at one shard, and another has been added since.
		r.end(s, MissedMessages)
	case f.inquired:
		r.attach(s, f.shard)
	}
	r.Advance(s)
}

func (r *Router) countInquiry(s *Session, recovered int) {
	if r.Counts.Recovered += int64(recovered); recovered == 0 {
		r.countResend(s)
	}
}

// refused takes an answer by which nothing ran.
func (r *Router) refused(s *Session, f *flight, m *Message) {
	switch first := f.picked == nil || f.picked[0] == 0; {
	case m.Outcome == Ended:
		r.outlet.Deliver(s, m.Body)
	case m.Outcome == Proceed || !first:
	case m.Outcome == Ask && len(s.flights) == 0 && r.importer(f.shard, m) != nil:
		s.asked = r.importer(f.shard, m)
	default:
		s.refusal = string(m.Body)
	}
	// Refilling a transaction's queue may have spoiled it.
	if len(m.Note) > 0 && s.gathering == nil && f.picked == nil {
		r.adopt(s, 0, m.Note, f.shard)
	}
}

// importer returns the shard to which an Ask refers, or nil if the topology does not show that yet.
func (r *Router) importer(source *shard, m *Message) *shard {
	for _, open := range source.Migrating {
		if at := slices.IndexFunc(r.shards, func(other *shard) bool { return other.ID == open.Peer }); open.Slot == m.Slot && at >= 0 {
			return r.shards[at]
		}
	}
	return nil
}

// finish drops the oldest commands, whose replies were delivered. state is empty unless they changed it, at a shard or with nil at all.
func (r *Router) finish(s *Session, count int, state State, at *shard) {
	if len(state) > 0 || s.traits.Has(InMulti|Watching) {
		r.adopt(s, count, state, at)
	}
	r.release(s, count)
	s.queue.drop(count)
	s.tactics.finished(count)
	s.stuck, s.blocked, s.resends = false, false, 0
	r.Counts.Commands += int64(count)
}

func (r *Router) adopt(s *Session, count int, state State, at *shard) {
	if len(state) > 0 {
		s.state = append(s.state[:0], state...)
	}
	before := s.traits
	after, queued, _ := s.state.Parts()
	s.transaction.follow(&s.queue, count, before, after, queued, func(keys []slots.Slot) { r.watch(&s.transaction, keys, at) })
	for i := 0; before.Has(Listens) && !after.Has(Listens) && i < len(s.seats); i++ {
		s.seats[i].heard = 0
	}
	// A frame that ends one transaction and begins the next can leave the same State, with another queue.
	if s.traits = after; len(state) == 0 && !after.Has(InMulti) {
		return
	}
	for i := range s.seats {
		// Shards that push must know at once. The others are told with the next frame.
		if place := &s.seats[i]; place.shard != at {
			if place.outdate(); place.link != nil && (s.named || (before | after).Has(Listens|Tracks)) {
				r.attach(s, place.shard)
			}
		}
	}
}

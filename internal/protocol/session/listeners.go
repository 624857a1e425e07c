package session

import "slices"

// A listener must hear every shard without a gap, or else be closed. Each push tells how far it
// has heard that shard, and after a broken link the next master sends what came after that.

// subscribing reports whether only some shards may have the session's subscriptions.
func (s *Session) subscribing() bool { return s.gathering != nil && s.queue.at(0).Role == Subscribes }

// stateAt returns the State that a shard must take up. One that has changed the subscriptions is ahead of the session.
func (s *Session) stateAt(at *shard) State {
	if s.subscribing() {
		if p := s.gathering.partOf(at); p != nil && len(p.state) > 0 {
			return p.state
		}
	}
	return s.state
}

// closeListeners ends those that listen at a shard, and have or may have a gap there.
func (r *Router) closeListeners(at *shard, hasGap func(*Session) bool) {
	for _, s := range slices.Clone(r.sessions) {
		if traits, _, _ := s.stateAt(at).Parts(); traits.Has(Listens) && hasGap(s) {
			r.end(s, MissedMessages)
		}
	}
}

func (r *Router) closeAllListeners() {
	for _, s := range slices.Clone(r.sessions) {
		if s.subscribing() || s.traits.Has(Listens) {
			r.end(s, MissedMessages)
		}
	}
}

// extendListeners follows the addition of a shard. Its master closes them if they come too late.
// To close them all would make workers such as Celery's reconnect, and run some jobs twice.
func (r *Router) extendListeners(added *shard) {
	for _, s := range r.sessions {
		if s.traits.Has(Listens) {
			s.seats = append(s.seats, seat{shard: added, heard: Founding})
		}
	}
}

// interruptListeners follows the loss of a link.
func (r *Router) interruptListeners(at *shard) {
	r.closeListeners(at, func(s *Session) bool {
		place := s.seatAt(at)
		return place == nil || place.heard == 0
	})
}

// resumeListeners comes with a new link. After a loss, the same position may stand for another message.
func (r *Router) resumeListeners(at *shard) {
	r.closeListeners(at, func(s *Session) bool {
		place := s.seatAt(at)
		if place != nil && place.heard == Founding {
			return false
		}
		return place == nil || !r.canKnow(&flight{shard: at, epoch: place.heardIn, opening: place.opening})
	})
}

// abandonListeners closes them once a shard has been silent for as long as a command would wait.
func (r *Router) abandonListeners() {
	if slices.ContainsFunc(r.shards, func(at *shard) bool { return !at.linked && r.awake-at.unlinkedAt >= r.options.HoldTimeout }) {
		r.closeAllListeners()
	}
}

func (r *Router) pushed(s *Session, link *Link, m *Message) {
	if place := s.seatAt(link.shard); place != nil && m.Heard != 0 {
		place.heard, place.heardIn, place.opening = m.Heard, link.Greeting.Epoch, link.opening
	}
	switch {
	case len(m.Body) == 0:
	case s.gathering != nil && s.gathering.partOf(link.shard) != nil:
		// It follows that shard's reply, which the client does not have yet.
		if p := s.gathering.partOf(link.shard); len(p.pushes) > maxHeldPushBytes {
			r.end(s, MissedMessages)
		} else {
			p.pushes = append(p.pushes, m.Body...)
		}
	case s.traits.Has(Listens | Tracks | RESP3):
		if r.push(s, m.Body); s.crossing != nil && len(s.crossing.pushes) > maxHeldPushBytes+len(m.Body) {
			r.end(s, MissedMessages)
		}
	}
}

// push keeps an invalidation behind the reply of an attempt, which may have read that key earlier.
func (r *Router) push(s *Session, output []byte) {
	if x := s.crossing; x != nil && x.step != Await {
		x.pushes = append(x.pushes, output...)
	} else {
		r.outlet.Deliver(s, output)
	}
}

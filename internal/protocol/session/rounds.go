package session

import "slices"

// An attempt goes in rounds, each of which sends one step to some shards and waits for all of them.
//
//	To read:  Glance, Confirm, and perhaps Evaluate.
//	To write: Reserve, perhaps Evaluate, Decide at the home, and Apply. Before the decision, Release gives up.
//
// A command that blocks then has an Await, and a new attempt.

func everyParty(*party) bool { return true }

// proceed follows a round. It reports false if the session must wait for something else.
func (r *Router) proceed(s *Session) bool {
	x := s.crossing
	switch failed := x.missing > 0; {
	case x.step == 0:
		return false
	case x.step == Apply:
		return r.apply(s)
	case x.step == Conclude:
		return r.conclude(s)
	case x.step == Await:
		return r.awaited(s)
	case x.step == Release:
		return r.abandon(s)
	case failed:
		r.round(s, Release, func(p *party) bool { return p.reserved })
	case x.step == Glance && s.queue.at(0).Role == Watches:
		return r.complete(s)
	case x.step == Glance:
		r.round(s, Confirm, everyParty)
	case x.step == Reserve && slices.ContainsFunc(x.parties, func(p party) bool { return x.mustReserve(&p) }):
		r.reserve(s)
	case x.step == Decide:
		// A shortcut that finds nothing is no progress.
		x.decided, s.stuck = true, s.stuck && x.job.Shortcut
		r.round(s, Release, func(p *party) bool { return p.reserved && !p.applies() })
		r.applyRound(s)
	case x.job.Evaluates:
		x.step = 0
		r.outlet.Evaluate(s, x.job)
	default:
		return r.evaluated(s)
	}
	return true
}

// Evaluated follows Divider.Evaluate.
func (r *Router) Evaluated(s *Session, job *Job) {
	if s.crossing != nil && s.crossing.job == job {
		r.evaluated(s)
		r.Advance(s)
	}
}

func (r *Router) evaluated(s *Session) bool {
	x := s.crossing
	switch r.noteLateness(s); {
	case x.job.Refusal != "":
		x.step, x.missing, x.setback = Reserve, 1, setback{Failed, x.job.Refusal}
	case x.reserves && s.isForsaken():
		x.step, x.missing, x.setback = Reserve, 1, setback{}
	case x.reserves:
		r.round(s, Decide, func(p *party) bool { return p == x.home })
	case slices.ContainsFunc(x.parties, func(p party) bool { return len(p.Effects) > 0 }):
		s.tactics.reserves = true
		return r.abandon(s)
	default:
		return r.complete(s)
	}
	return true
}

// mustReserve spares the last shard if that is the home and has nothing to show. It takes its keys as it decides.
func (x *crossing) mustReserve(p *party) bool {
	return !p.reserved && (p.Share != x.home.Share || p.Shows || x.home != &x.parties[len(x.parties)-1])
}

func (p *party) applies() bool { return p.Runs || len(p.Effects) > 0 }

func (p *party) owes() bool { return p.reserved && p.applies() }

// isBeyondKnowing reports whether a shard may have applied its part and lost all trace of that. The masters still see the attempt through.
func (r *Router) isBeyondKnowing(p *party) bool {
	return p.at.removed || p.at.linked && !r.canKnow(&flight{shard: p.at, epoch: p.link.Greeting.Epoch, opening: p.link.opening})
}

// reserve asks all shards at once. After that has met another attempt, it asks one after another, and waits at each.
func (r *Router) reserve(s *Session) {
	x, count := s.crossing, 0
	for i := range x.parties {
		if x.mustReserve(&x.parties[i]) {
			count++
		}
	}
	if x.job.Form != Pipeline && count == 1 {
		s.tactics.ordered = true
	}
	asked := false
	r.round(s, Reserve, func(p *party) bool {
		wanted := x.mustReserve(p) && !(asked && r.queues(s))
		asked = asked || wanted
		return wanted
	})
}

// queues reports whether a Reserve may wait for its keys.
func (r *Router) queues(s *Session) bool { return s.tactics.ordered && s.crossing.job.Form != Pipeline }

// round sends a step to the parties that want it. One whose link is gone counts as failed.
func (r *Router) round(s *Session, step Kind, wants func(*party) bool) {
	x := s.crossing
	if x.step, x.missing = step, 0; step != Release {
		x.setback = setback{}
	}
	for i := range x.parties {
		if p := &x.parties[i]; wants(p) {
			if x.missing++; p.link == p.at.link {
				r.sendStep(s, p.at, r.describe(s, p))
			}
		}
	}
}

func (r *Router) describe(s *Session, p *party) Message {
	x := s.crossing
	m, terms := Message{Kind: x.step}, Terms{Home: x.home.Shard, Patience: r.patience(s), Waits: r.queues(s)}
	switch x.step {
	case Glance:
		m.Body = p.Body
	case Reserve:
		m.Body, m.Note = p.Body, terms.append(nil)
	case Decide:
		if m.Body, terms.Reserved = p.Body, p.reserved; p.reserved {
			m.Body = p.Effects
		}
		for _, other := range x.parties {
			if other.Share != p.Share && other.applies() {
				terms.Parts = append(terms.Parts, Part{other.Shard, other.Effects})
			}
		}
		m.Note = terms.append(nil)
	case Await:
		m.Body, m.Waited = p.Wait, r.now.Sub(s.blockedAt)
	}
	if p.Covers {
		m.Layout = layoutOf(x.job.Group.Shard(p.Shard))
	}
	return m
}

// sendStep is launch for a step, which needs the session's State but not its queue.
func (r *Router) sendStep(s *Session, to *shard, m Message) {
	if place := s.seatAt(to); place == nil || !place.informed {
		r.attach(s, to)
	}
	m.Frame, m.Flags = s.crossing.frame, Bare
	s.crossing.bytes += len(m.Body)
	s.flights = append(s.flights, flight{
		frame: m.Frame, shard: to, step: m.Kind, writes: m.Kind == Decide, link: to.link, epoch: to.link.Greeting.Epoch, opening: to.link.opening, count: 1,
	})
	r.send(to.link, s, m)
}

// stepped takes the answer to a step.
func (r *Router) stepped(s *Session, f *flight, m *Message) {
	x := s.crossing
	if x.bytes += len(m.Body); len(m.Note) > 0 {
		// That master is ahead of the session until the client has its reply, which may be never.
		x.state = slices.Clone(m.Note)
		s.seatAt(f.shard).outdate()
	}
	if f.step == Conclude {
		r.concluded(s, f.shard, m)
		return
	}
	p := &x.parties[slices.IndexFunc(x.parties, func(p party) bool { return p.at == f.shard })]
	if m.Count == 0 {
		if p.reserved = p.reserved && f.step != Release; f.step != Release && gravity[m.Outcome] > gravity[x.setback.outcome] {
			x.setback = setback{m.Outcome, string(m.Body)}
		}
		return
	}
	switch x.missing--; f.step {
	case Glance:
		body, size := slices.Clone(m.Body), 0
		if p.Shows {
			size = r.outlet.ReplyBytes(body)
		}
		p.Values, p.Replies = body[:size], body[size:]
	case Reserve:
		p.Values, p.reserved = slices.Clone(m.Body), true
	case Decide, Apply:
		p.Replies, p.reserved = slices.Clone(m.Body), false
	case Release:
		p.reserved = false
	case Await:
		x.reply = slices.Clone(m.Body)
	}
}

// gravity says which of a round's refusals decides what follows.
var gravity = map[Outcome]int{Changed: 1, Taken: 2, Bulky: 3, Later: 4, Overdue: 5, Failed: 6}

func (r *Router) applyRound(s *Session) {
	x := s.crossing
	x.step = Apply
	for i := range x.parties {
		if p := &x.parties[i]; p.owes() && p.at.linked && !r.isBeyondKnowing(p) {
			r.sendStep(s, p.at, Message{Kind: Apply, Body: p.Effects})
		}
	}
}

// apply goes on until each shard has answered. The attempt has taken effect, so no error can stand for its reply.
func (r *Router) apply(s *Session) bool {
	x := s.crossing
	switch {
	case !slices.ContainsFunc(x.parties, func(p party) bool { return p.owes() }):
		if slices.ContainsFunc(x.parties, func(p party) bool { return p.Share != x.home.Share && p.applies() }) {
			r.forget(x.home.at, x.frame)
		}
		return r.complete(s)
	case slices.ContainsFunc(x.parties, func(p party) bool { return p.owes() && r.isBeyondKnowing(&p) }):
		r.end(s, InDoubt)
		return false
	case x.setback.outcome != Later:
		if r.applyRound(s); len(s.flights) > 0 {
			return true
		}
	}
	x.setback = setback{}
	return r.linger(s)
}

// linger is hold for an attempt that no error may answer.
func (r *Router) linger(s *Session) bool {
	if r.outOfPatience(s) {
		r.end(s, InDoubt)
	} else {
		r.park(s)
	}
	return false
}

// conclude has any master end the command, which is harmless to repeat.
func (r *Router) conclude(s *Session) bool {
	x, to := s.crossing, r.firstLinked()
	if x.home != nil && x.home.at.linked {
		to = x.home.at
	}
	if to == nil {
		r.endCrossing(s)
		return r.hold(s)
	}
	m := Message{Kind: Conclude, Note: []byte(x.job.Refusal)}
	if x.job.Form == Transaction {
		m.Count = 1
	}
	r.sendStep(s, to, m)
	return true
}

func (r *Router) concluded(s *Session, at *shard, m *Message) {
	x := s.crossing
	if m.Count == 0 {
		return
	} else if x.reply == nil {
		x.reply = m.Body
	}
	r.answer(s, at)
}

// await blocks a command at the shards of its keys. They only say when another attempt is worth it.
func (r *Router) await(s *Session) bool {
	x := s.crossing
	if len(x.pushes) > 0 {
		r.outlet.Deliver(s, x.pushes)
	}
	x.pushes, x.state, x.decided = nil, nil, false
	r.blocks(s)
	r.round(s, Await, func(p *party) bool { return p.Wait != nil })
	r.recall(s)
	return true
}

// recall ends the other waits once one has ended. A master can end only one that has begun.
func (r *Router) recall(s *Session) {
	x, waiting := s.crossing, 0
	if x == nil || x.step != Await {
		return
	}
	for _, p := range x.parties {
		if p.Wait != nil {
			waiting++
		}
	}
	for i := range x.parties {
		p := &x.parties[i]
		if f := s.flightAt(p.at); f != nil && f.waits && !p.recalled && (s.leaving || len(s.flights) < waiting) {
			p.recalled = true
			r.send(f.link, s, Message{Kind: Recall, Frame: f.frame})
		}
	}
}

func (r *Router) awaited(s *Session) bool {
	x := s.crossing
	switch {
	case x.reply != nil:
		return r.reply(s, x.reply)
	case s.leaving:
		r.end(s, Finished)
		return false
	}
	s.tactics = tactics{}
	return r.abandon(s)
}

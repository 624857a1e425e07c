package sim

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file takes a seat through the steps of an attempt, as the dispatcher does.

// A sighting is what a Glance has seen.
type sighting struct {
	keys  keySet
	scope session.Scope
	data  data
}

func scopeOf(keys keySet, whole bool) session.Scope {
	scope := session.Scope{Whole: whole}
	for k := range keys.all {
		scope.Keys = append(scope.Keys, session.KeyOf(k.name(), k.slot()))
	}
	return scope
}

func (n *node) reservations() *session.Reservations { return &n.ledger.Reservations }

func (s *seat) attempt() session.Attempt {
	return session.Attempt{Account: s.greeting.Account, Frame: s.frame.Frame}
}

var later = session.Message{Outcome: session.Later, Body: []byte("TRYAGAIN")}

// takeStep answers the frame, unless that waits.
func (s *seat) takeStep() {
	var refusal *session.Message
	switch s.frame.Kind {
	case session.Confirm:
		refusal = s.confirm()
	case session.Apply, session.Release:
		refusal = s.endReservation()
	case session.Conclude:
		s.concludeCommand()
	case session.Await:
		refusal = s.await()
	default:
		refusal = s.takeShare()
	}
	if s.waiting {
		return
	} else if refusal != nil {
		s.progress.Refuse(*refusal)
		s.replies, s.ends = nil, false
	}
	s.progress.Ran(len(s.replies))
	s.answer()
}

func (s *seat) takeShare() *session.Message {
	terms, err := session.ParseTerms(s.frame.Note)
	if err != nil && s.frame.Kind != session.Glance {
		panic(err)
	}
	if terms.Reserved {
		return s.decideReserved(&terms)
	}
	part, logs := s.shareIn(s.frame.Body), s.frame.Kind != session.Glance
	if part.db = s.db; part.Form == session.Transaction {
		part.keys |= s.watched
	}
	scope := scopeOf(part.keys, part.whole)
	if refusal := s.admitShare(part, logs); refusal != nil {
		s.waiting = false
		return refusal
	}
	switch {
	case s.frame.Kind == session.Reserve && !terms.Waits:
		if !s.reservations().Grants(scope, nil) {
			s.reach(reserveRefused, nil)
			return &session.Message{Outcome: session.Taken}
		}
	case s.frame.Kind == session.Reserve && !s.reservations().Grants(scope, &s.turn),
		s.frame.Kind != session.Reserve && !s.reservations().Admit(scope, &s.turn):
		s.oracle.queues(part.job, s.shard)
		return s.awaitTurn()
	}
	s.waiting = false
	if refusal := s.examine(part); refusal != nil {
		return refusal
	}
	switch s.frame.Kind {
	case session.Glance:
		s.runShare(part, 0)
		s.sighting, s.ends = sighting{part.keys, scope, s.data}, part.requests[0].verb == watchBoth
	case session.Reserve:
		s.logFor(s.reservations().Reserve(&session.Reservation{
			Attempt: s.attempt(), Session: s.id, Home: terms.Home, Patience: terms.Patience, Scope: scope, Work: s.number(part),
		}), false)
		part.reservedAt = append(part.reservedAt, s.shard)
		s.reach(keysReserved, s.host)
	default:
		return s.decide(part, &terms)
	}
	return nil
}

func (s *seat) admitShare(part share, logs bool) *session.Message {
	switch {
	case s.gate != s.termGate, !s.leased(), part.keys&^(s.own&^s.held) != 0, part.whole && s.held != 0,
		logs && (s.refusesWrites() || s.place.Paused), !s.hasLayout():
		return &later
	case s.faulty && s.chance(s.setup.bulky/2) && part.Form == session.Pipeline:
		return &session.Message{Outcome: session.Bulky}
	case s.faulty && s.chance(s.setup.bulky/4) && logs:
		s.reach(shareRefused, nil)
		return &session.Message{Outcome: session.Failed, Body: []byte("OOM")}
	}
	return nil
}

// awaitTurn gives up after a while, and otherwise returns nil.
func (s *seat) awaitTurn() *session.Message {
	if !s.waiting {
		s.waiting, s.waitedFrom = true, s.now
		s.reach(turnAwaited, nil)
	} else if s.waiting = s.now < s.waitedFrom+s.span(1); !s.waiting {
		return &later
	}
	return nil
}

// examine looks at the watched keys, and shows the values that a job needs.
func (s *seat) examine(part share) *session.Message {
	if part.Form == session.Transaction && !s.watchesHold() {
		s.reach(execDeclined, nil)
		return &session.Message{Outcome: session.Failed}
	}
	if part.Evaluates || part.Form == session.Transaction {
		e := s.newFragment(part, part.requests[0])
		for k := range part.keys.all {
			s.access(e, k, false)
		}
		s.replies = e.appendLine(s.replies, replyMark, 0)
	}
	return nil
}

func (s *seat) newFragment(part share, r *request) *execution {
	e := s.newExecution(r, succeeded)
	e.job, e.db, e.keys, e.queue = part.job, part.db, part.keys, part.queue
	return e
}

// runShare leaves its writes bound to what follows them in the log. It returns the fragments.
func (s *seat) runShare(part share, effects keySet) (fragments []*execution) {
	for _, r := range part.requests {
		e, commands := s.newFragment(part, r), []*request{r}
		if part.Form == session.Transaction {
			commands = part.queue
		}
		for k := range effects.all {
			s.access(e, k, true)
		}
		for _, command := range commands {
			keyless := !verbs[command.verb].keyed && verbs[command.verb].Reach != session.AllSlots
			if !part.Evaluates && (!keyless || part.home) {
				s.run(e, command, part.keys)
			}
		}
		if len(e.accesses) > 0 || part.Form != session.Pipeline {
			fragments, s.replies = append(fragments, e), e.appendLine(s.replies, replyMark, 0)
		}
	}
	return fragments
}

func (s *seat) confirm() *session.Message {
	seen := &s.sighting
	if s.gate != s.termGate || !s.leased() || seen.keys&^(s.own&^s.held) != 0 || seen.scope.Whole && s.held != 0 || !s.hasLayout() {
		return &later
	}
	unchanged := true
	for k := range key(keyCount) {
		unchanged = unchanged && (s.data[k] == seen.data[k] || !seen.keys.has(k) && !seen.scope.Whole)
	}
	if !s.reservations().Confirms(seen.scope, unchanged) {
		s.reach(glanceOutdated, nil)
		return &session.Message{Outcome: session.Changed}
	}
	return nil
}

func (s *seat) mayLogStep() bool { return s.mayLog(s.termGate) && !s.refusesWrites() }

func (s *seat) decideReserved(terms *session.Terms) *session.Message {
	if r := s.reservations().Find(s.attempt()); r == nil {
		return &session.Message{Outcome: session.Overdue}
	} else if s.mayLogStep() {
		return s.decide(s.shareIn(r.Work), terms)
	}
	return &later
}

func (s *seat) decide(part share, terms *session.Terms) *session.Message {
	anchor := slots.Slot(0)
	for _, owned := range s.place.Shard.Slots {
		anchor = owned.First
	}
	for k := range part.keys.all {
		anchor = k.slot()
	}
	record, decided := s.ledger.Decide(s.attempt(), anchor, terms)
	if !decided {
		s.reach(decisionBarred, nil)
		return &session.Message{Outcome: session.Overdue}
	}
	s.logFor(record, true)
	part.decidedBy, part.decidedIn = s.shard, s.greeting.Epoch
	var effects keySet
	if terms.Reserved {
		effects = effectsIn(s.frame.Body)
	}
	fragments := s.runShare(part, effects)
	if s.ends = true; part.Form == session.Transaction {
		s.endTransaction()
	}
	if record != nil || slices.ContainsFunc(fragments, (*execution).hasEffect) {
		s.signStep(s.id, fragments, s.news(&s.unsigned))
	}
	s.reach(attemptDecided, s.host)
	return nil
}

func effectsIn(body []byte) keySet {
	if len(body) == 0 {
		return 0
	}
	return keySet(body[0])
}

// logFor logs a record that has been applied, and has the answer wait for it.
func (s *seat) logFor(record session.Record, bound bool) {
	if record != nil {
		s.append(entry{record: record, bound: bound})
		s.offset, s.logged = s.log.end(), s.frame.Frame
	}
}

func (s *seat) signStep(id session.ID, fragments []*execution, state session.State) {
	var signing session.Progress
	var positions [][]session.Position
	for _, e := range fragments {
		positions = append(positions, s.post(e))
	}
	signing.Begin(s.greeting.Account, &session.Message{Session: id, Frame: s.frame.Frame})
	s.logReceipt(signing.Sign(nil, &s.ledger, nil, s.replies, state))
	for i, e := range fragments {
		for _, position := range positions[i] {
			s.broadcast(e, position)
		}
	}
	if s.conn != nil {
		s.snipe(false)
	}
}

func (s *seat) endReservation() *session.Message {
	if !s.mayLogStep() {
		s.reservations().Abandon(s.attempt())
		return &later
	}
	r, record := s.reservations().End(s.attempt())
	switch {
	case s.frame.Kind == session.Release && r != nil:
		s.append(entry{record: record})
	case s.frame.Kind == session.Release:
	case r != nil:
		db := s.db
		s.logFor(record, true)
		s.signStep(r.Session, s.runShare(s.shareIn(r.Work), effectsIn(s.frame.Body)), nil)
		s.db = db
		s.reach(partApplied, s.host)
	default:
		answer := s.ledger.Applied(s.greeting.Account, s.frame)
		if s.replies, s.offset = answer.Body, s.log.end(); answer.Outcome == session.Unknown && s.conn != nil {
			return &answer
		}
		s.reach(partRecalled, nil)
	}
	return nil
}

func (s *seat) concludeCommand() {
	if s.ends, s.replies = true, []byte{declinedMark, '\n'}; len(s.frame.Note) > 0 {
		s.replies[0] = refusedMark
	}
	if s.frame.Count > 0 {
		s.endTransaction()
	}
}

func (s *seat) await() *session.Message {
	keys, ready := s.shareIn(s.frame.Body).keys, false
	for k := range keys.all {
		ready = ready || s.data[k].len()%2 == 1
	}
	switch waiting := s.waiting; {
	case s.gate != s.termGate || keys&^s.own != 0:
		s.waiting = false
		return &later
	case s.frame.Waited >= s.span(popSpan) || waiting && s.now >= s.waitedFrom+s.span(popSpan)-s.frame.Waited:
		s.waiting, s.replies = false, []byte{declinedMark, '\n'}
	case ready:
		s.waiting = false
		s.reach(awaitEnded, nil)
		return &session.Message{}
	default:
		s.wait(session.Blocked)
	}
	return nil
}

package sim

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// popSpan is the timeout of a pop, in multiples of down-after-milliseconds.
const popSpan = 0.6

// A seat is one session on a link. It drives a session.Progress, as the dispatcher does.
type seat struct {
	*tunnel
	id       session.ID
	detached bool
	// refused says that the master has closed the session.
	refused bool

	profile
	queue []*request
	// watched are the keys that had the values in seen. outdated says that another shard has lost a watch.
	watched keySet
	seen    data
	// resumed are those of them that were watched on an earlier link.
	resumed  keySet
	outdated bool
	// told is the State as it was last put in words. unanswered and unsigned say who lacks that.
	told                 session.State
	unanswered, unsigned bool

	// frame is nil unless one is under way. Its replies wait for offset, and pushes for them.
	frame    *session.Message
	progress session.Progress
	todo     []*request
	replies  []byte
	offset   log.Offset
	pushes   []heldMessage
	// waiting says that the first command does, since waitedFrom.
	waiting    bool
	waitedFrom time.Duration
	turn       session.Turn

	// ends says that a step has ended its command. logged is the frame of its last reservation or decision.
	ends     bool
	logged   session.Frame
	sighting sighting
}

// A profile is what a State says, besides the length of the queue.
type profile struct {
	traits    session.Traits
	db        int
	watchedIn session.Frame
	// since has the watched keys of all shards, unless unnoted is set.
	since   [keyCount]session.Moment
	unnoted bool
}

func (s *seat) state() session.State {
	details := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, uint32(s.db)), uint64(s.watchedIn))
	traits := s.traits&^session.Rewatches | session.LoggedIn
	if s.watchedIn != 0 {
		if details = s.appendWatches(details); !s.unnoted {
			traits |= session.Rewatches
		}
	}
	return session.AppendState(nil, traits, len(s.queue), details)
}

// news returns the State, unless someone has it already.
func (s *seat) news(lacks *bool) session.State {
	if now := s.state(); !slices.Equal(now, s.told) {
		s.told, s.unanswered, s.unsigned = now, true, true
	}
	if !*lacks {
		return nil
	}
	*lacks, s.unsigned = false, false
	return s.told
}

func (s *seat) take(m *session.Message) {
	switch {
	case m.Kind == session.Detach:
		s.detach()
	case s.refused:
	case m.Kind == session.Recall:
		if s.waiting && s.frame.Frame == m.Frame {
			s.progress.Refuse(session.Message{})
			s.answer()
		}
	case m.Kind == session.Interrupt:
		if s.waiting && s.frame.Frame == m.Frame {
			s.reach(waitInterrupted, nil)
			s.progress.Refuse(session.Message{Outcome: session.Ended})
			s.answer()
		}
	case s.frame != nil:
		panic("a proxy sent a session more while it had a frame under way")
	case m.Kind == session.Attach:
		s.attach(m.Note)
		s.resumeListening(m)
	case m.Kind == session.Run:
		s.begin(m)
	case m.Kind.IsStep():
		s.frame, s.replies, s.ends = m, nil, false
		s.progress.Begin(s.greeting.Account, m)
		s.proceed()
	}
}

func (s *seat) detach() {
	s.detached = true
	s.reservations().Leave(&s.turn)
	s.reservations().Abandon(session.Attempt{Account: s.greeting.Account, Frame: s.logged})
}

// attach restores no subscriptions.
func (s *seat) attach(state session.State) {
	traits, _, details := state.Parts()
	if len(details) == 0 {
		s.endTransaction()
		s.unanswered = s.told != nil
		return
	}
	if watchedIn := session.Frame(binary.BigEndian.Uint64(details[4:])); watchedIn != s.watchedIn {
		s.watched, s.resumed, s.watchedIn, s.outdated = 0, 0, watchedIn, false
	}
	s.resumeWatches(traits, details[12:])
	s.traits = traits&^session.Listens | traits&s.traits&session.Listens
	s.db, s.queue = int(binary.BigEndian.Uint32(details)), nil
	s.told, s.unanswered, s.unsigned = state, false, false
}

func (s *seat) begin(run *session.Message) {
	requests := s.requestsIn(run.Body)
	if run.Count > 0 {
		s.reach(queueRefilled, nil)
	}
	s.frame, s.queue, s.todo, s.replies = run, append(s.queue, requests[:run.Count]...), requests[run.Count:], nil
	s.outdated = s.outdated || run.Flags&session.Lost != 0
	s.progress.Begin(s.greeting.Account, run)
	s.proceed()
}

// proceed runs the frame as far as it can. Others may have a turn between two commands.
func (s *seat) proceed() {
	if s.frame.Kind.IsStep() && !s.over && !s.detached {
		s.takeStep()
		return
	}
	for !s.over && !s.detached {
		if len(s.todo) == 0 || !s.progress.Admits(verbs[s.todo[0].verb].Writes, len(s.replies)) {
			s.answer()
			return
		}
		if !s.todo[0].chains() {
			s.settle()
		}
		if s.try(s.todo[0]) {
			return
		}
		s.progress.Ran(len(s.replies))
		if s.todo, s.waiting = s.todo[1:], false; s.faulty && s.chance(s.setup.stumble/8) {
			s.settle()
			s.after(s.upTo(s.span(pick(s.world, 0.002, 0.02, 0.3))), s.proceed)
			return
		}
	}
}

func (s *seat) answer() {
	s.settle()
	s.reservations().Leave(&s.turn)
	var state session.State
	if s.frame.Kind == session.Run || s.ends {
		state = s.news(&s.unanswered)
	}
	m := *s.progress.Answer(s.replies, state)
	if s.frame.Kind == session.Run && m.Count > 0 && m.Count < len(s.frame.Body)/4-s.frame.Count {
		s.reach(frameCutShort, nil)
	}
	s.unsent = append(append(s.unsent, heldMessage{&m, s.offset, m.Count > 0 && s.frame.Kind.AwaitsInSync()}), s.pushes...)
	s.frame, s.pushes, s.waiting, s.mayDrop = nil, nil, false, true
}

// needs returns the keys of a request, whether it reaches any, and whether it may log.
func (s *seat) needs(r *request) (keys keySet, whole, logs bool) {
	switch r.verb {
	case getAll, putAll:
		return s.own | s.held, true, r.verb == putAll
	case execute:
		for _, inner := range s.queue {
			// Only a broken variant queues an EXEC.
			if inner.verb != execute {
				more, reaches, writes := s.needs(inner)
				keys, whole, logs = keys|more, whole || reaches, logs || writes
			}
		}
		return keys | s.watched, whole, logs
	}
	return r.keys(), false, verbs[r.verb].Writes
}

func (s *seat) hasLayout() bool {
	return s.frame.Layout == 0 || s.frame.Layout == session.LayoutOf(new(slots.SetOf(s.place.Shard.Slots...)))
}

// try runs a request or turns it away, or else reports that it waits.
func (s *seat) try(r *request) (waits bool) {
	keys, whole, logs := s.needs(r)
	switch {
	case s.traits.Has(session.InMulti) && r.verb != execute && r.verb != discard:
		s.queue = append(s.queue, r)
		s.reply(s.newExecution(r, queued))
	case s.gate != s.termGate, keys&^(s.own|s.held) != 0, logs && s.refusesWrites(),
		!s.hasLayout(), s.waiting && (!s.leased() || s.turn.Queued()) && s.now > s.waitedFrom+s.span(1):
		s.reach(commandTurnedAway, nil)
		s.progress.Refuse(session.Message{Outcome: session.Later, Body: []byte("TRYAGAIN")})
	case !s.waiting && (r.verb == get || r.verb == getAll || r.verb == execute) && s.faulty && s.chance(s.setup.bulky):
		// Its link has a backlog.
		s.progress.Refuse(session.Message{Outcome: session.Proceed})
	case (keys != 0 || logs) && !s.leased(), keys&s.held != 0, logs && s.place.Paused:
		return s.wait(0)
	case !s.reservations().Admit(scopeOf(keys, whole), &s.turn):
		return s.wait(0)
	case verbs[r.verb].Role == session.Waits && r.effectsOn(&s.data) == 0 && (!s.waiting || s.now < s.waitedFrom+s.span(popSpan)-s.frame.Waited):
		return s.wait(session.Blocked)
	default:
		e := s.newExecution(r, succeeded)
		s.run(e, r, keys)
		s.reply(e)
	}
	return false
}

// wait ends the frame instead, unless the command is its first.
func (s *seat) wait(flags session.Flags) bool {
	if s.progress.Count() > 0 {
		s.progress.Stop()
		return false
	}
	if !s.waiting {
		s.waiting, s.waitedFrom = true, s.now
		s.unsent = append(s.unsent, heldMessage{Message: &session.Message{Kind: session.Waiting, Flags: flags, Session: s.id, Frame: s.frame.Frame}})
	}
	return true
}

func (s *seat) newExecution(r *request, outcome result) *execution {
	e := &execution{number: len(s.traffic.executions), request: r, node: s.node, shard: s.shard, db: s.db, result: outcome, before: s.data}
	s.traffic.executions = append(s.traffic.executions, e)
	return e
}

// run is for the execution's own request, or one that it had queued. It leaves out the keys that are not here.
func (s *seat) run(e *execution, r *request, here keySet) {
	switch r.verb {
	case get, put, putIfEven, getBoth, putBoth:
		for k := range (r.keys() & here).all {
			s.access(e, k, r.verb == put || r.verb == putBoth || r.verb == putIfEven && s.data[k].len()%2 == 0)
		}
	case pop, move, popEither:
		effects := r.effectsOn(&s.data) & here
		for k := range (r.keys() & here).all {
			s.access(e, k, effects.has(k))
		}
		if effects != 0 && s.waiting {
			s.reach(popWoken, nil)
		}
	case getAll, putAll:
		for k := range key(keyCount) {
			if s.own.has(k) {
				s.access(e, k, r.verb == putAll)
			}
		}
	case selectDB:
		s.db = r.number
	case watch, watchBoth:
		for k := range (r.keys() & here).all {
			s.noteWatch(k)
			if s.access(e, k, false); !s.watched.has(k) {
				s.watched, s.seen[k], s.watchedIn, s.traits = s.watched|1<<k, s.data[k], cmp.Or(s.watchedIn, s.frame.Frame), s.traits|session.Watching
			}
		}
	case multi:
		s.traits |= session.InMulti
	case execute:
		s.exec(e, here)
	case unwatch, discard:
		s.endTransaction()
	case publish:
		e.messages++
	case subscribe:
		s.beginListening(r)
	}
}

func (s *seat) exec(e *execution, here keySet) {
	defer s.endTransaction()
	for k := range s.watched.all {
		s.access(e, k, false)
	}
	if e.keys = s.watched; !s.watchesHold() {
		s.reach(execDeclined, nil)
		e.result = declined
		return
	}
	e.queue = s.queue
	for _, r := range s.queue {
		// Only a broken variant queues an EXEC.
		if r.verb != execute {
			s.run(e, r, here)
		}
	}
}

func (s *seat) endTransaction() {
	s.traits &^= session.InMulti | session.Watching
	s.queue, s.watched, s.resumed, s.watchedIn, s.outdated = nil, 0, 0, 0, false
	s.since, s.unnoted = [keyCount]session.Moment{}, false
}

// access leaves a write bound to what follows it in the log.
func (s *seat) access(e *execution, k key, isWrite bool) {
	c := &command{world: s.world, key: k, isWrite: isWrite, result: s.data[k], claim: e.request.claims[k]}
	if s.oracle.ran(s.node, c); isWrite {
		s.clients.writes++
		c.result = c.result.append(s.clients.writes)
		// A loss may bring back a reservation, whose part then runs again.
		if c.result.by, c.result.pardons = e, c.claim.pardons; e.job != nil {
			c.result.pardons = e.request.claims[k].pardons
		}
		s.append(entry{key: k, from: s.data[k], to: c.result, bound: true})
	}
	e.accesses, s.offset = append(e.accesses, c), max(s.offset, s.lastWrite[k], s.gate.Inherited)
}

func (s *seat) reply(e *execution) {
	start, r := len(s.replies), e.request
	if s.options.Trace != nil {
		s.logf(s.process, "u%d: %v, result %d", s.id, e, e.result)
	}
	if e.result == queued {
		s.replies = e.appendLine(s.replies, replyMark, 0)
	} else {
		s.replies = e.appendLine(s.replies, replyMark, r.padding)
	}
	if !e.hasEffect() {
		return
	}
	if r.chains() && (s.progress.Owes() || s.chance(0.5)) {
		if s.progress.Owes() {
			s.reach(receiptShared, nil)
		}
		s.progress.Owe(len(s.replies))
		return
	}
	positions := s.post(e)
	s.logReceipt(s.progress.Sign(nil, &s.ledger, s.replies[:start], s.replies[start:], s.news(&s.unsigned)))
	r.oversized = len(s.replies) > maxReceiptBytes
	for _, position := range positions {
		s.broadcast(e, position)
	}
	s.snipe(r.oversized)
}

// settle ends a chain of writes that share a receipt.
func (s *seat) settle() {
	if s.progress.Owes() {
		s.logReceipt(s.progress.Settle(nil, &s.ledger, s.replies, s.news(&s.unsigned)))
		s.snipe(false)
	}
}

func (s *seat) logReceipt(record session.Record) {
	s.oracle.logged(s.node, record)
	s.append(entry{record: record})
	s.offset = s.log.end()
}

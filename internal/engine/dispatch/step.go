package dispatch

import (
	"errors"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file takes a session through the steps of an attempt, up to its decision. step_apply.go has those after it.

// A step is the running one, or the last.
type step struct {
	// kind is zero for a Run.
	kind session.Kind
	note []byte
	// executes says that a Conclude is for an EXEC.
	executes bool
	// ends says that the step has ended its command, and so answers with the State.
	ends bool
	// body is in the session's input.
	body []byte
	// sighting is what the last Glance, Decide or Apply has seen.
	sighting struct {
		frame session.Frame
		scope session.Scope
		stamp uint32
	}
	// logged is the frame of the last reservation or decision.
	logged session.Frame
}

// maxPipelineReplyBytes keeps the replies to a pipeline's share well within a receipt.
const maxPipelineReplyBytes = 4 << 20

var (
	stepSpec = &Spec{Flags: Write, fullName: "step"}

	errChanged  error = detour{outcome: session.Changed}
	errTaken    error = detour{outcome: session.Taken}
	errOverdue  error = detour{outcome: session.Overdue}
	errBulky    error = detour{outcome: session.Bulky}
	errDeclined error = detour{outcome: session.Failed}
	errOnPause  error = detour{session.Later, resp.Error("TRYAGAIN The command was not run: one of its shards has been paused for hold-timeout")}
	errNoRoom   error = detour{session.Later, resp.Error("TRYAGAIN The command was not run: the reservations of one of its shards have been full for hold-timeout")}
)

const errHugeShare = resp.Error("ERR The command was not run: its keys are on several shards, and more than 256 MB of it are for one of them")

// A task is a share, with what it needs in order to run.
type task struct {
	*Share
	plan
	scope session.Scope
	// bytes is the size of a reservation's commands and effects.
	bytes int
	// swaps says that it has a SWAPDB.
	swaps bool
}

func (s *Session) attempt() session.Attempt {
	return session.Attempt{Account: s.term.Account, Frame: s.frame}
}

// takeStep is Run for a step.
func (s *Session) takeStep() {
	cl, c := s.client, &s.client.call
	cl.batch.empty()
	cl.BeginBatch()
	defer cl.EndBatch()
	c.frame = frame{Spec: stepSpec, Reply: c.Reply}
	var err error
	switch s.step.kind {
	case session.Confirm:
		err = s.confirm()
	case session.Apply, session.Release:
		err = s.endReservation()
	case session.Conclude:
		s.concludeCommand()
	default:
		err = s.takeShare()
	}
	if cl.leaveQueue(); err == nil && s.step.kind.AwaitsInSync() && c.state.Async && !s.standsIn {
		err = s.awaitInSync()
	}
	if err != nil {
		s.refuseStep(err)
	}
	s.progress.Ran(len(c.Reply.Buffer))
	if cl.profile.Tracking.On {
		cl.engine.Tracker.trim()
	}
	c.Args, c.keys, s.step.body = nil, nil, nil
}

func (s *Session) refuseStep(err error) {
	if _, ok := errors.AsType[detour](err); !ok {
		err = detour{session.Failed, err}
	}
	s.client.call.replyStart, s.step.ends = 0, false
	s.turnsAway(err)
}

func (s *Session) takeShare() (err error) {
	var terms session.Terms
	if s.step.kind == session.Reserve || s.step.kind == session.Decide {
		if terms, err = session.ParseTerms(s.step.note); err != nil {
			return err
		}
	}
	if terms.Reserved {
		return s.decideReserved(&terms)
	}
	share, err := parseShare(s.step.body)
	if err != nil {
		return err
	}
	t, err := s.planShare(share)
	if err == nil {
		err = s.screenShare(share)
	}
	switch {
	case err != nil:
	case s.step.kind == session.Glance:
		err = s.glance(t)
	case s.step.kind == session.Reserve:
		err = s.reserve(t, &terms)
	case s.step.kind == session.Decide:
		err = s.decide(t, &terms)
	default:
		return s.await(t)
	}
	if _, goesBack := errors.AsType[detour](err); err != nil && !goesBack && share.Form == session.Transaction {
		err = resp.Errorf("EXECABORT Transaction discarded because of: %s", withoutGenericCode(err))
	}
	return err
}

// planShare finds the keys, among them those that a transaction watches.
func (s *Session) planShare(share *Share) (*task, error) {
	cl, t := s.client, &task{Share: share}
	e, b := cl.engine, &cl.batch
	if err := s.planRuns(t, share.Runs); err != nil {
		return nil, err
	}
	for _, args := range share.Checks {
		spec := e.Table.Resolve(args)
		if spec == nil || !spec.Accepts(len(args)) {
			return nil, errMalformedShare
		}
		if spec.Flags.Has(DenyOOM) || e.receives(spec, args) {
			t.flags |= DenyOOM
		}
	}
	for _, view := range share.Views {
		if view.DB < SelectedDB || view.DB >= e.Data.Databases() {
			return nil, e.ErrNoDatabase("of its proxy")
		}
		b.keys = append(b.keys, e.Data.Locate(view.Key))
	}
	if share.Form == session.Transaction {
		for key := range cl.transaction.watches {
			b.keys = append(b.keys, e.Data.Locate([]byte(key.name)))
		}
	}
	t.keys, t.scope.Keys = b.keys, make([]session.Key, len(b.keys))
	for i, key := range t.keys {
		t.addSlot(key.Slot())
		t.scope.Keys[i] = scopeKey(key)
	}
	// No one node has all keys of a slot that is open, which crossSlot makes it refuse.
	t.crossSlot, t.stripes = true, max(t.stripes, 1)
	b.prefetchBuckets(e.Data, cl.profile.DB)
	return t, nil
}

// receives reports whether a command may bring this shard a value from another.
func (e *Engine) receives(spec *Spec, args [][]byte) bool {
	keys, _ := spec.KeyArgs(args, nil)
	return len(keys) > 1 && slices.ContainsFunc(keys, func(key KeyArg) bool {
		return key.Flags&(Update|Insert) != 0 && has(e.State().Owned, slots.Of(args[key.Index]))
	})
}

func (s *Session) planRuns(t *task, runs [][][]byte) error {
	t.spec, t.lacks = stepSpec, ^Flags(0)
	for _, args := range runs {
		var p plan
		if s.client.plan(&p, args); p.spec == nil || !p.spec.Accepts(len(args)) || p.spec.Run == nil {
			return errMalformedShare
		}
		// A script cannot be refused at its first write, since other shards may have done their part by then.
		if p.flags.Has(Scripting) {
			if p.flags = p.spec.Refine(args, p.flags); p.flags.Has(MayReplicate) && !p.flags.Has(Write) {
				p.flags |= DenyOOM
			}
		}
		p.nest()
		t.stripes, t.flags = t.stripes|p.stripes, t.flags|p.flags&DenyOOM
		t.scope.Whole = t.scope.Whole || p.flags.reachesAnyKey()
		t.swaps = t.swaps || p.spec.fullName == "swapdb"
	}
	return nil
}

// screenShare settles all that ACL has to say.
func (s *Session) screenShare(share *Share) (err error) {
	cl, c := s.client, &s.client.call
	outer, selected := c.frame, c.DB()
	defer func() { c.frame = outer }()
	for _, commands := range [...][][][]byte{share.Checks, share.Runs} {
		db := selected
		for _, args := range commands {
			spec := cl.engine.Table.Resolve(args)
			c.frame = frame{Args: args, Spec: spec, Reply: outer.Reply, nested: true}
			// Each command of a pipeline has its own refusal, and its own entry in ACL LOG.
			screen := func() {
				if share.Form == session.Pipeline && cl.Check(cl.profile.User, spec, args) != nil {
					err = errDeclined
				} else {
					err = cl.screen(&plan{spec: spec, demand: demand{flags: spec.Flags}}, args)
				}
			}
			if db == selected {
				screen()
			} else {
				c.In(db, screen)
			}
			if err != nil {
				return err
			}
			db = cl.engine.selectedAfter(spec, args, db)
		}
	}
	return nil
}

// perform runs work under a task's stripes, once enter lets it. It waits only for reservations.
func (s *Session) perform(t *task, enter func(*State) error, work func() error) error {
	cl, c := s.client, &s.client.call
	if t.flags.Has(Write) {
		cl.makeRoom(&t.plan, cl.memoryLimit(cl.engine.Settings.Get()))
	}
	var until time.Time
	for {
		if err := cl.lock(&t.plan); err != nil {
			return err
		}
		state := cl.engine.State()
		c.keys = t.keys
		err := enter(state)
		if err == nil {
			c.begin(t.stripes, state)
			return s.work(work)
		}
		switch cl.engine.Data.Unlock(t.stripes); {
		case errors.Is(err, errHeld):
			return errElsewhere
		case errors.Is(err, errPaused):
			return errOnPause
		case errors.Is(err, errNoLease):
			return errLeaderless
		case !errors.Is(err, errReserved):
			return err
		}
		if err := cl.awaitTurn(&until); err != nil {
			return err
		}
	}
}

func (s *Session) work(work func() error) error {
	cl, c := s.client, &s.client.call
	c.inShare = true
	err := work()
	if c.inShare = false; len(c.ready) > 0 {
		cl.claimed = c.held
		cl.engine.Blocker.claims.add(c.held)
	}
	c.commit(nil)
	cl.serveWaiters()
	cl.awaitReplyAfter()
	return err
}

// admitShare is Client.admit for a task. It does not look at reservations.
func (s *Session) admitShare(t *task, state *State) error {
	e := s.client.engine
	if err := s.client.admit(&t.demand, state); err != nil {
		return err
	}
	if t.scope.Whole && state.Transit != nil && state.Transit.Held != nil || t.swaps && !e.maySwap(state) {
		return errElsewhere
	}
	return nil
}

// passing is the enter of a task that, like any command, needs its keys only while it runs.
func (s *Session) passing(t *task) func(*State) error {
	return func(state *State) error {
		err := s.admitShare(t, state)
		if table := &s.client.engine.Receipts.Reservations; err == nil && !table.Idle() && !table.Admit(t.scope, &s.client.turn) {
			return errReserved
		}
		return err
	}
}

func (s *Session) glance(t *task) error {
	c := &s.client.call
	t.flags = ReadOnly
	return s.perform(t, s.passing(t), func() error {
		if err := s.examine(t); err != nil {
			return err
		}
		s.runShare(t.Runs, t.Form == session.Pipeline)
		if t.Form == session.Pipeline && len(c.Reply.Buffer) > maxPipelineReplyBytes {
			return errBulky
		}
		if s.sight(t.scope); len(t.Runs) == 1 && c.engine.Table.Resolve(t.Runs[0]).fullName == "watch" {
			s.endCommand(false)
		}
		return nil
	})
}

func (s *Session) sight(scope session.Scope) {
	seen := &s.step.sighting
	seen.frame, seen.scope, seen.stamp = s.frame, scope, s.client.engine.stamp(scope)
}

func (s *Session) unchanged() bool {
	seen := &s.step.sighting
	return seen.frame == s.frame && seen.stamp == s.client.engine.stamp(seen.scope)
}

func stripesOf(scope session.Scope) (stripes keyspace.Stripes) {
	if scope.Whole {
		return keyspace.AllStripes
	}
	for _, key := range scope.Keys {
		stripes |= keyspace.StripeOf(key.Slot())
	}
	return max(stripes, 1)
}

func (s *Session) confirm() error {
	cl, scope := s.client, s.step.sighting.scope
	enter := func(state *State) error {
		switch {
		case state.Gate != s.term.Gate || !cl.hasLease(state):
			return errLeaderless
		case !state.keepsAll(scope, s.layout):
			return errElsewhere
		case !cl.engine.Receipts.Reservations.Confirms(scope, s.unchanged()):
			return errChanged
		}
		return nil
	}
	return s.perform(&task{plan: plan{spec: stepSpec, demand: demand{stripes: stripesOf(scope)}}}, enter, func() error { return nil })
}

// keepsAll reports whether no other shard can have written any of these keys.
func (s *State) keepsAll(scope session.Scope, layout session.Layout) bool {
	t := s.Transit
	for _, key := range scope.Keys {
		if slot := key.Slot(); !has(s.Owned, slot) || t != nil && (has(t.Held, slot) || t.Migrating[slot] != nil) {
			return false
		}
	}
	return (layout == 0 || layout == s.layout) && (!scope.Whole || t == nil || t.Held == nil)
}

// examine is the last chance to refuse a share. It writes the values that the share asks for.
func (s *Session) examine(t *task) error {
	c := &s.client.call
	c.stopClock()
	if t.Form == session.Transaction && !s.client.transaction.watchesHold() {
		return errDeclined
	}
	if len(t.Views) > 0 {
		if err := c.show(t.Share, t.flags.Has(Write)); err != nil {
			return err
		}
	}
	if !t.flags.Has(Write) {
		return nil
	}
	if t.Form == session.Pipeline && c.rehearse(t.Runs) > maxPipelineReplyBytes {
		return errBulky
	}
	return c.budget.affordCommands(t.Runs, t.flags, len(s.step.body))
}

func (s *Session) reserve(t *task, terms *session.Terms) error {
	cl, c, table := s.client, &s.client.call, &s.client.engine.Receipts.Reservations
	if t.flags |= Write; len(s.step.body)+cl.engine.addSources(t.Runs) > session.MaxReservedBytes-1<<20 {
		return errHugeShare
	}
	enter := func(state *State) error {
		switch err := s.admitShare(t, state); {
		case err != nil:
			return err
		case !terms.Waits && !table.Grants(t.scope, nil):
			return errTaken
		case terms.Waits && !table.Grants(t.scope, &cl.turn):
			return errReserved
		}
		return nil
	}
	return s.perform(t, enter, func() error {
		if err := s.examine(t); err != nil {
			return err
		}
		k := work{instant: c.instant, db: c.DB(), resp3: c.Reply.RESP3, noTouch: cl.profile.NoTouch, user: cl.profile.User.Name, runs: t.Runs}
		record := table.Reserve(&session.Reservation{
			Attempt: s.attempt(), Session: session.ID(cl.Conn.ID()), Home: terms.Home, Patience: terms.Patience, Scope: t.scope, Work: k.encode(),
		})
		if record == nil {
			return errNoRoom
		}
		s.step.logged = s.frame
		c.logRecord(&c.memo, record)
		return nil
	})
}

// decide is for a home without a reservation.
func (s *Session) decide(t *task, terms *session.Terms) error {
	c := &s.client.call
	t.flags |= Write
	return s.perform(t, s.passing(t), func() error {
		if err := s.examine(t); err != nil {
			return err
		} else if err := s.commitPoint(t.scope, terms); err != nil {
			return err
		}
		s.runShare(t.Runs, false)
		s.endCommand(t.Form == session.Transaction)
		if s.sight(t.scope); c.affected || len(terms.Parts) > 0 {
			s.signStep(session.ID(s.client.Conn.ID()), s.unsignedState(s.client.Replies, s.client.Caching))
		}
		return nil
	})
}

func (s *Session) commitPoint(scope session.Scope, terms *session.Terms) error {
	c := &s.client.call
	anchor, found := slots.Slot(0), len(scope.Keys) > 0
	if found {
		anchor = scope.Keys[0].Slot()
	} else if c.state.Owned != nil && (c.state.Transit == nil || c.state.Transit.Held == nil) {
		for anchor = range c.state.Owned.All() {
			found = true
			break
		}
	}
	if !found {
		return errElsewhere
	}
	record, decided := c.engine.Receipts.Decide(s.attempt(), anchor, terms)
	if !decided {
		return errOverdue
	}
	s.step.logged = s.frame
	c.logRecord(&c.priorMemo, record)
	return nil
}

func (s *Session) awaitInSync() error {
	cl := s.client
	cl.EndBatch()
	cl.stepAside()
	if s.term.AwaitInSync(cl.engine.Log.End()) != nil {
		s.term.Break()
		return detour{outcome: session.Unknown}
	}
	return nil
}

func (s *Session) concludeCommand() {
	cl, c := s.client, &s.client.call
	switch {
	case !cl.Authenticated():
		c.fail(errNoAuth)
	case s.step.executes && cl.transaction.spoiled:
		c.fail(errSpoiled)
	case len(s.step.note) > 0:
		c.fail(resp.Error(s.step.note))
	default:
		c.Reply.NullArray()
	}
	s.endCommand(s.step.executes)
}

// endCommand leaves the session as the end of Client.Run would. The proxy drops a reply that is not wanted.
func (s *Session) endCommand(executes bool) {
	cl := s.client
	if s.step.ends = true; executes {
		cl.transaction.Discard()
	}
	cl.Replies, cl.Caching = cl.Replies.next(), false
	cl.batch.finished++
}

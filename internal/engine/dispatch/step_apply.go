package dispatch

import (
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// This file ends reservations. maxmemory, ACL and slots were settled when each was made, so only a
// master that may log nothing at all, or that has no memory left at all, puts one off.

var errNotReserved = errors.New("the attempt has no reservation here")

// planReserved returns the task of the attempt's reservation, or errNotReserved.
func (s *Session) planReserved(effects *Effects) (*task, *work, error) {
	r := s.client.engine.Receipts.Reservations.Find(s.attempt())
	if r == nil {
		return nil, nil, errNotReserved
	}
	k, err := parseWork(r.Work)
	t := &task{Share: &Share{Runs: k.runs}, scope: r.Scope, bytes: len(r.Work) + len(s.step.body)}
	if err == nil {
		err = errors.Join(s.planRuns(t, k.runs), s.planRuns(t, effects.Commands))
	}
	t.flags, t.stripes = Write, t.stripes|stripesOf(r.Scope)
	return t, &k, err
}

// mayLog is the enter of these steps.
func (s *Session) mayLog(state *State) error {
	switch cl := s.client; {
	case state.Gate != s.term.Gate || !cl.hasLease(state):
		return errLeaderless
	case state.Paused || cl.engine.activePause() != nil:
		return errOnPause
	case state.RefuseWrites != nil:
		return detour{session.Later, state.RefuseWrites}
	}
	return nil
}

// awaitMemory puts a reserved task off while it would end the process. It may pass maxmemory.
func (s *Session) awaitMemory(t *task) error {
	budget := &s.client.call.budget
	if budget.underway = true; budget.affordCommands(t.Runs, Write|DenyOOM, t.bytes) != nil {
		return detour{session.Later, errExhausted}
	}
	budget.settled = true
	return nil
}

func (s *Session) decideReserved(terms *session.Terms) error {
	effects, err := parseEffects(s.step.body)
	if err != nil {
		return err
	}
	t, k, err := s.planReserved(&effects)
	if errors.Is(err, errNotReserved) {
		return errOverdue
	} else if err != nil {
		return err
	}
	return s.perform(t, s.mayLog, func() error {
		if err := s.awaitMemory(t); err != nil {
			return err
		} else if err := s.commitPoint(t.scope, terms); err != nil {
			return err
		}
		s.runReserved(k, &effects)
		s.endCommand(s.client.profile.InMulti)
		s.sight(t.scope)
		s.signStep(session.ID(s.client.Conn.ID()), s.unsignedState(s.client.Replies, s.client.Caching))
		return nil
	})
}

// endReservation takes Apply and Release.
func (s *Session) endReservation() error {
	c, table, applies := &s.client.call, &s.client.engine.Receipts.Reservations, s.step.kind == session.Apply
	effects, err := parseEffects(s.step.body)
	if err != nil {
		return detour{session.Unknown, err}
	}
	t, k, err := s.planReserved(&effects)
	if err == nil {
		err = s.perform(t, s.mayLog, func() error {
			if applies {
				if err := s.awaitMemory(t); err != nil {
					return err
				}
			}
			r, record := table.End(s.attempt())
			if r == nil {
				return errNotReserved
			} else if !applies {
				// Nobody need wait for it: a reservation that comes back is given up again.
				c.logAside(record)
				return nil
			}
			c.logRecord(&c.priorMemo, record)
			c.In(k.db, func() { s.runReserved(k, &effects) })
			s.sight(t.scope)
			s.signStep(r.Session, nil)
			return nil
		})
	}
	switch _, goesBack := errors.AsType[detour](err); {
	case !applies:
		table.Abandon(s.attempt())
		return err
	case errors.Is(err, errNotReserved):
		return s.recallReplies()
	case err != nil && !goesBack:
		return detour{session.Later, err}
	}
	return err
}

// recallReplies answers an Apply that an earlier link, or the home, has got ahead of. That may still be running.
func (s *Session) recallReplies() error {
	cl, c := s.client, &s.client.call
	return s.perform(&task{plan: plan{spec: stepSpec, demand: demand{stripes: keyspace.AllStripes}}}, s.mayLog, func() error {
		c.DependOnLog()
		answer := cl.engine.Receipts.Applied(s.term.Account, &session.Message{Session: session.ID(cl.Conn.ID()), Frame: s.frame})
		if answer.Outcome == session.Unknown && !s.standsIn {
			return detour{outcome: session.Unknown}
		}
		c.Reply.Raw(answer.Body)
		// Nobody has tracked what those replies show.
		cl.sendInvalidation(nil, c.holdReply())
		return nil
	})
}

func (s *Session) runReserved(k *work, effects *Effects) {
	c := &s.client.call
	c.instant, c.now = k.instant, k.instant/1e6
	if err := c.replay(effects.Commands); err != nil {
		c.engine.Logger.Error("a command that a proxy worked out has failed", "cause", err)
	}
	for _, event := range effects.Events {
		c.In(event.DB, func() { c.Notify(event.Key, event.Class, event.Name) })
	}
	s.runShare(k.runs, false)
}

// runShare writes a reply for each command. With bounded it stops once they are too large for a pipeline.
func (s *Session) runShare(runs [][][]byte, bounded bool) {
	c := &s.client.call
	c.budget.underway, c.budget.admitted = true, true
	for _, args := range runs {
		spec := c.engine.Table.Resolve(args)
		switch {
		case bounded && len(c.Reply.Buffer) > maxPipelineReplyBytes:
			return
		case c.lastScript != nil && c.lastScript.abandoned:
			c.refuse(spec, errAbandoned, c.Reply)
		default:
			_ = c.invoke(spec, args, c.Reply) // The error is in the reply.
			s.client.batch.current = spec
		}
	}
}

// replay runs commands of a log in the middle of a call. They have no replies and notify nobody.
func (c *Call) replay(commands [][][]byte) (err error) {
	if len(commands) == 0 {
		return nil
	}
	cl, from := c.client, c.client.origin
	cl.origin, c.quiet = fromLoader, true
	var dropped resp.Writer
	c.In(c.DB(), func() {
		for _, args := range commands {
			_ = c.invoke(c.engine.Table.Resolve(args), args, &dropped) // The client keeps the first failure.
			dropped.Rewind(0)
		}
	})
	err, cl.origin, cl.failure, c.quiet = cl.failure, from, nil, false
	return err
}

// logRecord makes a record of the Reservations one of the call's memos.
func (c *Call) logRecord(memo *[]byte, record session.Record) {
	if c.Logging() {
		*memo = append(*memo, record...)
	}
}

// logAside logs a record for which no reply waits.
func (c *Call) logAside(record session.Record) {
	if c.Logging() {
		c.stamp()
		c.engine.Log.Append(log.AnyDB, log.AnyDB, log.AppendMemo(nil, record, false))
		c.client.logged = true
	}
}

// signStep gives the step's replies a receipt, for the session that began the attempt.
func (s *Session) signStep(id session.ID, state session.State) {
	c, ledger := &s.client.call, &s.client.engine.Receipts
	var signing session.Progress
	if signing.Begin(s.term.Account, &session.Message{Session: id, Frame: s.frame}); c.Reply.Full() {
		c.memo = ledger.Void(c.memo, s.term.Account, id, s.frame)
	} else {
		c.memo = signing.Sign(c.memo, ledger, nil, c.Reply.Buffer, state)
	}
	// A script that was stopped has had its effects dropped, and the node is about to exit.
	if !c.Logging() || c.lastScript != nil && c.lastScript.abandoned {
		c.memo, c.priorMemo = resp.Recycle(c.memo), resp.Recycle(c.priorMemo)
	}
}

// StandIn returns a session that has no proxy and is no client, for Obey.
func (e *Engine) StandIn(conn *server.Conn, term Term) *Session {
	cl := e.welcome(conn)
	cl.session = &Session{client: cl, term: term, send: func(server.Hold, *session.Message) {}, standsIn: true}
	return cl.session
}

// Obey applies a part, unless that has been done. The caller must then see the log committed by the in-sync set.
func (s *Session) Obey(order session.Order) error {
	cl, e := s.client, s.client.engine
	s.term.Account = order.Account
	if r := e.Receipts.Reservations.Find(order.Attempt); r != nil {
		k, err := parseWork(r.Work)
		if err != nil {
			return err
		}
		// A user that is gone leaves its scripts the rights of a new one: none.
		user := e.Users.Get(k.user)
		if user == nil {
			user = e.Users.Nobody(k.user)
		}
		cl.Update(func(p *Profile) { p.User, p.NoTouch = user, k.noTouch })
		cl.Conn.SetRESP3(k.resp3)
	}
	copy(s.Load(len(order.Effects)), order.Effects)
	s.Plan(&session.Message{Kind: session.Apply, Flags: session.Bare, Frame: order.Frame})
	s.Run()
	var outcome error
	s.Answer(func(_ server.Hold, m *session.Message) {
		if m.Count == 0 {
			outcome = errNotWritable
		}
	})
	return outcome
}

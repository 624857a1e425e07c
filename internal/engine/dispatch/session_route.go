package dispatch

import (
	"errors"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/slots"
)

// A detour sends a session's command back to its proxy, with no reply and no effect. The client
// sees cause only if the command gets no further in hold-timeout.
type detour struct {
	outcome session.Outcome
	cause   error
}

func (detour) Error() string { return "the command goes back to its proxy" }

var (
	errLeaderless error = detour{session.Later, resp.Error("MASTERDOWN The command was not run: its shard has had no master for hold-timeout")}
	errElsewhere  error = detour{session.Later, errStillMoving}
	errBacklog    error = detour{session.Later, resp.Error("TRYAGAIN The command was not run: other clients' large replies have filled the proxy's link for hold-timeout")}
	// The proxy hears of this only after the backlog, and so need not pause.
	errBehindBacklog error = detour{outcome: session.Proceed}
)

const (
	errStillMoving = resp.Error("TRYAGAIN The command was not run: its slots have been on the move for hold-timeout")
	errOtherShard  = resp.Error("ERR Script attempted to access a key of another shard. Give its keys one hash tag, as in {user1}:name")
)

// turnsAway ends the frame at the running command if an error is one that another attempt may cure.
func (s *Session) turnsAway(err error) bool {
	c, refusal := &s.client.call, session.Message{Outcome: session.Later}
	// A script can return any text.
	if errors.Is(err, ErrRoleChanged) && c.Spec.Flags.Has(Blocking) {
		err = errLeaderless
	} else if open, ok := errors.AsType[redirection](err); ok {
		// The slot is open, and its keys move one by one.
		if err = errElsewhere; strings.HasPrefix(open.Error(), "ASK ") && s.step.kind == 0 {
			err, refusal.Slot = detour{session.Ask, errStillMoving}, s.client.batch.plans[s.client.batch.next-1].slot
		}
	}
	d, ok := errors.AsType[detour](err)
	if !ok {
		return false
	}
	if refusal.Outcome = d.outcome; d.cause != nil {
		refusal.Body = []byte(resp.OneLine(string(resp.AsError(d.cause))))
	}
	c.Reply.Rewind(c.replyStart)
	s.progress.Refuse(refusal)
	return true
}

// admit takes the place of Client.route. It also holds back what a failover may yet allow.
func (s *Session) admit(d *demand, state *State) error {
	if err := s.route(d, state); err != nil {
		return err
	}
	// A script in a transaction would meet the refusal when it is too late to go back.
	if state.RefuseWrites != nil && state.HasReplicas && (d.flags.Has(Write) || d.flags.Has(RunsQueue) && d.flags.Has(MayReplicate)) {
		return detour{session.Later, state.RefuseWrites}
	}
	if state.Transit != nil && state.Transit.Held != nil && !s.eachSlot(func(slot slots.Slot) bool { return !state.Transit.Held.Has(slot) }) {
		if !s.client.hasLease(state) {
			return errNoLease
		}
		return errHeld
	}
	// In a cluster, PUBLISH logs only for a session.
	if d.flags.Has(MayReplicate) && !s.client.hasLease(state) {
		return errNoLease
	}
	if d.flags.Has(ReadOnly | Scripting | RunsQueue) {
		return s.checkBacklog()
	}
	return nil
}

// checkBacklog pauses a link as a pipeline is paused. Each of its many sessions may ask for a copy of one huge value.
func (s *Session) checkBacklog() error {
	limit := s.client.engine.Settings.Get().UnreadReplyLimit()
	switch leaving, waiting := s.term.Backlog(); {
	case limit == 0 || leaving+waiting <= limit:
		return nil
	case leaving >= waiting:
		return errBehindBacklog
	}
	return errBacklog
}

// route lets a session use all slots of the shard together.
func (s *Session) route(d *demand, state *State) error {
	if state.Gate != s.term.Gate {
		return errLeaderless
	}
	if state.Slots == nil {
		return nil
	}
	if s.layout != 0 && s.layout != state.layout || s.barsWatch() {
		return errElsewhere
	}
	t := state.Transit
	// No one node has all keys of an open slot, so none could use them with others, or see them change.
	needsWhole := t != nil && (d.crossSlot || s.client.call.Spec.fullName == "watch" || d.flags.Has(RunsQueue) && s.client.transaction.watchedIn != 0)
	here := s.eachSlot(func(slot slots.Slot) bool {
		if needsWhole && (t.Migrating[slot] != nil || t.Importing[slot]) {
			return false
		}
		return state.Owned.Has(slot) || s.client.visits(&demand{slot: slot}, state)
	})
	if !here {
		return errElsewhere
	}
	return nil
}

func (s *State) findLayout() session.Layout {
	if s.Owned == nil {
		return 0
	}
	layout := session.LayoutOf(s.Owned)
	if s.Transit != nil {
		for slot := range s.Transit.Migrating {
			layout = layout.Migrating(slot)
		}
	}
	return layout
}

// eachSlot reports whether all slots of the running command, or of its transaction, pass a test.
func (s *Session) eachSlot(test func(slots.Slot) bool) bool {
	var room [8]slots.Slot
	found := s.client.transaction.slots
	if !s.client.call.Spec.Flags.Has(RunsQueue) || !s.client.transaction.Begun() {
		found = s.appendSlots(room[:0])
	}
	for _, slot := range found {
		if !test(slot) {
			return false
		}
	}
	return true
}

// appendSlots appends those of the running command. A session listens to shard channels at every master.
func (s *Session) appendSlots(found []slots.Slot) []slots.Slot {
	c := &s.client.call
	if c.Spec.Flags.Has(WhileSubscribed) {
		return found
	}
	if c.Spec.SessionSlot != nil {
		if slot, ok := c.Spec.SessionSlot(c.Args); ok {
			found = append(found, slot)
		}
	}
	for _, key := range c.keys {
		if len(found) == 0 || found[len(found)-1] != key.Slot() {
			found = append(found, key.Slot())
		}
	}
	return found
}

// screenKeys is for the commands of a session's script, which has all stripes.
func (s *Session) screenKeys(spec *Spec, args [][]byte) error {
	b := &s.client.batch
	b.found, _ = spec.KeyArgs(args, reuse(b.found))
	for _, key := range b.found {
		if !s.client.call.serves(slots.Of(args[key.Index])) {
			return errOtherShard
		}
	}
	return nil
}

// TermEnded returns once a term is over, or done is closed.
func (e *Engine) TermEnded(term Term, done <-chan struct{}) {
	for {
		changed := e.changed.Next()
		if e.State().Gate != term.Gate {
			return
		}
		select {
		case <-changed:
		case <-done:
			return
		}
	}
}

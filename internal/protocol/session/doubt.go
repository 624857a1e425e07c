package session

import "slices"

// settleDoubts asks about the frames whose links broke. It asks the shard that they were sent to,
// wherever their slots are now, and nothing else of the session runs before it knows.
func (r *Router) settleDoubts(s *Session) {
	s.flights = slices.DeleteFunc(s.flights, func(f flight) bool {
		harmless := f.link == nil && !f.writes
		if harmless {
			r.countResend(s)
		}
		return harmless
	})
	for i := range s.flights {
		switch f := &s.flights[i]; {
		case f.link != nil:
		case f.shard.removed || f.shard.linked && !r.canKnow(f) || !f.shard.linked && r.outOfPatience(s):
			r.end(s, InDoubt)
			return
		case f.shard.linked:
			f.link, f.inquired = f.shard.link, true
			inquiry := Message{Kind: Inquire, Frame: f.frame}
			if f.epoch != f.link.Greeting.Epoch {
				inquiry.Flags = Inherited
			}
			r.send(f.link, s, inquiry)
		default:
			r.park(s)
		}
	}
}

const (
	// maxResends ends the attempts at a command that is itself what breaks each link.
	maxResends    = 100
	errLinkBreaks = "ERR The command was not run: the proxy's link to its master broke at each attempt"
)

// countResend follows a frame that was lost before it had any effect.
func (r *Router) countResend(s *Session) {
	r.Counts.Resent++
	if s.resends++; s.resends > maxResends {
		s.refusal, s.stuck, s.stuckAt = errLinkBreaks, true, r.awake-r.options.HoldTimeout
	}
}

// putOff leaves a frame in doubt, to be asked about again.
func (r *Router) putOff(s *Session, f *flight) {
	if f.link = nil; r.outOfPatience(s) {
		r.end(s, InDoubt)
	} else {
		r.park(s)
	}
}

// canKnow reports whether the lack of a receipt would prove that a frame has had no effect.
func (r *Router) canKnow(f *flight) bool {
	link, lostAt := f.shard.link, f.shard.EmptyLoss
	if loss := r.group.LossOf(f.shard.ID); loss != nil {
		lostAt = max(lostAt, loss.Epoch)
	}
	return link.opening == f.opening && (link.Greeting.Epoch == f.epoch || lostAt <= f.epoch)
}

// outOfPatience is for a session that gets nowhere.
func (r *Router) outOfPatience(s *Session) bool {
	if !s.stuck {
		s.stuck, s.stuckAt = true, r.awake
	}
	return r.awake-s.stuckAt >= r.options.HoldTimeout
}

const errNoMaster = "MASTERDOWN The command was not run: its shard has had no master that the proxy can reach for hold-timeout"

// hold has the first command wait, or fails it if it has waited too long. It reports whether there may be another to try.
func (r *Router) hold(s *Session) bool {
	if !r.outOfPatience(s) {
		r.park(s)
		return false
	}
	first, refusal := s.queue.at(0), s.refusal
	if s.gathering != nil && first.Writes {
		r.end(s, InDoubt)
		return false
	}
	if refusal == "" {
		refusal = errNoMaster
	}
	r.Counts.TimedOut++
	if !s.traits.Has(Muted) {
		r.outlet.Deliver(s, []byte("-"+refusal+"\r\n"))
	}
	// Later commands would not do what the client meant.
	if first.Role >= Stateful || s.traits.Has(InMulti|Muted) {
		r.end(s, Finished)
		return false
	}
	r.endGathering(s)
	r.release(s, 1)
	s.refusal, s.blocked, s.resends, s.yieldsTo = "", false, 0, 0
	s.queue.drop(1)
	s.tactics.finished(1)
	return true
}

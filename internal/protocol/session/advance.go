package session

import "github.com/holdfast-kv/holdfast/slots"

const (
	// A frame has up to maxWindow commands, and ends with the one that passes maxFrameBytes.
	minWindow, maxWindow = 4, 2048
	maxFrameBytes        = 256 << 10
)

// A target is where some keys are: nowhere in particular, on one shard, on several, or in a slot that none owns.
type target struct {
	shard           *shard
	several, nobody bool
}

func (r *Router) include(t target, slot slots.Slot) target {
	if r.owners[slot] == 0 {
		t.nobody = true
	} else if owner := r.shards[r.owners[slot]-1]; t.shard == nil {
		t.shard = owner
	} else if t.shard != owner {
		t.several = true
	}
	return t
}

func (r *Router) widen(t target, keys []slots.Slot) target {
	for _, slot := range keys {
		t = r.include(t, slot)
	}
	return t
}

// Advance sends a session's next frames, if it may.
func (r *Router) Advance(s *Session) {
	r.noteLateness(s)
	if r.claim(s); len(s.flights) > 0 {
		r.settleDoubts(s)
		r.recall(s)
	}
	for !s.ended && len(s.flights) == 0 {
		if s.crossing != nil {
			if !r.proceed(s) {
				return
			}
			continue
		}
		r.deliverKept(s)
		r.claim(s)
		asked := s.asked
		s.asked = nil
		switch r.noteLateness(s); {
		case s.Idle() && s.leaving, s.dismissed && s.gathering == nil && len(s.queue.replies) == 0:
			r.end(s, Finished)
		case s.Idle():
			s.stuck = false
			return
		case s.isForsaken():
			r.end(s, Finished)
		case r.outlet.Congested(s):
			r.release(s, len(s.claims))
			r.park(s)
			return
		case s.refusal == "" && r.beginRound(s, asked):
		case !r.hold(s):
			return
		}
	}
}

// beginRound reports whether the first command has got any further.
func (r *Router) beginRound(s *Session, asked *shard) bool {
	switch first := s.queue.at(0); {
	case first.Reach == AllSlots && first.Writes && len(r.shards) > 1 && !s.traits.Has(InMulti):
		return r.cross(s, OneCommand, 1)
	case s.gathering != nil, first.Reach >= AllShards && len(r.shards) > 1 && !s.traits.Has(InMulti):
		return r.gather(s)
	case asked != nil:
		return asked.linked && r.launch(s, asked, plan{count: 1, writes: true, flags: Asking})
	case r.options.KeyOrder && len(r.shards) > 1 && r.spread(s):
		return true
	}
	to, p := r.planFrame(s)
	if len(r.shards) > 1 && p.count < min(s.queue.len(), minLongFrame) && !r.options.KeyOrder {
		if count := r.pipelineOf(s); count > 0 {
			return r.cross(s, Pipeline, count)
		}
	}
	if p.crosses && s.traits.Has(InMulti) {
		return r.cross(s, Transaction, 1)
	} else if p.crosses {
		return r.cross(s, OneCommand, 1)
	}
	return to != nil && to.linked && !r.outlet.Backlogged(to.link, len(s.queue.textOf(0, p.count))) && !r.yields(s, p.count) && r.launch(s, to, p)
}

// A plan is a frame before it is sent.
type plan struct {
	// count is the number of commands. They are the oldest, unless picked lists them.
	count  int
	picked []int
	writes bool
	// whole says that the shard must have the slots that the topology gives it.
	whole bool
	flags Flags
	// crosses says that there is no frame, as the first command needs several shards.
	crosses bool
}

// A course follows the transactions among the commands that are being planned. It only guesses
// that they succeed: a master still refuses what is not its own.
type course struct {
	open bool
	// keys is where the watched and the queued keys are.
	keys  target
	whole bool
	// begun is the index of MULTI, if that is among the commands.
	begun int
}

func (r *Router) courseOf(s *Session) course {
	t := &s.transaction
	c := course{open: s.traits.Has(InMulti), whole: t.whole}
	if t.slots != nil {
		for slot := range t.slots.All() {
			c.keys = r.include(c.keys, slot)
		}
	}
	return c
}

// follow returns where a command must run, and whether that shard must have all that the topology gives it.
func (r *Router) follow(c *course, i int, command Command, keys []slots.Slot) (t target, whole bool) {
	switch {
	case command.Role == Executes && c.open:
		t, whole = r.widen(c.keys, keys), c.whole
		t.several, *c = t.several || whole && len(r.shards) > 1, course{}
		return t, whole
	case command.Role == Discards, command.Role == Unwatches && !c.open:
		*c = course{}
	case c.open:
		// Any master can keep the queue, but the one that will run it need not be sent it again.
		c.keys, c.whole = r.widen(c.keys, keys), c.whole || command.needsWhole()
		if at := c.keys.shard; at != nil && at.linked {
			return target{shard: at}, false
		}
		return target{}, false
	case command.Role == Begins:
		c.open, c.begun = true, i
	case command.Role == Watches:
		c.keys = r.widen(c.keys, keys)
	case command.Reach == FirstShard:
		return r.include(target{}, 0), false
	}
	return r.widen(target{}, keys), command.Reach == AllSlots
}

// planFrame takes the longest run of commands that one shard can answer. to is nil if there is none to ask.
func (r *Router) planFrame(s *Session) (to *shard, p plan) {
	q, c, most := &s.queue, r.courseOf(s), min(s.queue.len(), s.window)
	if len(s.claims) > 0 {
		// What follows them may have to yield, and they must not.
		most = min(most, len(s.claims))
	}
	for start, _ := q.before(0); p.count < most; {
		next := q.at(p.count)
		begun, follows := c.begun, p.count > 0
		t, whole := r.follow(&c, p.count, next.Command, q.slotsOf(p.count))
		elsewhere := t.shard != nil && (to != nil && t.shard != to || !t.shard.linked)
		if follows && (elsewhere || t.several || t.nobody || next.ran || s.late && next.takes() && !c.open || next.Reach >= AllShards && len(r.shards) > 1) {
			// A transaction is better sent whole.
			if begun > 0 {
				p.count = begun
			}
			break
		}
		if t.several || t.nobody {
			return nil, plan{crosses: !t.nobody}
		} else if t.shard != nil {
			to = t.shard
		}
		p.count, p.writes, p.whole = p.count+1, p.writes || next.Writes, p.whole || whole
		if next.textEnd-start >= maxFrameBytes || elsewhere {
			break
		}
	}
	if to == nil {
		to = r.firstLinked()
	}
	return to, p
}

// launch sends a frame to a linked shard, and reports true.
func (r *Router) launch(s *Session, to *shard, p plan) bool {
	r.lastFrame, s.yieldsTo = r.lastFrame+1, 0
	run := Message{Kind: Run, Flags: p.flags, Frame: r.lastFrame, Body: s.queue.textOf(0, p.count)}
	if p.picked != nil {
		r.scratch = r.scratch[:0]
		for _, i := range p.picked {
			r.scratch = append(r.scratch, s.queue.textOf(i, i+1)...)
		}
		run.Body = r.scratch
	}
	if place := s.seatAt(to); place == nil || !place.current {
		r.attach(s, to).current = true
		if t := &s.transaction; t.count > 0 {
			run.Count, run.Body = t.count, append(t.text[:len(t.text):len(t.text)], run.Body...)
		}
	}
	if p.whole {
		run.Layout = to.layout
	}
	if s.transaction.lost {
		run.Flags |= Lost
	}
	if s.blocked {
		run.Waited = r.now.Sub(s.blockedAt)
	}
	s.flights = append(s.flights, flight{
		frame: run.Frame, shard: to, writes: p.writes, link: to.link, epoch: to.link.Greeting.Epoch, opening: to.link.opening,
		count: p.count, picked: p.picked, layout: run.Layout,
	})
	r.send(to.link, s, run)
	return true
}

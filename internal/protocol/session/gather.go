package session

import (
	"bytes"
	"slices"
)

// maxHeldPushBytes is how much of one shard's pushes may wait for the other shards' replies.
const maxHeldPushBytes = 8 << 20

// A gathering is the answers so far to a command that runs on every shard.
type gathering struct {
	parts []part
}

type part struct {
	shard  *shard
	layout Layout
	reply  []byte
	state  State
	// pushes came after the reply.
	pushes []byte
}

func (g *gathering) partOf(at *shard) *part {
	for i := range g.parts {
		if g.parts[i].shard == at {
			return &g.parts[i]
		}
	}
	return nil
}

// gather sends the first command to the shards that have not answered it, or that have other slots
// by now. It begins only if all of them are there.
func (r *Router) gather(s *Session) bool {
	first := s.queue.at(0)
	if s.gathering != nil {
		r.dropParts(s, func(p part) bool { return p.layout != 0 && p.layout != p.shard.layout })
	}
	missing := slices.DeleteFunc(slices.Clone(r.shards), func(at *shard) bool { return s.gathering != nil && s.gathering.partOf(at) != nil })
	if slices.ContainsFunc(missing, func(at *shard) bool { return !at.linked }) {
		return false
	}
	sources := slices.DeleteFunc(slices.Clone(missing), func(at *shard) bool { return first.Reach != AllSlots || len(at.Migrating) == 0 })
	if slices.ContainsFunc(sources, func(at *shard) bool { return len(at.Importing) > 0 }) {
		return false
	}
	if s.gathering == nil {
		s.gathering = new(gathering)
	}
	// Keys that move one by one would slip from a source that is yet to answer to a target that has.
	if len(sources) > 0 {
		r.dropParts(s, func(p part) bool { return len(p.shard.Importing) > 0 })
		missing = sources
	}
	for _, at := range missing {
		r.launch(s, at, plan{count: 1, writes: first.Writes, whole: first.Reach == AllSlots, flags: Bare})
	}
	if len(missing) == 0 {
		r.merge(s)
	}
	return true
}

// dropParts has some shards answer again.
func (r *Router) dropParts(s *Session, isOutdated func(part) bool) {
	s.gathering.parts = slices.DeleteFunc(s.gathering.parts, func(p part) bool {
		outdated := isOutdated(p)
		// The shard's next pushes will not wait, and must not overtake these.
		if outdated && len(p.pushes) > 0 {
			r.outlet.Deliver(s, p.pushes)
		}
		return outdated
	})
}

func (r *Router) gathered(s *Session, f *flight, m *Message) {
	s.gathering.parts = append(s.gathering.parts, part{shard: f.shard, layout: f.layout, reply: slices.Clone(m.Body), state: slices.Clone(m.Note)})
	if len(m.Note) > 0 {
		s.seatAt(f.shard).outdate()
	}
}

func (r *Router) merge(s *Session) {
	replies := make([][]byte, len(r.shards))
	for i, at := range r.shards {
		replies[i] = s.gathering.partOf(at).reply
	}
	// If the command has changed the State at any shard, that is one where it has not failed.
	succeeded := slices.IndexFunc(replies, func(reply []byte) bool { return !bytes.HasPrefix(reply, []byte("-")) })
	state := s.gathering.partOf(r.shards[max(succeeded, 0)]).state
	r.outlet.Merge(s, s.queue.textOf(0, 1), replies)
	r.endGathering(s)
	r.finish(s, 1, state, nil)
}

func (r *Router) endGathering(s *Session) {
	if s.gathering != nil {
		for _, p := range s.gathering.parts {
			r.outlet.Deliver(s, p.pushes)
		}
		s.gathering = nil
	}
}

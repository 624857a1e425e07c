package session

import "slices"

// maxKeptReplyBytes is how much may wait for the reply to an earlier command before no later one is sent.
const maxKeptReplyBytes = 1 << 20

// spread sends a run of plain commands to their shards side by side, which keeps their order for
// each key only. It reports false if the first is to go in the ordinary way.
func (r *Router) spread(s *Session) bool {
	q := &s.queue
	if s.traits&^(LoggedIn|RESP3) != 0 || q.replyBytes > maxKeptReplyBytes {
		return false
	}
	var shards []*shard
	var plans []plan
	i := 0
	for ; i < min(q.len(), maxWindow) && len(q.textOf(0, i)) < maxFrameBytes; i++ {
		next := q.at(i)
		if next.ran {
			continue
		}
		t := r.widen(target{}, q.slotsOf(i))
		if next.Role != Plain || next.Reach != ByKeys || t.shard == nil || t.several || t.nobody || !t.shard.linked {
			break
		}
		at := slices.Index(shards, t.shard)
		if at < 0 {
			at, shards, plans = len(shards), append(shards, t.shard), append(plans, plan{flags: Bare})
		}
		p := &plans[at]
		p.count, p.picked, p.writes = p.count+1, append(p.picked, i), p.writes || next.Writes
	}
	if len(shards) < 2 || slices.ContainsFunc(shards, func(at *shard) bool { return r.outlet.Backlogged(at.link, len(q.textOf(0, i))) }) {
		return false
	} else if barred, _ := r.overtakes(s, i, everyClaim); barred {
		return false
	}
	for i, at := range shards {
		r.launch(s, at, plans[i])
	}
	return true
}

func (r *Router) keepReplies(s *Session, f *flight, m *Message) {
	replies := slices.Clone(m.Body)
	for _, i := range f.picked[:m.Count] {
		size := r.outlet.ReplyBytes(replies)
		s.queue.keepReply(i, replies[:size])
		replies = replies[size:]
	}
	r.Counts.Commands += int64(m.Count)
	// Only a session's first frame at a master brings a State here.
	if len(m.Note) > 0 {
		s.state = append(s.state[:0], m.Note...)
		s.traits, _, _ = s.state.Parts()
	}
}

// deliverKept passes on the replies that no longer wait for an earlier one.
func (r *Router) deliverKept(s *Session) {
	for len(s.queue.replies) > 0 && s.queue.at(0).ran {
		r.outlet.Deliver(s, s.queue.takeReply())
		s.stuck, s.resends = false, 0
	}
}

package sim

import (
	"encoding/binary"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// This file drives session.Marks, as the dispatcher does.

// mark comes before a replica applies some entries.
func (n *node) mark(entries []entry) {
	if n.setup.proxies == 0 {
		return
	} else if n.marks == nil {
		n.marks = new(session.Marks)
	}
	n.marks.Follow(n.log.end(), n.log.end()+log.Offset(len(entries)), &n.ledger)
	for _, e := range entries {
		if e.drop != 0 {
			n.marks.TouchAll()
		} else if e.to != nil {
			n.marks.Touch(e.key.slot())
		}
	}
}

func (s *seat) noteWatch(k key) {
	switch {
	case s.frame.Kind.IsStep(), s.watched.has(k) && s.since[k].Shard == 0:
		s.unnoted = true
	case s.since[k].Shard != 0:
	default:
		s.since[k] = session.Moment{Shard: s.greeting.Shard, Epoch: s.greeting.Epoch, Offset: session.WatchedSince(s.lastWrite[k], s.log.end(), s.gate)}
	}
}

func (s *seat) appendWatches(notes []byte) []byte {
	for _, since := range s.since {
		for _, number := range [...]uint64{uint64(since.Shard), uint64(since.Epoch), uint64(since.Offset)} {
			notes = binary.AppendUvarint(notes, number)
		}
	}
	return notes
}

func (s *seat) resumeWatches(traits session.Traits, notes []byte) {
	s.unnoted = traits&(session.Watching|session.Rewatches) == session.Watching
	next := func() uint64 {
		number, size := binary.Uvarint(notes)
		notes = notes[size:]
		return number
	}
	for k := range key(keyCount) {
		s.since[k] = session.Moment{Shard: topology.ShardID(next()), Epoch: topology.Epoch(next()), Offset: log.Offset(next())}
		if s.since[k].Shard == s.greeting.Shard && !s.watched.has(k) {
			s.watched, s.resumed = s.watched|1<<k, s.resumed|1<<k
		}
	}
}

func (s *seat) watchesHold() bool {
	for k := range s.watched.all {
		if !s.resumed.has(k) {
			s.outdated = s.outdated || s.data[k] != s.seen[k]
			continue
		} else if s.marks == nil {
			s.marks = new(session.Marks)
		}
		if s.outdated = s.outdated || !s.marks.Unchanged(k.slot(), s.since[k], s.greeting.Epoch, s.gate, s.lastWrite[k]); !s.outdated && s.since[k].Epoch != s.greeting.Epoch {
			s.reach(watchResumed, nil)
		}
	}
	return !s.outdated
}

func (n *node) awaitWatches(keys keySet, done func(error)) {
	unwatched := func() bool {
		return !slices.ContainsFunc(n.tunnels, func(t *tunnel) bool {
			return slices.ContainsFunc(t.seats, func(s *seat) bool { return s.watched&keys != 0 })
		})
	}
	if unwatched() {
		done(nil)
		return
	}
	n.reach(moveAwaitedWatch, nil)
	n.within(migration.WatchPatience, unwatched, func() { done(nil) })
}

package dispatch

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file keeps a failover or a move from failing a session's WATCH, which clients such as rq mishandle.

// A state lists up to so many watched keys, each of up to so many bytes.
const (
	maxNotedWatches  = 64
	maxNotedKeyBytes = 1024
)

// A watchNote is what the next master needs to know of a watched key.
type watchNote struct {
	DB      int            `json:"db,omitempty"`
	Key     []byte         `json:"key"`
	Existed bool           `json:"existed,omitempty"`
	Since   session.Moment `json:"since"`
}

// watchNotes are those of all shards.
type watchNotes struct {
	all []watchNote
	// partial says that some watched key has none. changes counts the changes of both.
	partial bool
	changes uint64
}

func (n *watchNotes) set(all []watchNote, partial bool) {
	n.all, n.partial, n.changes = all, partial, n.changes+1
}

// FollowLog comes before a replica applies its master's log between two offsets.
func (e *Engine) FollowLog(start, end log.Offset) { e.marks.Follow(start, end, &e.Receipts) }

// noteWatch follows a WATCH of a key. w is nil if that was watched before.
func (s *Session) noteWatch(name []byte, slot slots.Slot, w *watch) {
	c, notes := &s.client.call, &s.client.transaction.notes
	switch {
	case s.step.kind != 0:
		// Of the states that the shards of an attempt answer with, the proxy keeps one.
		notes.set(notes.all, true)
	case slices.ContainsFunc(notes.all, func(n watchNote) bool { return n.DB == c.DB() && string(n.Key) == string(name) }):
	case w == nil, !c.Logging(), len(notes.all) == maxNotedWatches, len(name) > maxNotedKeyBytes:
		notes.set(notes.all, true)
	default:
		since := session.Moment{Shard: s.term.Shard, Epoch: c.state.Epoch, Offset: session.WatchedSince(*c.lastWriteOf(slot), c.engine.Log.End(), c.state.Gate)}
		notes.set(append(notes.all, watchNote{c.DB(), slices.Clone(name), w.existed, since}), notes.partial)
	}
}

// resumeWatches takes on those that this shard has had on an earlier link. Nothing tells them of a change, so EXEC must ask.
func (s *Session) resumeWatches() {
	t, data := &s.client.transaction, s.client.engine.Data
	for _, note := range t.notes.all {
		if key := (dbKey{note.DB, string(note.Key)}); note.Since.Shard == s.term.Shard && t.watches[key] == nil {
			if note.DB < 0 || note.DB >= data.Databases() {
				t.outdated.Store(true)
				continue
			}
			t.addWatch(key, data.Locate(note.Key).Slot(), &watch{outdated: &t.outdated, existed: note.Existed, since: &note.Since})
		}
	}
}

// unchangedSince comes under the key's stripe. The last writes of a chain are not in the log yet.
func (c *Call) unchangedSince(name []byte, since session.Moment) bool {
	slot := c.engine.Data.Locate(name).Slot()
	return !slices.Contains(c.changedSlots, slot) && c.engine.marks.Unchanged(slot, since, c.state.Epoch, c.state.Gate, *c.lastWriteOf(slot))
}

// barsWatch reports whether the running command would begin to watch a slot that is about to move.
func (s *Session) barsWatch() bool {
	cl := s.client
	barred := cl.engine.watchBar.Load()
	return barred != nil && cl.call.Spec.fullName == "watch" && cl.transaction.watchedIn == 0 && !s.eachSlot(func(slot slots.Slot) bool { return !barred.Has(slot) })
}

// BarWatches holds back each session's first WATCH if that is on some slots, or with nil none.
func (e *Engine) BarWatches(set *slots.Set) {
	if e.watchBar.Store(set); set != nil {
		e.Quiesce()
	}
}

// IsWatched reports whether any client watches a key of some slots.
func (e *Engine) IsWatched(set *slots.Set) bool {
	for key := range e.Watches.in(0, e.Data.Databases()-1) {
		if set.Has(slots.Of([]byte(key.name))) {
			return true
		}
	}
	return false
}

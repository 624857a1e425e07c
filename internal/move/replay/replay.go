// Package replay applies one ordered stream of logged commands to the masters of a group, exactly
// once, whatever fails. Each master logs a bookmark in one piece with each batch, and takes a batch
// only if its bookmark is the one that the sender expects. The package holds both ends, which speak
// over the control port. It reads no source, and never tries again by itself.
//
// A sender calls Open and Resume. If that asks for a fresh copy, it calls Reset(Nowhere), brings
// the keys, and calls Reset with their offset. Then it calls Send for each entry, Flush when it
// has no more at hand, and Commit now and then. After any other error it calls Close, and starts
// again with the group's newest topology.
package replay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/persist/rebuild"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
	"github.com/holdfast-kv/holdfast/slots"
)

// An error is any of these by errors.Is, or else would come again.
var (
	// ErrInterrupted is from a link, a failover, or a move of slots. A new Stream may go on.
	ErrInterrupted = errors.New("the stream was interrupted")
	// ErrOvertaken says that there is another sender, or that a batch of an earlier one came late.
	ErrOvertaken = dispatch.ErrOvertaken
	// ErrCopyAfresh says that the bookmarks give no place to go on from.
	ErrCopyAfresh = errors.New("the stream needs a full copy")
	// ErrUnfit is for an entry that the group cannot take, which has changed nothing.
	ErrUnfit = errors.New("the group cannot take an entry")
	// ErrForeignKey is an ErrUnfit. It says that a command has a key outside the stream's slots.
	ErrForeignKey = errors.New("a key is outside the source's slots")
)

// Nowhere is the offset of a stream whose full copy is under way.
const Nowhere = -1

// A Mark is a master's bookmark. One without a Name is none.
type Mark = bookmarks.Bookmark

// A Stream is the sending end. One goroutine uses it.
type Stream struct {
	// Hold, unless zero, keeps the masters from expiring and evicting keys until so long after the
	// last Commit or Put, because the stream may yet extend them. After that it needs a fresh copy.
	Hold time.Duration

	group   transfer.Group
	theirs  slots.Set
	masters []*master
	owner   [slots.Count]*master
	// at is the bookmark that goes with all that is queued. It has no Series before Resume or Reset.
	at Mark
	// note waits for the end of an entry to become that of at.
	note    []byte
	router  router
	encoder rebuild.Encoder
	// putting is where the encoder's commands go.
	putting struct {
		to    *master
		db    int
		whole bool
	}
}

// Open reads the bookmarks of a stream that has the keys of some slots. The Stream ends with ctx, and must be closed.
func Open(ctx context.Context, group transfer.Group, name string, theirs slots.Set) (*Stream, error) {
	s := &Stream{group: group, theirs: theirs, at: Mark{Name: name}}
	s.encoder.Emit = s.putPiece
	if err := s.at.Check(); err != nil {
		return nil, err
	} else if err := group.Steady(); err != nil {
		return nil, interrupted(err)
	}
	err := connect(ctx, group, func(m *master, marks []Mark) {
		s.masters, m.share = append(s.masters, m), theirs.Intersect(slots.SetOf(group.Shard(m.shard).Slots...))
		for slot := range m.share.All() {
			s.owner[slot] = m
		}
		if i := slices.IndexFunc(marks, func(mark Mark) bool { return mark.Name == name }); i >= 0 {
			m.mark = marks[i]
		}
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// List returns the bookmarks of all streams at all masters.
func List(ctx context.Context, group transfer.Group) (all []Mark, err error) {
	err = connect(ctx, group, func(m *master, marks []Mark) {
		all = append(all, marks...)
		m.close()
	})
	return all, err
}

// connect leaves it to visit to close each master.
func connect(ctx context.Context, group transfer.Group, visit func(*master, []Mark)) error {
	if group.Level < topology.LevelBookmarks {
		return fmt.Errorf("group %q has feature level %d, and this needs %d\nUpgrade all of its nodes and sentinels first", group.Name, group.Level, topology.LevelBookmarks)
	}
	for _, shard := range group.Shards {
		m, err := dial(ctx, group, shard)
		if err != nil {
			return err
		}
		var reply answer
		if err = m.tell(request{Step: list}, nil); err == nil {
			reply, _, err = m.drain()
		}
		if err != nil {
			m.close()
			return err
		}
		m.told = false
		visit(m, reply.Marks)
	}
	return nil
}

// Marks returns each master's bookmark, in the order of the group's shards.
func (s *Stream) Marks() (marks []Mark) {
	for _, m := range s.masters {
		marks = append(marks, m.mark)
	}
	return marks
}

// Resume prepares to go on with the entry after lowest.Offset. Some master has the stream up to
// highest.Reach(), so the caller must be sure that its entries are the same up to there. After
// ErrCopyAfresh the Stream is ready for Reset.
func (s *Stream) Resume() (lowest, highest Mark, err error) {
	var covered slots.Set
	var moved, unheld bool
	for _, m := range s.masters {
		switch mark := m.mark; {
		case mark.Name == "":
			moved, unheld = moved || m.share.Len() > 0, unheld || m.share.Len() > 0
			continue
		case mark.Spoiled != "":
			return lowest, highest, afresh("shard %d cannot go on: %s", m.shard, mark.Spoiled)
		case mark.Offset == Nowhere, lowest.Name != "" && mark.Series != lowest.Series:
			return lowest, highest, afresh("the last full copy did not finish")
		}
		if lowest.Name == "" || m.mark.Compare(lowest.Position) < 0 {
			lowest = m.mark
		}
		if highest.Name == "" || m.mark.Compare(highest.Position) > 0 {
			highest = m.mark
		}
		covered, moved = covered.Union(*m.mark.Slots), moved || *m.mark.Slots != m.share
	}
	switch {
	case lowest.Name == "":
		return lowest, highest, afresh("the group has no bookmark")
	case covered != s.theirs:
		return lowest, highest, afresh("the bookmarks are for other slots")
	case moved && (lowest.Position != highest.Position || lowest.Step > 0):
		return lowest, highest, afresh("slots have moved between shards that had come to different places")
	case unheld && lowest.HeldUntil != 0:
		return lowest, highest, afresh("slots have moved to a shard that may have expired their keys")
	}
	s.at.Series, s.at.Position, s.at.Note, s.note = lowest.Series, bookmarks.Position{Offset: lowest.Offset}, lowest.Note, lowest.Note
	// This also turns away what an earlier sender still has under way.
	return lowest, highest, s.claim(func(m *master) Mark {
		if m.mark.Name == "" {
			m.mark = s.at
		}
		return m.mark
	})
}

// claim moves every bookmark, and commits that. The first master decides between two senders that come at
// once, or each might turn the other away somewhere.
func (s *Stream) claim(markOf func(*master) Mark) error {
	for i, m := range s.masters {
		err := m.advance(markOf(m), s.Hold)
		if err == nil && i == 0 {
			err = s.await(s.masters[:1])
		}
		if err != nil {
			return err
		}
	}
	return s.await(s.masters)
}

// Reset puts all masters at one offset, after whatever is queued, and commits that.
func (s *Stream) Reset(offset int64, note []byte) error {
	s.at.Series, s.at.Position, s.at.Note = s.series(offset), bookmarks.Position{Offset: offset}, slices.Clone(note)
	s.note = s.at.Note
	return s.claim(func(*master) Mark { return s.at })
}

// series lets a copy that was spoiled on its way stay so.
func (s *Stream) series(offset int64) uint64 {
	if s.at.Offset == Nowhere && offset != Nowhere {
		return s.at.Series
	}
	return rand.Uint64() | 1
}

// SetNote sets the note of the bookmarks from the end of the next entry, Flush or Commit on.
func (s *Stream) SetNote(note []byte) { s.note = slices.Clone(note) }

var errNotCopying = errors.New("replay: a full copy must begin with Reset(Nowhere)")

// Put writes a key of a full copy, in place of any with its name.
func (s *Stream) Put(key rdb.Key) error { return s.put(key, false) }

// PutWhole is Put that no break leaves half done. The master's clients wait for the whole of a large value.
func (s *Stream) PutWhole(key rdb.Key) error {
	if err := s.put(key, true); err != nil || len(s.putting.to.pending.Buffer) < batchBytes {
		return err
	}
	return s.flushCopy()
}

func (s *Stream) put(key rdb.Key, whole bool) error {
	s.putting.whole = whole
	if s.at.Offset != Nowhere {
		return errNotCopying
	} else if err := s.checkDB(key.DB); err != nil {
		return err
	}
	if s.putting.to, s.putting.db = s.owner[slots.Of(key.Name)], key.DB; s.putting.to == nil {
		return ErrForeignKey
	}
	return s.encoder.Encode(key.Name, key.Deadline, key.Value)
}

func (s *Stream) putPiece(command []byte) error {
	m := s.putting.to
	if m.queue(s.putting.db, command); len(m.pending.Buffer) < batchBytes || s.putting.whole {
		return nil
	}
	return s.flushCopy()
}

// flushCopy also renews the holds of the masters that a long copy brings no keys.
func (s *Stream) flushCopy() error {
	for _, m := range s.masters {
		if m == s.putting.to || s.holdIsDue(m) {
			if err := m.advance(s.at, s.Hold); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Stream) holdIsDue(m *master) bool { return s.Hold > 0 && time.Since(m.sent) > s.Hold/16 }

// Clear deletes the keys that some of the stream's slots have, before a full copy brings them.
func (s *Stream) Clear(set slots.Set) error {
	if s.at.Offset != Nowhere {
		return errNotCopying
	}
	for _, m := range s.masters {
		if err := s.drop(m, 0, s.dropCommand(m, set, false)); err != nil {
			return err
		}
	}
	return nil
}

// drop sends a flush by itself. A single shard looks through all keys for it, and must let its clients run meanwhile.
func (s *Stream) drop(m *master, db int, command []byte) error {
	if command == nil {
		return nil
	} else if err := s.flush(m); err != nil {
		return err
	}
	m.queue(db, command)
	m.dirty = true
	return m.tell(request{Step: repeatable, Next: s.at}, m.takePending())
}

// flush sends a master what is queued for it.
func (s *Stream) flush(m *master) error {
	if len(m.pending.Buffer) == 0 {
		return nil
	}
	return m.advance(s.at, s.Hold)
}

// Flush sends all that is queued, and does not wait for it.
func (s *Stream) Flush() error {
	s.at.Note = s.note
	for _, m := range s.masters {
		if err := s.flush(m); err != nil {
			return err
		}
	}
	return nil
}

// Commit returns once every master's bookmark is at the last offset or beyond, and its in-sync set has it.
func (s *Stream) Commit() error {
	if s.at.Series == 0 {
		return errNotBegun
	}
	s.at.Note = s.note
	for _, m := range s.masters {
		var err error
		switch order := m.mark.Compare(s.at.Position); {
		case order < 0, order == 0 && (len(m.pending.Buffer) > 0 || !slices.Equal(m.mark.Note, s.at.Note)):
			err = m.advance(s.at, s.Hold)
		case s.holdIsDue(m):
			err = m.advance(m.mark, s.Hold)
		}
		if err != nil {
			return err
		}
		m.dirty = true // Even an idle master must show that it still is one.
	}
	return s.await(s.masters)
}

// await returns once the in-sync sets of some masters have all that they were sent.
func (s *Stream) await(masters []*master) error {
	for _, m := range masters {
		if m.dirty {
			if err := m.tell(request{Step: commit}, nil); err != nil {
				return err
			}
		}
	}
	for _, m := range masters {
		if _, _, err := m.drain(); err != nil {
			return err
		}
		m.dirty = false
	}
	return nil
}

// Forget drops what is queued, and removes the stream's bookmarks, which ends their hold.
func (s *Stream) Forget() error {
	s.at = Mark{Name: s.at.Name}
	for _, m := range s.masters {
		if m.takePending(); m.mark.Name == "" {
			continue
		}
		if err := m.advance(Mark{Name: s.at.Name, Forgotten: true}, 0); err != nil {
			return err
		}
		m.mark = Mark{}
	}
	return s.await(s.masters)
}

// Close ends the links. What has not been committed may or may not be applied.
func (s *Stream) Close() {
	for _, m := range s.masters {
		m.close()
	}
	s.router.close()
}

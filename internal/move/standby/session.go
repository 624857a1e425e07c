package standby

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxStep keeps a step's entries within its offsets.
const maxStep = 10 * time.Minute

// A session lasts as long as its links to the group's masters.
type session struct {
	*Follower
	ctx    context.Context
	stream *replay.Stream
	table  *dispatch.Table
	// group is the topology by which the stream sends.
	group    *topology.Group
	progress Progress
	// done is the offset up to which every master has the stream.
	done int64
	// adopted is the object whose users and settings the group has. It is nil if those, or the functions, may have changed.
	adopted *string
	// late is LateParts at lateAt.
	late   map[archive.ChainID]*archive.Parts
	lateAt timeline.Time
}

func (f *Follower) inSession(ctx context.Context, state config.Standby, work func(*session) error) error {
	group, err := f.Target(ctx)
	if err == nil && StateOf(group.Group) != state {
		return ErrNoStandby
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	engine := admin.NewBareEngine(1)
	defer engine.Close()
	s := &session{Follower: f, ctx: ctx, table: &engine.Table, group: group.Group}
	if s.stream, err = replay.Open(ctx, group, streamName, archive.AllSlots()); err != nil {
		return err
	}
	defer s.stream.Close()
	defer func() { f.firstStamp = s.stream.Marks()[0].Stamp }()
	// A promotion that begins after this look changes the bookmarks that Open has read, and so turns the session away.
	if now, err := f.Latest(ctx); err != nil {
		return err
	} else if StateOf(now) != state {
		return ErrNoStandby
	}
	defer wakeup.Repeat(pollInterval, func() { s.watch(state, cancel) })()
	if err = s.resume(); err == nil {
		err = work(s)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// watch ends a session whose master is frozen, and would keep it waiting long after it has been replaced.
func (s *session) watch(state config.Standby, cancel context.CancelCauseFunc) {
	now, err := s.Latest(s.ctx)
	if err != nil {
		return
	} else if StateOf(now) != state {
		cancel(ErrNoStandby)
	}
	for _, shard := range s.group.Shards {
		if later := now.Shard(shard.ID); later != nil && later.Epoch != shard.Epoch {
			cancel(fmt.Errorf("%w: shard %d has failed over", replay.ErrInterrupted, shard.ID))
		}
	}
}

func (s *session) resume() error {
	begun := false
	for _, mark := range s.stream.Marks() {
		var theirs Progress
		if json.Unmarshal(mark.Note, &theirs) == nil && s.CheckArchive(theirs) != nil {
			return s.CheckArchive(theirs)
		}
		begun = begun || theirs.Step > 0
	}
	lowest, highest, err := s.stream.Resume()
	if errors.Is(err, replay.ErrCopyAfresh) {
		if !begun {
			err = errors.New("it is new")
		}
		s.startOver(err)
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(highest.Note, &s.progress); err != nil {
		return err
	}
	if s.progress.Source, s.done = s.Source, lowest.Offset; s.done < endOf(s.progress.Step-1) {
		s.startOver(errors.New("one of its shards has gone back to older data"))
	}
	return nil
}

// startOver makes the next catchUp a full copy.
func (s *session) startOver(cause error) {
	s.Logger.Info("the standby needs a full copy", "cause", cause)
	s.progress = Progress{Archive: s.Archive.ID, Source: s.Source, Step: s.progress.Step, Stale: archive.AllSlots()}
}

func (s *session) follow() error {
	for {
		if err := s.catchUp(false); errors.Is(err, errNoCopy) {
			s.note(err)
		} else if err != nil {
			return err
		} else {
			s.note(nil)
		}
		if !wakeup.Sleep(s.ctx, pollInterval) {
			return context.Cause(s.ctx)
		}
		// Between steps all bookmarks are level, so slots can move without a new copy.
		if now, err := s.Latest(s.ctx); err == nil && now.RunningJob() != nil {
			return fmt.Errorf("%w: slots are moving", replay.ErrInterrupted)
		}
	}
}

// catchUp brings the group to the latest time to which the archive can be restored. With final it
// leaves out no slot that is moving key by key.
func (s *session) catchUp(final bool) error {
	if err := s.Archive.Refresh(s.ctx); err != nil {
		return err
	}
	c := s.Archive.Catalog()
	goal, err := s.Archive.LatestSettled(s.ctx, c, archive.Never, archive.AllSlots())
	if err == nil {
		err = s.stepTo(c, goal)
	}
	if _, ok := errors.AsType[needsCopy](err); ok || archive.IsDamage(err) && goal != 0 {
		s.startOver(err)
	} else if err != nil {
		return err
	}
	if final {
		shares, _ := c.Shares(s.progress.To, archive.LogOnly)
		s.progress.Stale = s.progress.Stale.Union(openIn(shares))
	}
	if s.progress.Stale.Len() > 0 {
		if err := s.copy(c, goal); err != nil {
			return err
		}
	}
	s.setState(message.ArchiveFollowing, s.progress.Reached())
	return cmp.Or(s.adopt(c), c.Damage)
}

// stepTo first finishes a step that was broken off.
func (s *session) stepTo(c *archive.Catalog, goal timeline.Time) error {
	for _, chain := range c.Chains {
		if chain.ID > s.progress.Known && chain.Cause != "" && chain.Start() < min(goal, s.progress.To) {
			return needsCopy{fmt.Errorf("the clock of shard %d was ahead, and has been set back", chain.Shard)}
		}
	}
	if s.progress.To != 0 && s.done < endOf(s.progress.Step) {
		if err := s.take(c, true); err != nil {
			return err
		}
	}
	for p := &s.progress; p.To < goal && p.Stale.Len() < slots.Count; {
		p.Step, p.Known, p.From, p.To = p.Step+1, c.LastChain, p.To, min(goal, c.TurnAfter(p.To), p.To.Add(maxStep))
		if err := s.take(c, false); err != nil {
			return err
		}
	}
	return nil
}

// copy replaces the Stale slots. Unless those are all, the others are at the goal already.
func (s *session) copy(c *archive.Catalog, goal timeline.Time) error {
	p := &s.progress
	if goal == 0 || p.Stale.Len() < slots.Count && goal != p.To {
		return errNoCopy
	}
	image := s.Archive.Image(c, goal, p.Stale)
	if _, err := image.Verify(s.ctx); err != nil {
		return err
	}
	s.Logger.Info("copying", "slots", p.Stale.Len(), "at", goal)
	s.setState(message.ArchiveCopying, 0)
	if err := s.stream.Reset(replay.Nowhere, Progress{Archive: p.Archive, Source: p.Source, Step: p.Step + 1}.encode()); err != nil {
		return err
	} else if err := s.stream.Clear(p.Stale); err != nil {
		return err
	}
	taker := &streamTaker{stream: s.stream}
	if _, err := image.Read(s.ctx, func(context.Context, slots.Set) (transfer.Taker, error) { return taker, nil }); err != nil {
		return err
	}
	if shares, _ := c.Shares(goal, archive.LogOnly); openIn(shares).Subtract(p.Stale).Len() == 0 {
		p.Still = 0
	}
	p.Step, p.Known, p.From, p.To, p.Stale = p.Step+1, c.LastChain, goal, goal, slots.Set{}
	s.done, s.adopted = endOf(p.Step), nil
	return s.stream.Reset(s.done, p.encode())
}

// A streamTaker gives one stream the keys of all pieces. It keeps those that have expired, since the log may yet extend them.
type streamTaker struct {
	mu     sync.Mutex // guards stream
	stream *replay.Stream
}

func (t *streamTaker) Take(key rdb.Key, _ slots.Slot) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stream.Put(key)
}

func (*streamTaker) Finish() error { return nil }
func (*streamTaker) Close()        {}

func (s *session) adopt(c *archive.Catalog) error {
	object := c.SharedBefore(s.progress.To).Object
	if s.adopted != nil && *s.adopted == object {
		return nil
	}
	shared, libraries, err := s.Archive.SharedAt(s.ctx, c, s.progress.To)
	if err == nil {
		err = s.Adopt(s.ctx, shared, libraries)
	}
	if err == nil {
		s.adopted = &object
	}
	return err
}

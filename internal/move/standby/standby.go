// Package standby keeps a group a few seconds behind another group's archive. It brings the group from one
// time to the next in steps, each of which ends at a state that the other group could have had. How far it
// has come is in the group's own bookmarks, so any run goes on where the last has stopped.
package standby

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	streamName = "standby"

	pollInterval = 400 * time.Millisecond
	// After a failure a follower pauses, each time for twice as long.
	leastPause, mostPause = 200 * time.Millisecond, 30 * time.Second
	// A spare takes over once the other follower has changed nothing for leastSilence, or twice as long as the last time.
	leastSilence = 10 * time.Second
)

var (
	// ErrNoStandby says that the group is not one, or is being promoted.
	ErrNoStandby    = errors.New("the group no longer follows")
	errOtherArchive = errors.New("the group is a standby of another archive")
	errNoCopy       = errors.New("the archive has no time yet to which all slots can be restored")
)

// Progress is the note of a standby's bookmarks.
type Progress struct {
	// Archive is its id, and Source its destination.
	Archive string `json:"archive"`
	Source  string `json:"source"`
	// Step takes the group From one time To another. To is zero before the first copy is whole.
	Step int64         `json:"step,omitempty"`
	From timeline.Time `json:"from,omitempty"`
	To   timeline.Time `json:"to,omitempty"`
	// Stale slots are left out of steps until they have been copied afresh.
	Stale slots.Set `json:"stale,omitzero"`
	// Still is since when slots that move key by key have stood still, or zero.
	Still timeline.Time `json:"still,omitempty"`
	// Known is the archive's last chain when the step was planned.
	Known archive.ChainID `json:"known,omitempty"`
}

// Reached returns the time before which the group has every write, once it has come to To.
func (p Progress) Reached() timeline.Time { return cmp.Or(p.Still, p.To) }

func (p Progress) encode() []byte {
	text, _ := json.Marshal(p) // It has no type that could fail.
	return text
}

// Config holds what a Follower works with.
type Config struct {
	Archive *archive.Archive
	// Source is the archive's destination, in a form that holds on any machine and in any directory.
	Source string
	// Target returns the group once its masters serve, and Latest its topology from the sentinels' leader.
	Target func(context.Context) (transfer.Group, error)
	Latest func(context.Context) (*topology.Group, error)
	// Adopt gives the group the users, settings and function libraries of the other.
	Adopt  func(context.Context, topology.Shared, [][]byte) error
	Logger *slog.Logger
}

// A Follower is safe for concurrent use.
type Follower struct {
	Config
	// firstStamp is what the last session left on the first master. Only the caller of Run or Finish uses it.
	firstStamp uint64

	mu      sync.Mutex // guards the fields below; a leaf
	state   message.ArchiveState
	reached timeline.Time
	problem string
}

// New returns one.
func New(config Config) *Follower { return &Follower{Config: config, state: message.ArchiveCopying} }

// StateOf returns what a group's setting says.
func StateOf(group *topology.Group) config.Standby {
	if value := group.Shared.Settings[config.StandbySetting]; value != "" {
		return config.Standby(value)
	}
	return config.NoStandby
}

// Inspect returns how far a group has come, and whether it holds exactly what the other did at Progress.To.
func Inspect(ctx context.Context, group transfer.Group) (progress Progress, whole bool, err error) {
	marks, err := readMarks(ctx, group)
	if err != nil {
		return progress, false, err
	}
	marks = slices.DeleteFunc(marks, func(mark replay.Mark) bool { return mark.Name == "" })
	if len(marks) == 0 {
		return progress, false, nil
	}
	highest := slices.MaxFunc(marks, func(a, b replay.Mark) int { return a.Compare(b.Position) })
	err = json.Unmarshal(highest.Note, &progress)
	behind := slices.ContainsFunc(marks, func(mark replay.Mark) bool { return mark.Offset != endOf(progress.Step) })
	return progress, progress.To != 0 && progress.Stale.Len() == 0 && !behind, err
}

// CheckArchive returns an error if a group has followed another.
func (f *Follower) CheckArchive(p Progress) error {
	if p.Archive == "" || p.Archive == f.Archive.ID {
		return nil
	}
	return fmt.Errorf("%w, which was in %s", errOtherArchive, p.Source)
}

// Begin makes the next run start with a full copy, whatever bookmarks the group has. It changes no key.
func (f *Follower) Begin(ctx context.Context, group transfer.Group) error {
	return onStream(ctx, group, func(stream *replay.Stream) error {
		return stream.Reset(replay.Nowhere, Progress{Archive: f.Archive.ID, Source: f.Source}.encode())
	})
}

// Fence turns away what any follower still has under way.
func Fence(ctx context.Context, group transfer.Group) error {
	return onStream(ctx, group, func(stream *replay.Stream) error {
		_, _, err := stream.Resume()
		if errors.Is(err, replay.ErrCopyAfresh) {
			return stream.Reset(replay.Nowhere, stream.Marks()[0].Note)
		}
		return err
	})
}

// Release removes the bookmarks of a group that is no standby.
func Release(ctx context.Context, group transfer.Group) error {
	return onStream(ctx, group, (*replay.Stream).Forget)
}

func onStream(ctx context.Context, group transfer.Group, use func(*replay.Stream) error) error {
	stream, err := replay.Open(ctx, group, streamName, archive.AllSlots())
	if err != nil {
		return err
	}
	defer stream.Close()
	return use(stream)
}

// readMarks returns each master's bookmark, and changes none.
func readMarks(ctx context.Context, group transfer.Group) (marks []replay.Mark, err error) {
	err = onStream(ctx, group, func(stream *replay.Stream) error {
		marks = stream.Marks()
		return nil
	})
	return marks, err
}

// Run follows until ctx ends, or with ErrNoStandby until the group is promoted.
func (f *Follower) Run(ctx context.Context) error {
	// To take over in the middle of a copy would begin that again.
	if group, err := f.Target(ctx); err == nil {
		if p, _, err := Inspect(ctx, group); err == nil && p.Step > 0 && p.To == 0 {
			f.standBy(ctx, leastSilence)
		}
	}
	for pause, silence := leastPause, leastSilence; ; {
		began := time.Now()
		err := f.inSession(ctx, config.Following, (*session).follow)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrNoStandby), errors.Is(err, errOtherArchive):
			return err
		case errors.Is(err, replay.ErrOvertaken) && f.leads(ctx):
			continue
		case errors.Is(err, replay.ErrOvertaken):
			f.standBy(ctx, silence)
			silence *= 2
			continue
		case time.Since(began) > mostPause || errors.Is(err, replay.ErrInterrupted):
			pause = leastPause
		}
		f.note(err)
		wakeup.Sleep(ctx, pause)
		pause = min(2*pause, mostPause)
	}
}

// Finish brings a group that is being promoted to the archive's latest time, and returns that.
func (f *Follower) Finish(ctx context.Context, patience time.Duration) (reached timeline.Time, err error) {
	for deadline := time.Now().Add(patience); ; wakeup.Sleep(ctx, leastPause) {
		err = f.inSession(ctx, config.Promoting, func(s *session) error {
			err := s.catchUp(true)
			reached = s.progress.To
			return err
		})
		if !errors.Is(err, replay.ErrOvertaken) && !errors.Is(err, replay.ErrInterrupted) || time.Now().After(deadline) || ctx.Err() != nil {
			return reached, err
		}
	}
}

// leads reports whether the first master's bookmark is still this follower's. Of two that have turned each
// other away on different masters, that one goes on.
func (f *Follower) leads(ctx context.Context) bool {
	group, err := f.Target(ctx)
	if err != nil {
		return false
	}
	marks, err := readMarks(ctx, group)
	return err == nil && marks[0].Stamp == f.firstStamp
}

// standBy returns once the bookmarks have not changed for a while, or the group is promoted.
func (f *Follower) standBy(ctx context.Context, silence time.Duration) {
	var seen uint64
	for seenAt := time.Now(); time.Since(seenAt) < silence; {
		group, err := f.Target(ctx)
		if err == nil && StateOf(group.Group) != config.Following {
			return
		}
		f.setState(message.ArchiveSpare, 0)
		var marks []replay.Mark
		if err == nil {
			marks, err = readMarks(ctx, group)
		}
		var stamps uint64
		for _, mark := range marks {
			stamps += mark.Stamp
		}
		if err == nil && stamps != seen {
			seen, seenAt = stamps, time.Now()
		}
		if f.note(err); !wakeup.Sleep(ctx, time.Second) {
			return
		}
	}
}

func (f *Follower) setState(state message.ArchiveState, reached timeline.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch state {
	case f.state:
	case message.ArchiveSpare:
		f.Logger.Info("another follower writes to this group, so this one waits")
	case message.ArchiveFollowing:
		f.Logger.Info("following", "reached", reached)
	}
	f.state, f.reached = state, reached
}

func (f *Follower) note(problem error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if problem == nil {
		f.problem = ""
	} else if text := problem.Error(); text != f.problem {
		f.problem = text
		f.Logger.Warn("cannot follow just now", "cause", problem)
	}
}

// Describe fills in how the follower fares.
func (f *Follower) Describe(status *message.ArchiveStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	status.Follower, status.State, status.Reached, status.Problem = true, f.state, f.reached.UTC(), f.problem
}

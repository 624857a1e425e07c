// Package archiver keeps a group's archive up to date: it follows each master's log, takes snapshots,
// reads back what it has stored, and deletes what is too old. It keeps nothing but in the archive, so
// another run goes on where one has stopped, and of two that run at once one waits.
package archiver

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// takeOverAfter is how long a spare lets the other archiver be silent.
	takeOverAfter = 2*idleInterval + 2*time.Second
	// retryPause keeps a lasting fault from spinning.
	retryPause = time.Second
	// lookInterval is how soon a change of the group, or of the catalog, is acted on.
	lookInterval = 50 * time.Millisecond
)

// Config holds what an Archiver works with.
type Config struct {
	Archive *archive.Archive
	// Group returns the newest topology, and does not wait.
	Group  func() *topology.Group
	Dialer control.Dialer
	Logger *slog.Logger
	// Keep is how far back a restore can go, and SnapshotEvery how much log it may have to replay.
	Keep, SnapshotEvery time.Duration
}

// An Archiver is safe for concurrent use.
type Archiver struct {
	Config

	mu    sync.Mutex // guards the fields below; a leaf
	spare bool
	// problems go by what has them.
	problems map[string]string
}

// New returns one for Run.
func New(config Config) *Archiver { return &Archiver{Config: config, problems: map[string]string{}} }

// Run archives until ctx ends, and then for a moment more, so that the archive has what was written until then.
func (a *Archiver) Run(ctx context.Context) {
	for ctx.Err() == nil {
		err := a.Archive.Refresh(ctx)
		if damage := a.Archive.Catalog().Damage; err == nil && damage != nil {
			a.Logger.Warn("passing over damage, and going on from before it", "damage", damage)
			err = a.Archive.SkipDamage(ctx)
		}
		if err == nil {
			err = a.lead(ctx)
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, errChainsClosed):
		case errors.Is(err, archive.ErrOvertaken):
			a.standBy(ctx)
		default:
			a.note("the destination", err)
			wakeup.Sleep(ctx, retryPause)
		}
	}
}

// standBy returns once no other archiver has written for a while.
func (a *Archiver) standBy(ctx context.Context) {
	a.Logger.Info("another archiver writes to this destination, so this one waits")
	a.setSpare(true)
	defer a.setSpare(false)
	seen, seenAt := a.Archive.Catalog().Seq, time.Now()
	for time.Since(seenAt) < takeOverAfter && wakeup.Sleep(ctx, retryPause) {
		a.note("the destination", a.Archive.Refresh(ctx))
		if now := a.Archive.Catalog().Seq; now != seen {
			seen, seenAt = now, time.Now()
		}
	}
}

func (a *Archiver) setSpare(spare bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spare = spare
	clear(a.problems)
}

// note logs and shows a problem until it is noted again, with nil.
func (a *Archiver) note(subject string, problem error) {
	if errors.Is(problem, context.Canceled) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch old, had := a.problems[subject]; {
	case problem != nil && problem.Error() != old:
		a.problems[subject] = problem.Error()
		a.Logger.Warn("trouble with "+subject, "cause", problem)
	case problem == nil && had:
		delete(a.problems, subject)
		a.Logger.Info("no more trouble with " + subject)
	}
}

// Describe fills in how the archiver fares.
func (a *Archiver) Describe(status *message.ArchiveStatus) {
	c := a.Archive.Catalog()
	status.Reached, status.Verified = c.Latest(archive.Never, archive.AllSlots(), archive.LogOnly).UTC(), c.Checked.At.UTC()
	a.mu.Lock()
	defer a.mu.Unlock()
	if status.State = message.ArchiveWriting; a.spare {
		status.State = message.ArchiveSpare
	}
	var lines []string
	for _, subject := range slices.Sorted(maps.Keys(a.problems)) {
		lines = append(lines, subject+": "+a.problems[subject])
	}
	status.Problem = strings.Join(lines, "; ")
}

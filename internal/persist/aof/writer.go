package aof

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// nothing is the offset up to which a file that cannot be loaded has the log.
const nothing log.Offset = -1

// Config holds what a Writer works with.
type Config struct {
	Settings *config.Node
	FS       disk.FS
	Log      *log.Log
	Logger   *slog.Logger
	Run      topology.RunID
	// Reserve fails if the files are another node's.
	Reserve func() error
	// Save writes a snapshot, and calls atPoint at its point, while the log stands still.
	Save func(ctx context.Context, w io.Writer, atPoint func(log.Point)) error
	// Synced is called when more of the log is on disk, and Changed when Status.Failure
	// comes or goes. Neither may wait.
	Synced, Changed func()
}

// Status is a Writer's account of itself.
type Status struct {
	Enabled bool
	// Complete says that the files hold all data up to some point of the present log.
	Complete  bool
	Rewriting bool
	// Synced is how much of the log would outlive a power cut, or -1.
	Synced log.Offset
	// Failure is why the files fall behind the data. Writes must be refused meanwhile.
	Failure error
	// RewriteFailure is the outcome of the last rewrite.
	RewriteFailure error
	// RewriteFailures counts those that have failed since the last good one.
	Rewrites, RewriteFailures int64
	RewriteBegan              time.Time
	LastRewrite               time.Duration
	Size, SizeAtRewrite       int64
	// KeptBytes is the size of the obsolete increments that wait for an archiver. Only the method Status sets it.
	KeptBytes int64
}

// A Writer keeps the append-only file while the settings ask for one. One goroutine, the
// scribe, does all that touches the files in use. No method waits for it, except where it says so.
type Writer struct {
	config  Config
	layout  layout
	wake    chan struct{}
	seals   chan chan error
	stop    context.CancelFunc
	running sync.WaitGroup
	// hurried counts the calls of SyncTo that wait.
	hurried atomic.Int32

	// These are for the goroutine that sheds kept increments. spareRoom is disk.SpareRoom, but in tests.
	shedDue   chan struct{}
	outOfRoom atomic.Bool
	spareRoom func(dir string, taken int64) int64
	warnedAt  time.Time

	// mu guards the fields below. It comes after the stripes and the replicator's locks,
	// and before those of the log and the gate.
	mu       sync.Mutex
	settings *config.Node
	status   Status
	// reader feeds the last increment. Once it has failed, the offsets mean nothing.
	reader  *log.Reader
	written log.Offset
	// established says that the files have been complete since they were switched on. From
	// then on replies wait for them.
	established bool
	// claim is the last that was queued, and claimed says that the file may still claim all.
	claim   claim
	claimed bool
	marks   []mark
	stamp   Stamp
	// rewriteAsked is BGREWRITEAOF.
	rewriteAsked bool
	gate         *log.Gate
	// trail is replaced, and never changed in place. sweepDue says that files may have left it.
	trail    []*stretch
	sweepDue bool
	// updated announces each change of status.
	updated wakeup.Broadcast
}

// A mark is something to do when the increment has reached an offset of the log.
type mark struct {
	log.Point
	// claim is set if it is the claim that changes, and not the id or the epoch.
	claim claim
	// rewrite is set if its snapshot was taken here.
	rewrite *rewrite
	// stamp is set with rewrite, and if it is the stamp that changes.
	stamp Stamp
}

// New returns a Writer that does nothing until Start.
func New(config Config) *Writer {
	return &Writer{
		config: config, settings: config.Settings, wake: make(chan struct{}, 1), seals: make(chan chan error),
		status: Status{Synced: nothing, LastRewrite: -time.Second}, claim: some, stop: func() {},
		layout: layoutOf(config.Settings), shedDue: make(chan struct{}, 1), spareRoom: disk.SpareRoom,
	}
}

// Start begins the work, before anything writes. from describes the data. If that is to be
// kept in the parts that it came from, the log must be enabled and end at its Point.
func (w *Writer) Start(parts []Part, from Loaded) error {
	s := &scribe{Writer: w, synced: make(chan syncResult, 1)}
	w.update(func() { w.stamp, w.sweepDue = from.Stamp, len(parts) > 0 })
	if last := len(parts) - 1; last >= 0 && parts[last].kind == incrementKind && !parts[last].lapsed {
		if err := s.resume(parts, from); err != nil {
			return err
		}
	} else if w.Status().Enabled {
		s.inherited = from.CompleteFor
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	w.running.Go(func() { s.run(ctx) })
	w.running.Go(func() { w.shedKept(ctx) })
	return nil
}

// Close waits for the scribe, and abandons what has not been written.
func (w *Writer) Close() {
	w.stop()
	w.running.Wait()
}

// Seal waits until the files hold the whole log, which must have stopped growing, and say
// that this run ended there. Should the log grow after all, they take that back.
func (w *Writer) Seal() error {
	status := w.Await(context.Background(), func(s Status) bool { return !s.Enabled || s.Complete || s.Failure != nil })
	if !status.Enabled || !status.Complete {
		return status.Failure
	}
	outcome := make(chan error)
	w.seals <- outcome
	return <-outcome
}

// Configure replaces the settings. A stricter appendfsync applies when it returns.
func (w *Writer) Configure(settings *config.Node) {
	w.update(func() { w.settings = settings })
	wakeup.Nudge(w.wake)
	wakeup.Nudge(w.shedDue)
}

// Rewrite asks for a new base.
func (w *Writer) Rewrite() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.snapshot().Rewriting {
		return errors.New("Background append only file rewriting already in progress")
	}
	w.rewriteAsked = true
	wakeup.Nudge(w.wake)
	return nil
}

// Mark notes that the log has another id or epoch from a point on.
func (w *Writer) Mark(point log.Point) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue(mark{Point: point})
}

// StampSnapshot returns the stamp for a snapshot. It is called at that one's point, while
// no write runs.
func (w *Writer) StampSnapshot(at log.Offset) Stamp {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stamp.Tick++
	w.queue(mark{Point: log.Point{Offset: at}, stamp: w.stamp})
	return w.stamp
}

// SnapshotSaved notes that the snapshot with a stamp has replaced the file for good.
func (w *Writer) SnapshotSaved(stamp Stamp) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stamp.Saved, w.stamp.Outdated = stamp.Tick, 0
	w.queue(mark{Point: log.Point{Offset: w.config.Log.End()}, stamp: w.stamp})
}

func (w *Writer) queue(m mark) {
	w.marks = append(w.marks, m)
	wakeup.Nudge(w.wake)
}

// Govern makes a master's gate hold each reply until its writes are in the file, and with
// appendfsync always until they are synced. The replies that an earlier gate still holds
// are dropped. A node that is no master gives nil.
func (w *Writer) Govern(gate *log.Gate) {
	w.update(func() {
		if w.gate != nil && w.gate != gate {
			w.gate.Cap(w.ceiling(), true)
		}
		w.gate = gate
	})
}

// Synced returns how much of the log is on disk, or -1, and whether appendfsync forbids
// acknowledging more.
func (w *Writer) Synced() (offset log.Offset, binding bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.snapshot().Synced, w.binding()
}

// Status returns the present state.
func (w *Writer) Status() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := w.snapshot()
	status.KeptBytes = w.keptBytes()
	return status
}

func (w *Writer) snapshot() Status {
	status := w.status
	status.Enabled = w.settings.AppendOnly
	if !status.Enabled {
		status.Failure = nil
	}
	if status.Complete = status.Complete && status.Enabled && w.reader.Err() == nil; !status.Complete {
		status.Synced = nothing
	}
	status.Rewriting = status.Rewriting || w.rewriteAsked || status.Enabled && !status.Complete && status.Failure == nil
	return status
}

// Await returns the status once it satisfies done, or ctx ends.
func (w *Writer) Await(ctx context.Context, done func(Status) bool) Status {
	for {
		w.mu.Lock()
		status, updated := w.snapshot(), w.updated.Next()
		w.mu.Unlock()
		if done(status) {
			return status
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return status
		}
	}
}

// update makes a change under mu, and lets the gate and all who wait know of it.
func (w *Writer) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.status
	change()
	if w.gate != nil {
		w.gate.Cap(w.ceiling(), w.binding() && w.status.Failure != nil)
	}
	// All that was acknowledged before the gate was capped is in the log by now.
	if claim := w.wantedClaim(); claim != w.claim {
		w.claim, w.claimed = claim, w.claimed || claim == all
		w.queue(mark{Point: log.Point{Offset: w.config.Log.End()}, claim: claim})
	}
	w.updated.Wake()
	if w.status.Synced != before.Synced {
		w.config.Synced()
	}
	if (w.status.Failure == nil) != (before.Failure == nil) {
		w.config.Changed()
	}
}

func (w *Writer) wantedClaim() claim {
	if w.established && w.settings.AppendOnly && w.settings.AppendFsync == "always" {
		return all
	}
	return some
}

func (w *Writer) binding() bool { return w.claimed || w.wantedClaim() == all }

func (w *Writer) ceiling() log.Offset {
	switch {
	case w.binding() && w.reader != nil && errors.Is(w.reader.Err(), log.ErrReset):
		return 0
	case w.binding():
		return max(w.status.Synced, 0)
	// As in Redis, the writes that met a failing disk are acknowledged, and no later ones.
	case w.status.Complete && w.status.Failure == nil:
		return w.written
	}
	return math.MaxInt64
}

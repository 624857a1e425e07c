// Package saver decides when a node saves a snapshot to its RDB file, and keeps the
// account of that. It knows nothing of the format.
package saver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

const (
	checkInterval = 100 * time.Millisecond
	// retryPause comes between a save that failed and the next that nobody asked for.
	retryPause = 5 * time.Second
)

// ErrBusy refuses a save while another runs.
var ErrBusy = errors.New("Background save already in progress")

// Config holds what a Saver works with.
type Config struct {
	Settings func() *config.Node
	FS       disk.FS
	Logger   *slog.Logger
	// Save writes the snapshot that is to become the file of these settings. saved is called once it has.
	Save func(ctx context.Context, settings *config.Node, w io.Writer) (saved func(), err error)
	// Changes counts the changes to the data since the start.
	Changes func() int64
	// Changed is called when Status.Failure comes or goes. It must not wait.
	Changed func()
}

// Status is a Saver's account of itself.
type Status struct {
	Saving bool
	// Began is when the last save began, and Saved when the last good one ended.
	Began, Saved time.Time
	Took         time.Duration
	Saves        int64
	// Unsaved counts the changes since.
	Unsaved int64
	// Failure is the outcome of the last save.
	Failure error
	// Failures counts the saves that have failed since the last good one.
	Failures int64
}

// A Saver runs one save at a time. It is safe for concurrent use.
type Saver struct {
	config  Config
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// mu guards the fields below. It comes after the stripes.
	mu           sync.Mutex
	status       Status
	savedChanges int64
	// current is the save that runs, and again asks for one more after it.
	current *Job
	again   bool
}

// A Job is one save.
type Job struct {
	// Done closes when Err is its outcome.
	Done   chan struct{}
	Err    error
	cancel context.CancelFunc
}

// Path returns the place of a node's RDB file.
func Path(settings *config.Node) string { return filepath.Join(settings.Dir, settings.DBFilename) }

// Tidy removes the unfinished snapshots of killed processes, whatever their ports were.
func Tidy(fs disk.FS, settings *config.Node) error {
	return disk.RemoveNumbered(fs, settings.Dir, disk.TempPrefix, "-"+settings.DBFilename)
}

// New returns a Saver that saves only when it is asked, until Start.
func New(config Config) *Saver {
	s := &Saver{config: config, status: Status{Saved: time.Now(), Took: -time.Second}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Start takes the data as saved, and from now on obeys the save points.
func (s *Saver) Start() {
	s.mu.Lock()
	s.savedChanges = s.config.Changes()
	s.mu.Unlock()
	s.running.Go(func() {
		wakeup.Every(s.ctx, checkInterval, func() {
			if due(s.config.Settings().Save, s.Status()) {
				_, _ = s.Begin(false) // One that runs already will do.
			}
		})
	})
}

func due(points []config.SavePoint, status Status) bool {
	if status.Failure != nil {
		// Writes are refused, so the changes that a point wants might never come.
		return len(points) > 0 && time.Since(status.Began.Add(status.Took)) >= retryPause
	}
	return slices.ContainsFunc(points, func(point config.SavePoint) bool {
		return status.Unsaved >= point.Changes && time.Since(status.Saved) >= point.After
	})
}

// Close abandons a save that runs.
func (s *Saver) Close() {
	s.stop()
	s.running.Wait()
}

// Begin starts a save. While another runs it returns ErrBusy, and with orLater starts
// one after that.
func (s *Saver) Begin(orLater bool) (*Job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.again = s.again || orLater
		return nil, ErrBusy
	}
	return s.begin(), nil
}

// Cancel abandons the save that runs, and returns it, or nil.
func (s *Saver) Cancel() *Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.again = false; s.current != nil {
		s.current.cancel()
	}
	return s.current
}

// SaveNow abandons any older save, and waits for a new one.
func (s *Saver) SaveNow() error {
	for {
		if old := s.Cancel(); old != nil {
			<-old.Done
		}
		if job, err := s.Begin(false); err == nil {
			<-job.Done
			return job.Err
		}
	}
}

func (s *Saver) begin() *Job {
	ctx, cancel := context.WithCancel(s.ctx)
	job := &Job{Done: make(chan struct{}), cancel: cancel}
	s.current, s.status.Began = job, time.Now()
	s.running.Go(func() {
		defer close(job.Done)
		defer cancel()
		settings, changes := s.config.Settings(), s.config.Changes()
		var saved func()
		save := func(w io.Writer) (err error) {
			saved, err = s.config.Save(ctx, settings, w)
			return err
		}
		if err := disk.Replace(s.config.FS, Path(settings), fmt.Sprint(settings.MainPort(), "-"), save); err != nil {
			job.Err = fmt.Errorf("cannot save %s: %w", Path(settings), err)
		} else {
			saved()
		}
		s.finish(job.Err, ctx.Err() != nil, changes)
	})
	return job
}

func (s *Saver) finish(err error, canceled bool, changes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.status.Took = nil, time.Since(s.status.Began)
	switch {
	case err == nil:
		s.status.Saved, s.status.Failure, s.savedChanges = time.Now(), nil, changes
		s.status.Saves, s.status.Failures = s.status.Saves+1, 0
		s.config.Logger.Info("saved a snapshot", "took", s.status.Took)
	case !canceled:
		s.status.Failure, s.status.Failures = err, s.status.Failures+1
		s.config.Logger.Error("a save failed", "error", err)
	}
	s.config.Changed()
	if s.again {
		s.again = false
		s.begin()
	}
}

// Status returns the present state.
func (s *Saver) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Saving, status.Unsaved = s.current != nil, s.config.Changes()-s.savedChanges
	return status
}

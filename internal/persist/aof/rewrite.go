package aof

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	firstRetryPause = 200 * time.Millisecond
	// A node whose writes are refused tries often. One that only lacks a smaller file adds
	// an increment with each attempt.
	longestPauseInTrouble = 5 * time.Second
	longestRetryPause     = time.Minute
)

var errSuperseded = errors.New("the rewrite was called off")

// A rewrite makes a new base from a snapshot, and a new increment from its point on. The
// manifest always lists files that can be loaded: first the old ones and the new
// increment, and the new base only when it is whole.
type rewrite struct {
	base, increment Part
	// asked says that BGREWRITEAOF wants it, even without appendonly.
	asked  bool
	ctx    context.Context
	cancel context.CancelCauseFunc
	// reader is set at the point, if the rewrite began without an increment to go on from.
	afresh bool
	reader *log.Reader
	// begun says that the increment is the current one, and exposed that a manifest may list it.
	begun, exposed bool
	// saved closes when err is the outcome of the snapshot.
	saved chan struct{}
	err   error
}

func (s *scribe) superviseRewrite(ctx context.Context) {
	if rw := s.rewrite; rw != nil {
		select {
		case <-rw.saved:
		default:
			return
		}
		if rw.err == nil && rw.ctx.Err() == nil && !rw.begun {
			return
		}
		s.finishRewrite(rw)
	}
	s.mu.Lock()
	asked := s.rewriteAsked
	s.mu.Unlock()
	if asked || s.current.AppendOnly && !time.Now().Before(s.retryAt) && (s.inc == nil || s.overgrown() || s.unreadable()) {
		s.startRewrite(ctx, asked)
	}
}

// unreadable reports whether an archiver may ask for a log that the increment cannot give.
func (s *scribe) unreadable() bool { return s.inc.stretch == nil && s.current.ArchiveBacklogBytes > 0 }

func (s *scribe) overgrown() bool {
	size, before, percent := s.status.Size, s.status.SizeAtRewrite, s.current.AutoAOFRewritePercentage
	return percent > 0 && size > s.current.AutoAOFRewriteMinSize && (size-before)*100/max(before, 1) >= percent
}

func (s *scribe) startRewrite(ctx context.Context, asked bool) {
	sequence, err := s.layout.nextSequence(s.parts)
	err = errors.Join(err, s.config.Reserve())
	rw := &rewrite{asked: asked, afresh: s.inc == nil, saved: make(chan struct{}), err: err}
	rw.ctx, rw.cancel = context.WithCancelCause(ctx)
	s.rewrite = rw
	s.update(func() { s.rewriteAsked, s.status.Rewriting, s.status.RewriteBegan = false, true, time.Now() })
	if err != nil {
		s.finishRewrite(rw)
		return
	}
	rw.base, rw.increment = s.layout.part(baseKind, sequence), s.layout.part(incrementKind, sequence)
	s.config.Logger.Info("rewriting the append-only file", "base", rw.base.Path)
	dir := s.current.Dir
	s.running.Go(func() {
		defer wakeup.Nudge(s.wake)
		defer close(rw.saved)
		rw.err = s.saveBase(rw, dir)
	})
}

// saveBase runs beside the scribe.
func (s *scribe) saveBase(rw *rewrite, dir string) error {
	fs := s.config.FS
	if err := fs.Mkdir(s.layout.dir); err != nil {
		return err
	}
	if err := fs.SyncDir(dir); err != nil {
		return err
	}
	if !exists(s.layout.manifest()) {
		if err := s.layout.setMarker(fs, rw.base.sequence, pendingSuffix); err != nil {
			return err
		}
	}
	return disk.Replace(fs, rw.base.Path, "", func(file io.Writer) error {
		return s.config.Save(rw.ctx, file, func(point log.Point) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if rw.afresh {
				var err error
				if rw.reader, err = s.config.Log.NewReader(point.Offset, s.config.Settings.WaitingLogLimit(maxBehindBytes)); err != nil {
					panic(fmt.Sprintf("aof: the log cannot be read from its end: %v", err))
				}
			}
			s.queue(mark{Point: point, rewrite: rw, stamp: s.stamp})
		})
	})
}

// beginAfresh starts an increment at the point of a rewrite, if that has come. Earlier
// marks are of a log that no file follows.
func (s *scribe) beginAfresh() {
	i := slices.IndexFunc(s.due, func(m mark) bool { return m.rewrite != nil && m.rewrite == s.rewrite })
	if i < 0 || s.rewrite.ctx.Err() != nil {
		s.due = nil
		return
	}
	m, rw := s.due[i], s.rewrite
	s.due = s.due[i+1:]
	inc, _, err := s.createIncrement(m, note{Point: m.Point, run: s.config.Run, claim: some}, s.inherited)
	s.inherited = ""
	if err != nil {
		rw.cancel(err)
		return
	}
	s.inc, rw.begun = inc, true
	s.follow(rw.reader)
}

// createIncrement returns a new file and its size. The file says where in the log it
// starts, and in which database, before any manifest lists it. It keeps the claim of an
// inherited run, unless that is empty.
func (s *scribe) createIncrement(m mark, own note, inherited topology.RunID) (*increment, int, error) {
	rw, start := m.rewrite, own
	if inherited != "" {
		start.run, start.claim = inherited, final
	}
	_ = s.config.FS.Remove(rw.increment.Path) // Usually there is none.
	file, err := s.config.FS.Append(rw.increment.Path)
	if err != nil {
		return nil, 0, err
	}
	inc := &increment{file: file, note: start, stamp: m.stamp}
	inc.begin(m.DB)
	if s.inc != nil && s.inc.stretch != nil {
		inc.pending = ending{s.inc.size, s.inc.sum}.append(inc.frame())
	}
	inc.note, inc.noteDue, inc.inherited = own, inherited != "", inherited
	size, err := inc.write()
	if err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = s.config.FS.SyncDir(s.layout.dir)
	}
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	inc.stretch = &stretch{name: filepath.Base(rw.increment.Path), key: m.stamp.key(), first: signpost{offset: own.Offset}, size: inc.size, end: own.Offset}
	return inc, size, nil
}

// rotate moves on to a rewrite's increment. If it cannot, the present one goes on.
func (s *scribe) rotate(m mark) {
	rw := m.rewrite
	if rw != s.rewrite || rw.ctx.Err() != nil {
		return
	}
	// Only the last increment may ever be torn.
	if err := s.flush(); err != nil {
		rw.cancel(err)
		return
	}
	next, size, err := s.createIncrement(m, s.inc.note, s.inc.inherited)
	if err != nil {
		rw.cancel(err)
		return
	}
	parts, err := s.layout.writeManifest(s.config.FS, append(slices.Clone(s.parts), rw.increment))
	if rw.exposed = err == nil || errors.Is(err, disk.ErrUnsettled); err != nil {
		next.file.Close()
		rw.cancel(err)
		if rw.exposed {
			// Either increment may turn out to be the last, so neither can go on.
			s.breakOff(err)
		}
		return
	}
	s.inc.file.Close()
	s.inc, s.parts, rw.begun = next, parts, true
	s.update(func() {
		s.status.Size += int64(size)
		s.trail = append(slices.Clone(s.trail), next.stretch)
	})
}

func (s *scribe) finishRewrite(rw *rewrite) {
	err := rw.err
	if rw.ctx.Err() != nil {
		err = context.Cause(rw.ctx)
	}
	if err == nil {
		err = s.adopt(rw)
	}
	s.rewrite = nil
	rw.cancel(nil)
	if err == nil {
		return
	}
	s.NoteFailure(err)
	s.discard(rw, err)
	if errors.Is(err, errSuperseded) && s.status.Failure == nil {
		s.update(func() { s.status.Rewriting = false })
		return
	}
	s.update(func() { s.noteOutcome(err) })
}

func (s *scribe) noteOutcome(err error) {
	s.paceRetries(err)
	s.status.Rewriting, s.status.RewriteFailure = false, err
	s.status.Rewrites++
	if s.status.RewriteFailures++; err == nil {
		s.status.RewriteFailures = 0
	}
	s.status.LastRewrite = time.Since(s.status.RewriteBegan)
}

// adopt makes the manifest list a rewrite's files alone. Whoever sees the files complete
// also sees that the rewrite is over.
func (s *scribe) adopt(rw *rewrite) error {
	if err := s.flush(); err != nil {
		return err
	}
	if s.current.ArchiveBacklogBytes > 0 {
		_ = s.config.FS.Mkdir(s.layout.kept()) // Without it, nothing is kept.
	}
	parts, err := s.layout.writeManifest(s.config.FS, []Part{rw.base, rw.increment})
	if err != nil {
		return err
	}
	s.keepObsolete()
	old, _, _ := s.layout.numbered() // What is missed now goes after the next rewrite.
	for _, part := range s.parts {
		old = append(old, part.Path)
	}
	// Freeing a large file takes long. A later rewrite's files have higher numbers.
	s.remove(slices.DeleteFunc(old, func(path string) bool { return path == rw.base.Path || path == rw.increment.Path })...)
	if s.status.Failure != nil {
		s.logFailure(nil)
	}
	s.parts, s.listed = parts, true
	size, baseSize := Size(parts), Size(parts[:1])
	s.config.Logger.Info("rewrote the append-only file", "bytes", size, "took", time.Since(s.status.RewriteBegan))
	s.update(func() {
		s.noteOutcome(nil)
		s.status.Complete, s.established, s.status.Synced, s.status.Failure = true, true, s.written, nil
		s.status.Size, s.status.SizeAtRewrite = size, baseSize
		if rw.afresh {
			s.claim = some
			s.setTrail(s.inc.stretch)
		}
	})
	return nil
}

func (s *scribe) remove(paths ...string) {
	s.running.Go(func() {
		for _, path := range paths {
			_ = s.config.FS.Remove(path) // The next rewrite tries again.
		}
	})
}

// discard removes the files of a failed rewrite, unless a manifest may list them.
func (s *scribe) discard(rw *rewrite, cause error) {
	if rw.reader != nil {
		rw.reader.Close()
	}
	if superseded := errors.Is(cause, errSuperseded); rw.afresh && !superseded && s.current.AppendOnly {
		s.breakOff(cause)
	} else if rw.afresh {
		s.breakOff(nil)
	} else if !superseded {
		s.config.Logger.Warn("cannot rewrite the append-only file", "error", cause)
	}
	if rw.base.Path == "" || errors.Is(cause, disk.ErrUnsettled) && rw.begun {
		return
	}
	_ = s.config.FS.Remove(rw.base.Path) // It may never have been made.
	if !rw.exposed {
		_ = s.config.FS.Remove(rw.increment.Path)
	}
	if marker := s.layout.marker(rw.base.sequence, pendingSuffix); exists(marker) && !exists(rw.base.Path) && !exists(rw.increment.Path) &&
		s.config.FS.SyncDir(s.layout.dir) == nil {
		_ = s.config.FS.Remove(marker) // The next start tries again.
	}
}

func (s *scribe) paceRetries(err error) {
	longest := longestRetryPause
	if s.inc == nil {
		longest = longestPauseInTrouble
	}
	if s.retryPause = min(max(2*s.retryPause, firstRetryPause), longest); err == nil {
		s.retryPause = 0
	}
	s.retryAt = time.Now().Add(s.retryPause)
}

package aof

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
)

const (
	tickInterval = 100 * time.Millisecond
	// maxBehindBytes bounds the log that waits for a replica's slow or failing disk. Past it,
	// the files are rewritten. A master's clients wait long before.
	maxBehindBytes = 1 << 30
	// batchesPerRound lets a flood of writes delay a sync, or a rewrite's end, only so long.
	batchesPerRound = 16
)

// A scribe is the state of a Writer's goroutine.
type scribe struct {
	*Writer
	// current is the settings of this round.
	current *config.Node
	// parts is what the manifest lists.
	parts []Part
	// inherited is the run, if any, for which the data was complete when it was loaded from
	// another file. The first increment keeps that claim.
	inherited topology.RunID

	// inc and stream are nil while there is no increment. listed says that it is in parts.
	inc    *increment
	stream *logstream.Stream
	listed bool
	due    []mark

	// syncing says that a sync runs in the background, whose result synced will receive.
	syncing  bool
	synced   chan syncResult
	syncedAt time.Time

	// closing says that the files stay as they are, for the next run.
	closing bool

	rewrite *rewrite
	// retryAt is when a rewrite may next begin unasked, and retryPause how long the last wait was.
	retryAt    time.Time
	retryPause time.Duration
}

type syncResult struct {
	offset log.Offset
	size   int64
	// unclaimed says that the file no longer claims all.
	unclaimed bool
	err       error
}

// resume goes on with the last part. It syncs what a crashed process may have left unsynced.
func (s *scribe) resume(parts []Part, from Loaded) error {
	point := from.Point
	file, err := s.config.FS.Append(parts[len(parts)-1].Path)
	if err != nil {
		return err
	}
	// Until this run has something to say, the last run's claim stands.
	inc := &increment{
		file: file, note: note{Point: point, run: s.config.Run, claim: some}, noteDue: true, inherited: from.CompleteFor,
		stamp: from.Stamp, stampDue: true, sum: from.sum, size: from.size, synced: from.size, broken: file.Sync(),
	}
	if length := Size(parts[len(parts)-1:]); length > inc.size {
		inc.padded = length
		inc.cutPadding()
	}
	reader, err := s.config.Log.NewReader(point.Offset, s.config.Settings.WaitingLogLimit(maxBehindBytes))
	if err = errors.Join(err, inc.broken); err != nil {
		file.Close()
		return err
	}
	s.inc = inc
	s.parts, s.listed = parts, true
	s.follow(reader)
	var trail []*stretch
	if !from.adrift {
		if trail = s.layout.findTrail(parts, from.size, point.Offset); trail != nil {
			inc.stretch = trail[len(trail)-1]
		}
	}
	size := Size(parts)
	s.update(func() {
		s.setTrail(trail...)
		s.status.Complete, s.established, s.written, s.status.Synced = true, true, point.Offset, point.Offset
		s.status.Size, s.status.SizeAtRewrite = size, Size(parts[:1])
	})
	return nil
}

func (s *scribe) follow(reader *log.Reader) {
	s.stream = logstream.New(&logSource{reader: reader}, readBytes, logstream.AnyLength)
	s.update(func() { s.reader = reader })
}

func (s *scribe) run(ctx context.Context) {
	defer func() {
		s.closing = true
		s.breakOff(nil)
	}()
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		more := s.round(ctx)
		var ready <-chan struct{}
		if s.inc != nil && len(s.inc.pending) == 0 {
			ready = s.reader.Ready()
		}
		if more {
			wakeup.Nudge(s.wake)
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-ticker.C:
		case <-ready:
			// Let the connections that are ready run first, so that one sync commits them all.
			runtime.Gosched()
		case result := <-s.synced:
			s.finishSync(result)
		case outcome := <-s.seals:
			outcome <- s.seal()
		}
	}
}

// round does all that is due, and reports whether more of the log waits.
func (s *scribe) round(ctx context.Context) (more bool) {
	s.mu.Lock()
	s.current = s.settings
	binding := s.binding()
	s.mu.Unlock()

	more = s.copyLog()
	switch {
	case s.inc == nil || !s.listed || len(s.inc.pending) > 0:
	case binding:
		s.syncAndPad()
	case !s.syncing && (!s.inc.unsynced || s.hurried.Load() > 0 || s.current.AppendFsync == "everysec" && time.Since(s.syncedAt) >= time.Second):
		s.startSync()
	}
	s.checkFile()
	s.superviseRewrite(ctx)
	if !s.current.AppendOnly && (s.rewrite == nil || !s.rewrite.asked) {
		s.switchOff()
	}
	return more
}

func (s *scribe) copyLog() (more bool) {
	if s.inc == nil {
		s.takeMarks()
		s.beginAfresh()
	}
	for range batchesPerRound {
		if s.inc == nil {
			return false
		}
		var raw []byte
		var commands []resp.Command
		err := errDry
		if s.write() == nil {
			raw, commands, err = s.stream.Next()
		}
		// A mark that comes after a full sync must not go into the file of the data before.
		s.takeMarks()
		if readerErr := s.reader.Err(); readerErr != nil || err != nil && !errors.Is(err, errDry) {
			s.loseLog(errors.Join(readerErr, err))
			return false
		}
		if len(s.inc.pending) > 0 {
			return false
		}
		s.encode(raw, commands)
		if s.inc == nil || s.write() != nil || len(raw) == 0 {
			return false
		}
	}
	return true
}

func (s *scribe) takeMarks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due, s.marks = append(s.due, s.marks...), nil
}

func (s *scribe) encode(raw []byte, commands []resp.Command) {
	if len(raw) > readBytes {
		// Growing by steps would take several times a large transaction's size.
		s.inc.pending = pace.Grow(s.inc.pending, len(raw)+readBytes)
	}
	for _, command := range commands {
		// Both are slices of one buffer, and blank lines may lie between the commands.
		blank := cap(raw) - cap(command.Raw)
		s.inc.skip(blank)
		if s.obeyMarks(); s.inc == nil {
			return
		}
		s.inc.add(command)
		raw = raw[blank+len(command.Raw):]
	}
	s.inc.skip(len(raw))
	s.obeyMarks()
}

func (s *scribe) obeyMarks() {
	for s.inc != nil && len(s.due) > 0 && s.due[0].Offset <= s.inc.note.Offset {
		m := s.due[0]
		s.due = s.due[1:]
		switch {
		case m.rewrite != nil:
			s.rotate(m)
		case m.stamp.Line != "":
			s.inc.stamp = m.stamp
			s.inc.annotateStamp()
		case m.claim != "":
			if s.inc.note.claim = m.claim; !s.inc.noteDue {
				s.inc.annotate()
			}
		default:
			s.inc.note.ID, s.inc.note.Epoch = m.ID, m.Epoch
			s.inc.annotate()
		}
	}
}

// write hands what is pending to the kernel. After a failure each round tries again.
func (s *scribe) write() error {
	if len(s.inc.pending) == 0 && s.written == s.inc.note.Offset {
		return nil
	}
	written, err := s.inc.write()
	if err != nil {
		s.NoteFailure(err)
	}
	if (err == nil) != (s.status.Failure == nil) && s.listed {
		s.logFailure(err)
	}
	s.update(func() {
		if s.status.Size += int64(written); err == nil {
			if s.written = s.inc.note.Offset; s.inc.stretch != nil {
				s.inc.stretch.size, s.inc.stretch.end = s.inc.size, s.written
			}
		}
		if s.listed {
			s.status.Failure = err
		}
	})
	return err
}

func (s *scribe) logFailure(err error) {
	if err != nil {
		s.config.Logger.Error("cannot keep the append-only file, so writes are refused", "error", err)
	} else {
		s.config.Logger.Info("the append-only file works again")
	}
}

// syncAndPad is sync, which then makes the next ones quick.
func (s *scribe) syncAndPad() {
	busy := s.inc.unsynced
	if s.sync(); s.inc == nil || !busy {
		return
	}
	if step := s.inc.paddingDue(); step > 0 {
		runtime.Gosched() // The replies leave first.
		s.inc.pad(step)
	}
}

// checkFile gives up an increment that is broken.
func (s *scribe) checkFile() {
	if s.inc != nil && s.inc.broken != nil {
		s.breakOff(s.inc.broken)
	}
}

// sync returns once all that was written is on disk, or the increment has been given up.
func (s *scribe) sync() {
	if s.syncing {
		s.finishSync(<-s.synced)
	}
	if s.inc != nil {
		s.finishSync(s.prepareSync()())
	}
}

func (s *scribe) startSync() {
	if run := s.prepareSync(); s.syncing {
		s.running.Go(func() { s.synced <- run() })
	} else {
		s.finishSync(run())
	}
}

// prepareSync returns the sync to run, and sets syncing unless that needs no disk.
func (s *scribe) prepareSync() func() syncResult {
	result, file := syncResult{offset: s.written, size: s.inc.size, unclaimed: s.inc.note.claim == some}, s.inc.file
	if s.syncing = s.inc.unsynced; !s.syncing {
		return func() syncResult { return result }
	}
	s.inc.unsynced, s.syncedAt = false, time.Now()
	return func() syncResult {
		result.err = file.Sync()
		return result
	}
}

func (s *scribe) finishSync(result syncResult) {
	s.syncing = false
	if result.err != nil {
		// The kernel may have dropped the pages, so a sync that worked later would lie.
		s.breakOff(result.err)
	} else if s.inc.noteSync(result.size); s.listed {
		s.update(func() {
			s.status.Synced = result.offset
			s.claimed = s.claimed && !(result.unclaimed && s.claim == some && len(s.marks)+len(s.due) == 0)
		})
	}
}

// flush writes and syncs the increment, and cuts off its padding. It may end up given up.
func (s *scribe) flush() error {
	if err := s.write(); err != nil {
		return err
	}
	if s.sync(); s.inc != nil {
		s.inc.cutPadding()
	}
	if s.checkFile(); s.inc == nil {
		return s.status.Failure
	}
	return nil
}

func (s *scribe) seal() error {
	for s.copyLog() {
	}
	if s.inc == nil || !s.listed {
		return errors.Join(errors.New("the append-only file is not complete"), s.status.Failure)
	}
	if err := s.write(); err != nil {
		return err
	} else if s.inc.noteDue && s.inc.skipped == 0 {
		return s.pinEnd()
	}
	open := s.inc.note.claim
	s.inc.note.claim = final
	s.inc.annotate()
	s.inc.note.claim, s.inc.noteDue = open, true
	err := s.pinEnd()
	if err != nil && s.inc != nil {
		s.inc.annotate()
	}
	return err
}

// pinEnd flushes the increment and puts its length in the manifest, so that a file which is
// shorter later is not taken for a torn one.
func (s *scribe) pinEnd() error {
	if err := s.flush(); err != nil {
		return err
	}
	if parts, err := s.layout.writeManifest(s.config.FS, s.parts); err != nil {
		s.config.Logger.Warn("cannot note the length of the append-only file in its manifest", "error", err)
	} else {
		s.parts = parts
	}
	return nil
}

func (s *scribe) loseLog(err error) {
	if errors.Is(err, log.ErrReset) {
		s.update(func() { s.status.Synced = nothing })
		s.breakOff(nil)
	} else {
		s.breakOff(fmt.Errorf("the disk did not keep up: %w", err))
	}
}

// breakOff gives up the increment, and any rewrite. The files stay as a picture of an
// earlier time, until a rewrite replaces them.
func (s *scribe) breakOff(cause error) {
	if s.syncing {
		<-s.synced
		s.syncing = false
	}
	if s.inc != nil {
		s.inc.file.Close()
		s.reader.Close()
		s.inc, s.stream, s.listed = nil, nil, false
	}
	if cause != nil && s.status.Failure == nil {
		s.logFailure(cause)
	}
	s.update(func() {
		if s.status.Complete = false; cause != nil {
			s.status.Failure = cause
		}
		// Whatever comes next will not go on from here.
		if len(s.trail) > 0 && !s.closing {
			s.setTrail()
		}
	})
	if s.rewrite != nil {
		s.rewrite.cancel(errors.Join(errSuperseded, cause))
	}
}

// switchOff leaves files that hold all writes so far, and claim no later ones.
func (s *scribe) switchOff() {
	if s.inc == nil && s.rewrite == nil && !s.established && s.status.Failure == nil {
		return
	}
	// Whoever switches the files on again must find them either kept or incomplete.
	var wanted bool
	s.update(func() {
		if wanted = s.settings.AppendOnly; !wanted {
			s.status.Complete, s.established = false, false
		}
	})
	if wanted {
		return
	}
	retracted := false
	if s.inc != nil && s.listed {
		s.inc.note.claim = some
		s.inc.annotate()
		retracted = s.pinEnd() == nil
	}
	s.breakOff(nil)
	if !retracted {
		if err := s.markLapsed(); err != nil {
			// Replies go on waiting for a file that still claims them. The next round tries again.
			s.breakOff(err)
			return
		}
	}
	s.update(func() { s.claimed, s.status.Failure = false, nil })
}

// markLapsed takes back the claim of files that can no longer be appended to.
func (s *scribe) markLapsed() error {
	s.mu.Lock()
	claimed := s.claimed
	s.mu.Unlock()
	if !claimed || len(s.parts) == 0 {
		return nil
	}
	// After a failed rewrite, only the manifest knows which part is the last.
	parts, err := ReadManifest(s.layout.manifest())
	if err != nil {
		return err
	}
	return s.layout.setMarker(s.config.FS, parts[len(parts)-1].sequence, lapsedSuffix)
}

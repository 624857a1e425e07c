package aof

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

// roomInterval is how often the disk's room is judged while increments are kept.
const roomInterval = 200 * time.Millisecond

// NoteFailure gives up all that is kept for an archiver, if a file could not be written for lack of room.
func (w *Writer) NoteFailure(err error) {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		w.outOfRoom.Store(true)
		wakeup.Nudge(w.shedDue)
	}
}

// shedKept keeps the kept increments within their limits. It has a goroutine of its own, because freeing
// a large file takes long.
func (w *Writer) shedKept(ctx context.Context) {
	for {
		var again <-chan time.Time
		if w.shed() {
			again = time.After(roomInterval)
		}
		w.sweep()
		select {
		case <-ctx.Done():
			return
		case <-w.shedDue:
		case <-again:
		}
	}
}

// shed takes the oldest part of the log off the trail, and reports whether any is still kept.
func (w *Writer) shed() (some bool) {
	w.mu.Lock()
	kept, limit, trail := w.keptBytes(), w.settings.ArchiveBacklogBytes, w.trail
	w.mu.Unlock()
	if w.outOfRoom.Swap(false) {
		limit = 0
	}
	if kept == 0 {
		return false
	}
	allowed := min(limit, w.spareRoom(w.layout.dir, kept))
	if allowed < min(kept, limit) && time.Since(w.warnedAt) > time.Minute {
		w.warnedAt = time.Now()
		w.config.Logger.Warn("the disk is short of room, so less of the log is kept for an archiver", "bytes", allowed)
	}
	for excess := kept - allowed; excess > 0; trail = trail[1:] {
		w.mu.Lock()
		oldest := *trail[0]
		w.mu.Unlock()
		if w.trim(trail[0], oldest, oldest.first.position+excess) {
			break
		}
		w.mu.Lock()
		w.forgetThrough(trail[0])
		w.mu.Unlock()
		excess -= oldest.size - oldest.first.position
	}
	return true
}

// trim frees an increment up to the first signpost from a position on. One of a large node may pass the
// limit by itself, and its newest part is what an archiver needs.
func (w *Writer) trim(target *stretch, s stretch, position int64) bool {
	if position >= s.size {
		return false
	}
	file, err := os.OpenFile(filepath.Join(w.layout.kept(), s.name), os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	first, found, _ := findSignpost(file, s.key, position+maxSignpostBytes, s.size) // Else all of it goes.
	if !found {
		return false
	}
	w.mu.Lock()
	target.first = first
	w.mu.Unlock()
	return disk.FreeRange(file, headBytes, first.position-int64(trailerBytes)) == nil
}

// sweep removes the kept files that are not on the trail.
func (w *Writer) sweep() {
	w.mu.Lock()
	due := w.sweepDue
	w.sweepDue = false
	w.mu.Unlock()
	if !due {
		return
	}
	for _, part := range w.layout.keptParts() {
		w.mu.Lock()
		needed := slices.ContainsFunc(w.trail, func(s *stretch) bool { return s.name == filepath.Base(part.Path) })
		w.mu.Unlock()
		if !needed {
			// A reader that has it open would otherwise keep its room. The next sweep tries again.
			_ = w.config.FS.Truncate(part.Path, 0)
			_ = w.config.FS.Remove(part.Path)
		}
	}
}

// tidyKept is Tidy's part in this. It keeps the increments, among stray paths, that a killed process was
// about to keep, and returns the rest.
func (l layout) tidyKept(fs disk.FS, keeping bool, parts []Part, stray []string) []string {
	if !exists(l.kept()) {
		return stray
	} else if !keeping || len(parts) == 0 {
		for _, part := range l.keptParts() {
			stray = append(stray, part.Path)
		}
		return stray
	}
	return slices.DeleteFunc(stray, func(path string) bool {
		sequence, suffix, _ := l.parseName(filepath.Base(path))
		return suffix == "incr.aof" && sequence < parts[len(parts)-1].sequence &&
			fs.Rename(path, filepath.Join(l.kept(), filepath.Base(path))) == nil && fs.SyncDir(l.kept()) == nil
	})
}

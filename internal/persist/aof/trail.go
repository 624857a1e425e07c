package aof

import (
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// The trail is the increments that hold one unbroken log up to the present, oldest first: those that are
// kept for an archiver, and then those that the manifest lists. The files alone say what follows what,
// so no crash can leave a wrong account of it.

// A stretch is the part of the log that one increment holds. Writer.mu guards it.
type stretch struct {
	name string
	// key is that of its signposts.
	key string
	// first is where it can be read from. That is the start of the file, unless it has been trimmed.
	first signpost
	// size is the length of its whole frames. Up to end, the log after those changed no data.
	size int64
	end  log.Offset
	// kept says that no manifest lists it any more.
	kept bool
}

// kept is where obsolete increments wait for an archiver.
func (l layout) kept() string { return filepath.Join(l.dir, "kept-"+l.name) }

// openIncrement looks first where a rewrite may be moving the file from.
func (l layout) openIncrement(name string) (*os.File, error) {
	file, err := os.Open(filepath.Join(l.dir, name))
	if os.IsNotExist(err) {
		return os.Open(filepath.Join(l.kept(), name))
	}
	return file, err
}

// findTrail goes back from the last of the parts, whose frames end at size and at an offset.
func (l layout) findTrail(parts []Part, size int64, end log.Offset) (trail []*stretch) {
	var paths []string
	for _, part := range slices.Concat(l.keptParts(), parts) {
		paths = append(paths, part.Path)
	}
	wanted := ending{size: size}
	for i, path := range slices.Backward(paths) {
		s, follows := examine(path, wanted, i == len(paths)-1, filepath.Dir(path) == l.kept())
		if s == nil {
			continue
		}
		s.end, end, wanted = end, s.first.offset, follows
		if trail = append(trail, s); follows.size == 0 {
			break
		}
	}
	slices.Reverse(trail)
	if len(trail) == 0 || trail[len(trail)-1].name != filepath.Base(paths[len(paths)-1]) {
		return nil
	}
	return trail
}

func (l layout) keptParts() (parts []Part) {
	entries, _ := os.ReadDir(l.kept()) // Usually there is none.
	for _, entry := range entries {
		if sequence, _, ok := l.parseName(entry.Name()); ok {
			parts = append(parts, Part{Path: filepath.Join(l.kept(), entry.Name()), sequence: sequence})
		}
	}
	slices.SortFunc(parts, func(a, b Part) int { return int(a.sequence - b.sequence) })
	return parts
}

// examine returns nil unless a file is the increment that is wanted, and otherwise also what that follows.
func examine(path string, wanted ending, isLast, kept bool) (*stretch, ending) {
	file, err := os.Open(path)
	if err != nil {
		return nil, ending{}
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd) // A failure leaves a size that is not wanted.
	sum, err := sumBefore(file, size)
	h, ok := readHead(file)
	if !ok || !isLast && (err != nil || wanted != ending{size, sum}) {
		return nil, ending{}
	}
	s := &stretch{name: filepath.Base(path), key: h.key, first: signpost{offset: h.start}, size: wanted.size, kept: kept}
	if hole, err := file.Seek(0, unix.SEEK_HOLE); kept && err == nil && hole < size {
		data, _ := file.Seek(hole, unix.SEEK_DATA) // The file ends in a trailer.
		if s.first, ok, _ = findSignpost(file, s.key, data, size); !ok {
			return nil, ending{}
		}
		return s, ending{}
	}
	return s, h.follows
}

// keepObsolete moves the increments before the present one out of the way of those that are removed.
func (s *scribe) keepObsolete() {
	s.mu.Lock()
	obsolete := slices.DeleteFunc(slices.Clone(s.trail), func(each *stretch) bool { return each.kept || each == s.inc.stretch })
	s.mu.Unlock()
	for _, each := range obsolete {
		moved := s.current.ArchiveBacklogBytes > 0 &&
			s.config.FS.Rename(filepath.Join(s.layout.dir, each.name), filepath.Join(s.layout.kept(), each.name)) == nil
		s.mu.Lock()
		if each.kept = moved; !moved {
			s.forgetThrough(each)
		}
		s.mu.Unlock()
	}
	if len(obsolete) > 0 && s.current.ArchiveBacklogBytes > 0 {
		_ = s.config.FS.SyncDir(s.layout.kept()) // Then a power cut may shorten the trail.
		wakeup.Nudge(s.shedDue)
	}
}

// setTrail is called under mu. The files that are then no part of the trail go soon after.
func (w *Writer) setTrail(trail ...*stretch) {
	w.trail, w.sweepDue = trail, true
	wakeup.Nudge(w.shedDue)
}

// forgetThrough is called under mu, and drops a stretch and all before it.
func (w *Writer) forgetThrough(last *stretch) {
	w.setTrail(slices.Clone(w.trail[slices.Index(w.trail, last)+1:])...)
}

// keptBytes is called under mu.
func (w *Writer) keptBytes() (total int64) {
	for _, s := range w.trail {
		if s.kept {
			total += s.size - s.first.position
		}
	}
	return total
}

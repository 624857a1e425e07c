// Package overflow puts a file between a producer that must not be held up and a slow
// consumer. It knows nothing of what they write.
package overflow

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

const (
	// pieceBytes is the most that waits in memory, and that leaves in one write.
	pieceBytes = 256 << 10
	// hurryCheck is how often a producer that waits asks whether it should go on.
	hurryCheck = 5 * time.Millisecond
)

// A Writer passes its input on at the consumer's pace. Only while the producer is in a
// hurry does the input go to a file that has no name, and only if the disk has room.
// One goroutine writes, and must call Close.
type Writer struct {
	out     io.Writer
	dir     string
	inHurry func() bool
	// taken gets a token when the consumer has got on, and given when the producer has.
	taken, given chan struct{}
	// err is set before ended closes.
	ended chan struct{}
	err   error
	// file is nil until it is needed. Only the producer sets it.
	file *os.File

	mu sync.Mutex // guards the rest; a leaf
	// piece goes before the file's bytes from read to written.
	piece         []byte
	read, written int64
	closed        bool
}

// New returns a writer to out, with its file in dir.
func New(out io.Writer, dir string, inHurry func() bool) *Writer {
	w := &Writer{
		out: out, dir: dir, inHurry: inHurry,
		taken: make(chan struct{}, 1), given: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	go func() {
		defer close(w.ended)
		w.err = w.drain()
	}()
	return w
}

// Write fails only if the consumer has.
func (w *Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		piece := rest[:min(len(rest), pieceBytes)]
		if w.keep(piece) || w.inHurry() && w.spill(piece) {
			wakeup.Nudge(w.given)
			rest = rest[len(piece):]
		} else {
			select {
			case <-w.taken:
			case <-time.After(hurryCheck):
			case <-w.ended:
			}
		}
		select {
		case <-w.ended:
			return len(p) - len(rest), w.err
		default:
		}
	}
	return len(p), nil
}

// keep takes a piece into memory, if nothing waits before it.
func (w *Writer) keep(piece []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.piece) > 0 || w.read < w.written {
		return false
	}
	w.piece, w.read, w.written = append(w.piece, piece...), 0, 0
	return true
}

// spill appends a piece to the file. Where that fails, the producer just has to wait.
func (w *Writer) spill(piece []byte) bool {
	if disk.SpareRoom(w.dir, w.written) <= w.written {
		return false
	}
	if w.file == nil {
		file, err := os.CreateTemp(w.dir, "overflow-*")
		if err != nil {
			return false
		}
		w.file = file
		_ = os.Remove(file.Name()) // It was just made there.
	}
	if _, err := w.file.WriteAt(piece, w.written); err != nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written += int64(len(piece))
	return true
}

func (w *Writer) drain() error {
	var buffer []byte
	for {
		next, closed, err := w.next(buffer)
		switch buffer = next; {
		case err != nil:
			return err
		case len(buffer) > 0:
			wakeup.Nudge(w.taken)
			if _, err := w.out.Write(buffer); err != nil {
				return err
			}
		case closed:
			return nil
		default:
			<-w.given
		}
	}
}

// next trades a buffer for one with the oldest bytes, if there are any.
func (w *Writer) next(buffer []byte) (oldest []byte, closed bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.piece) > 0 || w.read == w.written {
		oldest, w.piece = w.piece, buffer[:0]
		return oldest, w.closed, nil
	}
	size := int(min(w.written-w.read, pieceBytes))
	oldest = slices.Grow(buffer[:0], size)[:size]
	_, err = w.file.ReadAt(oldest, w.read)
	w.read += int64(size)
	return oldest, false, err
}

// Close waits until the consumer has taken all, or has failed.
func (w *Writer) Close() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	wakeup.Nudge(w.given)
	<-w.ended
	if w.file != nil {
		return errors.Join(w.err, w.file.Close())
	}
	return w.err
}

// Discard is Close for a producer that has failed. It waits only for the write under way.
func (w *Writer) Discard() {
	w.mu.Lock()
	w.piece, w.read = nil, w.written
	w.mu.Unlock()
	_ = w.Close() // The producer's own error is the one that counts.
}

package aof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

var (
	errNotKept   = fmt.Errorf("the append-only file does not have that part of the log: %w", log.ErrNotInBacklog)
	errMalformed = errors.New("it holds something other than the log")
)

// ReadLog returns the log from an offset on, out of the kept and the present increments, up to what has been
// written when the reader gets there. What the files left out comes as so many "\n". No byte is returned
// before its checksum has been checked. An offset that the files do not have, or have since given up, is a
// log.ErrNotInBacklog.
func (w *Writer) ReadLog(from log.Offset) (io.ReadCloser, error) {
	r := &logReader{w: w, from: from}
	w.mu.Lock()
	for _, s := range w.trail {
		if s.first.offset <= from && from <= s.end {
			r.stretch = s
		}
	}
	w.mu.Unlock()
	known, _, err := r.look()
	if err == nil {
		err = r.open(known)
	}
	if err != nil {
		r.Close()
		return nil, r.explain(err)
	}
	return r, nil
}

// A logReader goes through an increment twice: ahead to check each frame, and behind to take the log out
// of it. So a frame of any size takes no more memory.
type logReader struct {
	w       *Writer
	stretch *stretch
	file    *os.File
	// from is the first offset that the caller wants, and at that of the next byte out of the file.
	from, at log.Offset
	// unnoted is how many newlines have been returned that the file has yet to mention.
	unnoted int64
	// begun is false before a file's first note. A SELECT there is for loaders, and was not in the log.
	begun bool

	// whole ends where the file's whole frames are known to.
	whole         frontier
	ahead, behind *bufio.Reader
	sum           uint32
	// checked is the position of ahead, and position that of behind.
	checked, position int64

	// These are to be returned next, in this order: a line, newlines, and bytes of the file.
	line         []byte
	blanks, bulk int64
	err          error
}

// A frontier lets buffered readers see a file only up to an end that moves on.
type frontier struct {
	file io.ReaderAt
	end  int64
}

type frontierReader struct {
	*frontier
	position int64
}

func (f *frontierReader) Read(p []byte) (int, error) {
	n, err := f.file.ReadAt(p[:max(min(int64(len(p)), f.end-f.position), 0)], f.position)
	if f.position += int64(n); n > 0 {
		return n, nil
	} else if err == nil || errors.Is(err, io.EOF) {
		err = errors.New("it ends early")
	}
	return 0, err
}

// look returns the present state of the reader's stretch, and the next one if there is one.
func (r *logReader) look() (known stretch, next *stretch, err error) {
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	i := slices.Index(r.w.trail, r.stretch)
	if i < 0 || !r.w.snapshot().Complete || r.stretch.first.offset > max(r.from, r.at) {
		return known, nil, errNotKept
	}
	if i+1 < len(r.w.trail) {
		next = r.w.trail[i+1]
	}
	return *r.stretch, next, nil
}

func (r *logReader) open(known stretch) (err error) {
	r.Close()
	if r.file, err = r.w.layout.openIncrement(known.name); err != nil {
		return err
	}
	start := known.first
	if r.from > start.offset {
		if start, err = seekSignpost(r.file, known, r.from); err != nil {
			return err
		}
	}
	r.at, r.begun, r.checked, r.position = start.offset, start.position > 0, start.position, start.position
	r.whole = frontier{r.file, known.size}
	r.ahead = bufio.NewReaderSize(&frontierReader{&r.whole, start.position}, readBytes)
	r.behind = bufio.NewReaderSize(&frontierReader{&r.whole, start.position}, readBytes)
	r.sum, err = sumBefore(r.file, start.position)
	return err
}

func (r *logReader) Close() error {
	if r.file != nil {
		r.file.Close()
	}
	return nil
}

func (r *logReader) explain(err error) error {
	if _, _, gone := r.look(); gone != nil {
		return gone
	}
	return fmt.Errorf("cannot read the log from %s, near byte %d: %w", r.stretch.name, r.checked, err)
}

func (r *logReader) Read(p []byte) (filled int, _ error) {
	for filled < len(p) && r.err == nil {
		// What comes before from goes through p as well, and is then overwritten.
		room := p[filled:]
		wanted := r.begun && r.at >= r.from
		if r.begun && !wanted {
			room = room[:min(int64(len(room)), int64(r.from-r.at))]
		}
		n, err := r.produce(room)
		if r.begun {
			r.at += log.Offset(n)
		}
		if wanted {
			filled += n
		}
		if r.err = err; err != nil && !errors.Is(err, io.EOF) {
			r.err = r.explain(err)
		}
	}
	if filled > 0 {
		return filled, nil
	}
	return 0, r.err
}

// produce returns some bytes, or takes one step towards them.
func (r *logReader) produce(p []byte) (n int, err error) {
	switch {
	case len(r.line) > 0:
		n = copy(p, r.line)
		r.line = r.line[n:]
	case r.blanks > 0:
		n = int(min(int64(len(p)), r.blanks))
		for i := range n {
			p[i] = '\n'
		}
		r.blanks -= int64(n)
	case r.bulk > 0:
		n, err = r.behind.Read(p[:min(int64(len(p)), r.bulk)])
		r.bulk, r.position = r.bulk-int64(n), r.position+int64(n)
	case r.position < r.checked:
		err = r.nextLine()
	case r.checked < r.whole.end:
		err = r.checkFrame()
	default:
		err = r.moveOn()
	}
	return n, err
}

func (r *logReader) nextLine() error {
	line, err := r.behind.ReadSlice('\n')
	if err != nil {
		return err
	}
	r.position += int64(len(line))
	switch line[0] {
	case '*':
		r.line = line
	case '$':
		length, err := strconv.ParseInt(string(line[1:max(len(line)-2, 1)]), 10, 62)
		if r.line, r.bulk = line, length+2; err != nil || length < 0 || r.position+r.bulk > r.checked {
			return errMalformed
		}
	case '#':
		if bytes.HasPrefix(line, []byte(notePrefix)) || bytes.HasPrefix(line, []byte(skipPrefix)) {
			place := note{Point: log.Point{ID: "any", Offset: r.at - log.Offset(r.unnoted)}}
			if place.follow(line); place.ID == "" || place.Offset < r.at || !r.begun && place.Offset != r.at {
				return errMalformed
			}
			r.blanks, r.unnoted, r.begun = int64(place.Offset-r.at), 0, true
		}
	default:
		return errMalformed
	}
	return nil
}

func (r *logReader) checkFrame() error {
	header, err := r.ahead.Peek(len(blankHeader))
	if err != nil {
		return err
	}
	length, err := strconv.ParseUint(string(header[len(headerPrefix):len(header)-2]), 16, 40)
	size := int64(len(header)) + int64(length)
	if err != nil || r.checked+size+int64(trailerBytes) > r.whole.end {
		return errChecksum
	}
	for left := size; left > 0; {
		piece, err := r.ahead.Peek(int(min(left, readBytes)))
		if err != nil {
			return err
		}
		r.sum, left = crc32.Update(r.sum, castagnoli, piece), left-int64(len(piece))
		_, _ = r.ahead.Discard(len(piece)) // It has been peeked at.
	}
	var wanted [trailerBytes]byte
	trailer, err := r.ahead.Peek(trailerBytes)
	if err != nil {
		return err
	} else if !bytes.Equal(trailer, appendTrailer(wanted[:0], r.sum)) {
		return errChecksum
	}
	r.sum, r.checked = crc32.Update(r.sum, castagnoli, trailer), r.checked+size+int64(trailerBytes)
	_, _ = r.ahead.Discard(trailerBytes)
	return nil
}

// moveOn finds what comes after the frames that were known.
func (r *logReader) moveOn() error {
	known, next, err := r.look()
	switch {
	case err != nil:
		return err
	case known.size > r.whole.end:
		r.whole.end = known.size
		return nil
	case known.end < r.at:
		return errMalformed
	case known.end > r.at:
		// The next frame will say so too, which must not count twice.
		r.blanks = int64(known.end - r.at)
		r.unnoted += r.blanks
		return nil
	case next == nil:
		return io.EOF
	}
	r.stretch, r.from, r.unnoted = next, r.at, 0
	if known, _, err = r.look(); err != nil {
		return err
	}
	return r.open(known)
}

package link

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

const (
	// chunkBytes is where a buffer stops growing and the next begins, so that none is copied much.
	chunkBytes = 256 << 10
	// writeBytes bounds one write, so that Unsent stays current.
	writeBytes = 1 << 20
)

// A Writer gathers messages, and writes them when it is flushed. It is safe for concurrent use.
type Writer struct {
	conn  net.Conn
	clock *timeline.Clock
	// added and written count bytes.
	added, written atomic.Int64

	mu sync.Mutex // guards the fields below; a leaf
	// full leaves before open. spare is an empty buffer, or nil.
	full        [][]byte
	open, spare []byte
	writing     bool
	recent      Recent
	// given counts the bytes of Give that are among those up to givenUpTo.
	given, givenUpTo int64
}

// NewWriter returns one that sends a clock with each message.
func NewWriter(conn net.Conn, clock *timeline.Clock) *Writer {
	return &Writer{conn: conn, clock: clock}
}

// Add copies a message. It never waits.
func (w *Writer) Add(m *session.Message) { w.add(m, false) }

// Give is Add that takes over the Body.
func (w *Writer) Give(m *session.Message) { w.add(m, true) }

func (w *Writer) add(m *session.Message, takesBody bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if m.Kind == session.Push || m.Kind == session.Beat {
		short := w.recent.abridge(m)
		m = &short
	}
	w.added.Add(int64(headerBytes + len(m.Note) + len(m.Body)))
	w.open = append(binary.LittleEndian.AppendUint64(m.AppendHeader(w.open), uint64(w.clock.Latest())), m.Note...)
	switch {
	case takesBody:
		w.full, w.open = append(w.full, w.open, m.Body), nil
		w.given, w.givenUpTo = w.given+int64(len(m.Body)), w.added.Load()
	case len(m.Body) >= chunkBytes:
		w.full, w.open = append(w.full, w.open, pace.Append(nil, m.Body)), nil
	default:
		if w.open = append(w.open, m.Body...); len(w.open) >= chunkBytes {
			w.full, w.open = append(w.full, w.open), nil
		}
	}
}

// Unsent returns how many bytes wait.
func (w *Writer) Unsent() int64 { return w.added.Load() - w.written.Load() }

// UnsentCopies is Unsent without the Bodies of Give. It may be too low while several of those wait.
func (w *Writer) UnsentCopies() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	written := w.written.Load()
	w.given = min(w.given, max(w.givenUpTo-written, 0))
	return w.added.Load() - written - w.given
}

// Flush writes all that has been added, unless another call is at it. It closes the connection if that fails.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.writing {
		return
	}
	for w.writing = true; len(w.full) > 0 || len(w.open) > 0; {
		full, open := w.full, w.open
		w.full, w.open, w.spare = nil, w.spare, nil
		w.mu.Unlock()
		for i, chunk := range full {
			w.write(chunk)
			full[i] = resp.Recycle(chunk)
		}
		w.write(open)
		w.mu.Lock()
		w.spare = open[:0]
	}
	w.writing = false
}

func (w *Writer) write(output []byte) {
	for piece := range slices.Chunk(output, writeBytes) {
		if _, err := w.conn.Write(piece); err != nil {
			w.conn.Close()
		}
		w.written.Add(int64(len(piece)))
	}
}

package feed

import (
	"errors"
	"io"

	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// maxPinnedBytes is how much of the log stays in memory for a slow archiver, unless the backlog is larger.
const maxPinnedBytes = 32 << 20

// A tail reads a node's log from memory or, while it is too far behind for that, from the files.
type tail struct {
	*Node
	// At most one of these is set.
	memory *log.Reader
	files  io.ReadCloser
	buffer []byte
	// unsent has left them, and begins at offset.
	unsent []byte
	offset log.Offset
}

func (t *tail) seekMemory(from log.Offset) (err error) {
	t.close()
	t.offset = from
	t.memory, err = t.Engine.Log.NewReader(from, t.Engine.Settings.Get().WaitingLogLimit(maxPinnedBytes))
	return err
}

// seek takes the start of a command.
func (t *tail) seek(from log.Offset) error {
	err := t.seekMemory(from)
	if err == nil || from >= t.Engine.Log.End() || int64(from) < t.readableFrom.Load() {
		return err
	}
	if t.files, err = t.ReadFiles(from); err == nil {
		t.unsent, err = t.readFiles()
	}
	if err != nil {
		return errors.Join(log.ErrNotInBacklog, err)
	}
	return nil
}

// copyTo sends the log up to an offset that it has reached. A reader of memory that falls behind
// fails, and the archiver then comes again from its last stamp.
func (t *tail) copyTo(to io.Writer, end log.Offset) (err error) {
	for t.offset < end && err == nil {
		if len(t.unsent) == 0 {
			err = t.fill()
			continue
		}
		size := min(len(t.unsent), int(end-t.offset))
		_, err = to.Write(t.unsent[:size])
		t.unsent, t.offset = t.unsent[size:], t.offset+log.Offset(size)
	}
	return err
}

func (t *tail) fill() (err error) {
	if t.memory != nil {
		t.unsent, err = t.memory.Next()
		return err
	}
	if t.unsent, err = t.readFiles(); errors.Is(err, io.EOF) {
		return t.seek(t.offset)
	} else if err != nil {
		t.Engine.Logger.Warn("cannot read the log that was kept for an archiver", "cause", err)
		t.readableFrom.Store(int64(t.offset) + 1)
	}
	return err
}

func (t *tail) readFiles() ([]byte, error) {
	if t.buffer == nil {
		t.buffer = make([]byte, bufferBytes)
	}
	size, err := io.ReadAtLeast(t.files, t.buffer, 1)
	return t.buffer[:size], err
}

func (t *tail) close() {
	if t.memory != nil {
		t.memory.Close()
	}
	if t.files != nil {
		t.files.Close()
	}
	t.memory, t.files = nil, nil
}

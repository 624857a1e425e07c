// Package link carries the messages between a proxy and a master, on a stream of the control
// port. It knows nothing of what they mean.
package link

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// Stream is that of links.
const Stream control.Stream = "sessions-1"

const (
	// headerBytes has a message's own header, and then the sender's timeline.Clock.
	headerBytes = session.HeaderBytes + 8
	readBytes   = 64 << 10
	// maxNoteBytes is above the largest state of a session, and the effects that go with a decision.
	maxNoteBytes = 48 << 20
	// maxBodyBytes is above the largest reply, and the largest input that a client may have waiting.
	maxBodyBytes = 3 << 30
)

// A Reader reads messages. It is for one goroutine at a time, except for Progress.
type Reader struct {
	input *bufio.Reader
	// Message is the last that Next has read. Its bytes last until the next call.
	Message session.Message
	// BodyBytes is the length of its Body, which Next leaves unread.
	BodyBytes  int
	note, body []byte
	source     counted
	recent     Recent
	clock      *timeline.Clock
}

type counted struct {
	io.Reader
	bytes atomic.Int64
}

func (c *counted) Read(buffer []byte) (int, error) {
	size, err := c.Reader.Read(buffer)
	c.bytes.Add(int64(size))
	return size, err
}

// NewReader returns one that tells a clock of the other side's.
func NewReader(source io.Reader, clock *timeline.Clock) *Reader {
	r := &Reader{source: counted{Reader: source}, clock: clock}
	r.input = bufio.NewReaderSize(&r.source, readBytes)
	return r
}

// Progress returns how many bytes have come.
func (r *Reader) Progress() int64 { return r.source.bytes.Load() }

// Ready reports whether a whole message can be read without waiting.
func (r *Reader) Ready() bool {
	if r.input.Buffered() < headerBytes {
		return false
	}
	header, _ := r.input.Peek(session.HeaderBytes) // It is buffered.
	var m session.Message
	note, body := m.ParseHeader((*[session.HeaderBytes]byte)(header))
	return r.input.Buffered() >= headerBytes+note+body
}

// Next reads a message up to its Body. One of the next three calls must follow.
func (r *Reader) Next() error {
	r.note, r.body = resp.Recycle(r.note), resp.Recycle(r.body)
	header, err := r.input.Peek(headerBytes)
	if err != nil {
		return err
	}
	noteBytes, bodyBytes := r.Message.ParseHeader((*[session.HeaderBytes]byte)(header))
	if r.BodyBytes = bodyBytes; noteBytes > maxNoteBytes || bodyBytes > maxBodyBytes {
		return errors.New("a message on a proxy's link is too long")
	}
	if r.clock.Hear(timeline.Time(binary.LittleEndian.Uint64(header[session.HeaderBytes:]))); r.Message.Kind == session.Beat {
		r.clock.Correct(timeline.At(time.Now()))
	}
	_, _ = r.input.Discard(headerBytes) // It is buffered.
	if noteBytes > 0 {
		r.note, err = r.readGrowing(r.note, noteBytes)
		r.Message.Note = r.note
	}
	return err
}

// ReadBody completes Message.
func (r *Reader) ReadBody() (err error) {
	defer r.recent.restore(&r.Message)
	if r.BodyBytes <= readBytes {
		r.Message.Body, err = r.input.Peek(r.BodyBytes)
		_, _ = r.input.Discard(len(r.Message.Body)) // It is buffered.
		return err
	}
	r.body, err = r.readGrowing(r.body, r.BodyBytes)
	r.Message.Body = r.body
	return err
}

// ReadBodyInto reads the Body into room of its length instead.
func (r *Reader) ReadBodyInto(room []byte) error {
	_, err := io.ReadFull(r.input, room)
	return err
}

// SkipBody passes over the Body instead.
func (r *Reader) SkipBody() error {
	_, err := r.input.Discard(r.BodyBytes)
	return err
}

// readGrowing takes memory only as the bytes come.
func (r *Reader) readGrowing(buffer []byte, size int) ([]byte, error) {
	for len(buffer) < size {
		if len(buffer) == cap(buffer) {
			buffer = append(make([]byte, 0, min(size, max(resp.NextCapacity(cap(buffer), size), 4*readBytes))), buffer...)
		}
		more, err := io.ReadFull(r.input, buffer[len(buffer):min(size, cap(buffer))])
		if buffer = buffer[:len(buffer)+more]; err != nil {
			return buffer, err
		}
	}
	return buffer, nil
}

// Expect reads a message of one kind, whose Body is JSON. A Note in its place is the other side's refusal.
func (r *Reader) Expect(kind session.Kind, body any) error {
	if err := r.Next(); err != nil {
		return err
	} else if err := r.ReadBody(); err != nil {
		return err
	}
	switch m := &r.Message; {
	case m.Kind != kind:
		return fmt.Errorf("a link began with a message of kind %d", m.Kind)
	case len(m.Note) > 0:
		return errors.New(string(m.Note))
	}
	return json.Unmarshal(r.Message.Body, body)
}

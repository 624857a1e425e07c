// Package conduit carries a stream of commands, in RESP, from one of our processes to
// another. The receiver is silent, except that it answers +OK where the sender has asked,
// and sends an error when it gives up. The package does not interpret the commands.
package conduit

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/overflow"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

const sendBufferBytes = 64 << 10

// A Sender is the sending end. One goroutine uses it.
type Sender struct {
	// Patience is how long one write, or one answer, may take.
	Patience time.Duration

	ctx     context.Context
	cancel  context.CancelCauseFunc
	conn    net.Conn
	out     *bufio.Writer
	acks    chan string
	running sync.WaitGroup
}

// NewSender takes over a connection, until ctx ends or Close.
func NewSender(ctx context.Context, conn net.Conn, patience time.Duration) *Sender {
	s := &Sender{conn: conn, Patience: patience, acks: make(chan string, 1)}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.out = bufio.NewWriterSize(socket{s}, sendBufferBytes)
	s.running.Go(func() { s.cancel(s.listen()) })
	s.running.Go(func() {
		<-s.ctx.Done()
		_ = conn.Close()
	})
	return s
}

// Context ends with the stream, and its cause says why.
func (s *Sender) Context() context.Context { return s.ctx }

func (s *Sender) listen() error {
	for replies := bufio.NewReader(s.conn); ; {
		reply, err := resp.ReadValue(replies, resp.MaxStatusBytes)
		switch {
		case err != nil:
			return fmt.Errorf("lost the target: %w", err)
		case reply.Type != '+':
			return fmt.Errorf("the target gave up: %s", reply.Text)
		}
		select {
		case s.acks <- reply.Text:
		default:
			return errors.New("the target answered what was not asked")
		}
	}
}

type socket struct{ *Sender }

func (s socket) Write(p []byte) (int, error) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.Patience)) // if this fails, so does the write
	n, err := s.conn.Write(p)
	if err != nil {
		s.cancel(fmt.Errorf("lost the target: %w", err))
		return n, context.Cause(s.ctx)
	}
	return n, nil
}

// Send adds whole commands to the stream. They may stay in a buffer.
func (s *Sender) Send(commands []byte) error {
	_, err := s.out.Write(commands)
	return err
}

// Flush empties the buffer, and reports whether the stream has ended.
func (s *Sender) Flush() error {
	if err := s.out.Flush(); err != nil {
		return err
	}
	return context.Cause(s.ctx)
}

// RunAhead lets send go on while the receiver is slow, for as long as inHurry holds, by way
// of a file in dir. It returns once all has left. A failure ends the stream.
func (s *Sender) RunAhead(dir string, inHurry func() bool, send func() error) error {
	if err := s.Flush(); err != nil {
		return err
	}
	ahead := overflow.New(socket{s}, dir, inHurry)
	s.out.Reset(ahead)
	defer s.out.Reset(socket{s})
	err := send()
	if err == nil {
		err = s.out.Flush()
	}
	if err != nil {
		s.cancel(err)
		ahead.Discard()
		return err
	}
	return ahead.Close()
}

// Ask sends a command, and waits for its acknowledgement.
func (s *Sender) Ask(words ...string) error {
	_, err := s.Query(words...)
	return err
}

// Query is Ask that returns the text of the acknowledgement.
func (s *Sender) Query(words ...string) (string, error) {
	var command resp.Writer
	command.BulkStrings(words...)
	_ = s.Send(command.Buffer) // Flush returns the same error.
	if err := s.Flush(); err != nil {
		return "", err
	}
	select {
	case text := <-s.acks:
		return text, nil
	case <-s.ctx.Done():
		return "", context.Cause(s.ctx)
	case <-time.After(s.Patience):
		return "", fmt.Errorf("the target did not answer within %v", s.Patience)
	}
}

// Close ends the stream.
func (s *Sender) Close() {
	s.cancel(net.ErrClosed)
	s.running.Wait()
}

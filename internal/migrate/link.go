package migrate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/resp"
)

const sendBufferBytes = 64 << 10

// A link is the source's end of a stream. The stream holds commands in RESP; the target
// answers +OK to each Message but Data, and sends an error when it gives up.
type link struct {
	// ctx ends with the link, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc
	conn   net.Conn
	out    *bufio.Writer
	// patience is how long one write, or one answer, may take.
	patience time.Duration
	acks     chan struct{}
	running  sync.WaitGroup
}

func newLink(ctx context.Context, conn net.Conn, patience time.Duration) *link {
	l := &link{conn: conn, patience: patience, acks: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.out = bufio.NewWriterSize(l, sendBufferBytes)
	l.running.Go(func() { l.cancel(l.listen()) })
	l.running.Go(func() {
		<-l.ctx.Done()
		_ = conn.Close()
	})
	return l
}

func (l *link) listen() error {
	for replies := bufio.NewReader(l.conn); ; {
		switch reply, err := resp.ReadValue(replies); {
		case err != nil:
			return fmt.Errorf("lost the target: %w", err)
		case reply.Type != '+':
			return fmt.Errorf("the target gave up: %s", reply.Text)
		}
		select {
		case l.acks <- struct{}{}:
		default:
			return errors.New("the target answered what was not asked")
		}
	}
}

// Write is for out.
func (l *link) Write(p []byte) (int, error) {
	_ = l.conn.SetWriteDeadline(time.Now().Add(l.patience)) // if this fails, so does the write
	n, err := l.conn.Write(p)
	if err != nil {
		l.cancel(fmt.Errorf("lost the target: %w", err))
		return n, context.Cause(l.ctx)
	}
	return n, nil
}

func (l *link) send(command []byte) error {
	_, err := l.out.Write(command)
	return err
}

// ask sends a message, and waits for its acknowledgement.
func (l *link) ask(words ...string) error {
	var message resp.Writer
	message.BulkStrings(words...)
	_ = l.send(message.Buffer) // Flush returns the same error.
	if err := l.out.Flush(); err != nil {
		return err
	}
	select {
	case <-l.acks:
		return nil
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	case <-time.After(l.patience):
		return fmt.Errorf("the target did not answer within %v", l.patience)
	}
}

func (l *link) close() {
	l.cancel(errOver)
	l.running.Wait()
}

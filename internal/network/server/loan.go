package server

import (
	"errors"
	"io"
	"net"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// maxLoans bounds those of one reply. The rest of it is copied, and so meets the limits on replies as it grows.
const maxLoans = 16

// A loan is output that is read only as the client takes it, so that a huge value is never copied whole.
type loan struct {
	io.ReadCloser
	size int
	// at is its place in the reply.
	at resp.Mark
}

// Lend puts size bytes from source at the present end of Reply, to which more must be
// written. It closes source afterwards. It is for the connection's own goroutine.
func (c *Conn) Lend(source io.ReadCloser, size int) {
	c.loans = append(c.loans, loan{source, size, c.Reply.Mark()})
}

// CanLend reports whether the reply has room for another loan.
func (c *Conn) CanLend() bool { return len(c.loans) < maxLoans && !c.Carried() }

// Recall undoes Lend for what follows a mark in Reply.
func (c *Conn) Recall(from resp.Mark) {
	c.loans = slices.DeleteFunc(c.loans, func(l loan) bool {
		if l.at > from {
			l.Close()
		}
		return l.at > from
	})
}

// enqueueLoans queues the output up to the last loan, and returns the rest.
func (o *outbox) enqueueLoans(output []byte, loans []loan, holds []Hold) []byte {
	var taken resp.Mark
	for _, l := range loans {
		o.enqueue(output[taken:l.at], holds)
		o.closeQueue()
		o.addFilled(queue{loan: &l})
		taken, holds = l.at, nil
	}
	return output[taken:]
}

func (o *outbox) writeLoan(l *loan) error {
	defer l.Close()
	if o.conn.Closed() {
		return net.ErrClosed
	}
	for piece := make([]byte, chunkBytes); ; {
		size, err := l.Read(piece)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = o.write(queue{bytes: piece[:size]})
		}
		if err != nil {
			return err
		}
	}
}

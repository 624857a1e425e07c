package backup

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
)

// This file has a master's part in a cut.

var (
	errNotDrained = fmt.Errorf("a transaction across shards, or a script, did not end within %v", barLapse)
	errBarLapsed  = fmt.Errorf("the snapshots of all shards did not begin within %v", barLapse)
)

// A cutter takes the steps, while another goroutine saves the snapshot.
type cutter struct {
	Node
	conn net.Conn
	// The snapshot closes hasTurn, waits until barred is closed, and sends its header at its point.
	hasTurn, barred chan struct{}
	point           chan backupHeader
	// absent are the shards that the CLI has found without a master.
	absent []topology.ShardID
}

func (n Node) sendCut(ctx context.Context, conn net.Conn) {
	c := cutter{Node: n, conn: transfer.Timed(conn, turnLapse), hasTurn: make(chan struct{}), barred: make(chan struct{}), point: make(chan backupHeader, 1)}
	if err := n.AwaitServing(ctx); err != nil {
		_ = c.answer(backupHeader{Error: err.Error()})
		return
	}
	var saving sync.WaitGroup
	defer saving.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The snapshot waits in this pipe, or runs ahead of it, until the last answer has left.
	snapshot, into := io.Pipe()
	defer snapshot.Close()
	saving.Go(func() {
		defer into.Close()
		n.runAhead(into, func(out io.Writer) error {
			err := c.save(ctx, out)
			if err != nil {
				cancel(err)
			}
			return err
		})
	})
	if err := c.takeSteps(ctx); err != nil {
		cancel(err)
		_ = c.answer(backupHeader{Error: err.Error()})
		return
	}
	_, _ = io.Copy(c.conn, snapshot) // The snapshot then fails, and logs that.
}

func (c *cutter) save(ctx context.Context, out io.Writer) error {
	ready := func() error {
		close(c.hasTurn)
		_, err := receive(ctx, c.barred)
		return err
	}
	return c.Save(ctx, out, ready, func() {
		header := c.header()
		if len(c.absent) > 0 {
			header.Undecided = c.Engine.Receipts.Reservations.Homes()
		}
		c.point <- header
	})
}

func (c *cutter) takeSteps(ctx context.Context) error {
	if _, err := receive(ctx, c.hasTurn); err != nil {
		return err
	} else if err := c.answerAndAwait(backupHeader{}, barStep); err != nil {
		return err
	}
	header, err := c.holdBar(ctx)
	if err != nil {
		return err
	}
	return c.answer(header)
}

// holdBar returns the snapshot's header if the node was master, and barred, from before its point until the CLI had all points.
func (c *cutter) holdBar(ctx context.Context) (header backupHeader, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, barLapse, errNotDrained)
	defer cancel()
	term := c.Engine.State()
	lift, err := c.Engine.BarReservations(ctx, c.absent...)
	if err != nil {
		return header, err
	}
	// The bar goes when ctx ends, whatever this goroutine waits for.
	context.AfterFunc(ctx, lift)
	close(c.barred)
	if header, err = receive(ctx, c.point); err != nil {
		return header, err
	} else if err := c.answerAndAwait(header, liftStep); err != nil {
		return header, err
	}
	// With a lease, no other master has granted a reservation.
	leased := c.Engine.Writable()
	switch now := c.Engine.State(); {
	case !leased || now.Epoch != term.Epoch || now.Gate != term.Gate:
		return header, errors.New("this node did not stay a serving master")
	case ctx.Err() != nil:
		return header, errBarLapsed
	}
	return header, nil
}

func (c *cutter) answer(header backupHeader) error { return json.NewEncoder(c.conn).Encode(header) }

func (c *cutter) answerAndAwait(header backupHeader, step byte) error {
	err := c.answer(header)
	heard := []byte{keepTurn}
	for err == nil && (heard[0] == keepTurn || heard[0] == absentNote) {
		if _, err = io.ReadFull(c.conn, heard); err == nil && heard[0] == absentNote {
			var id uint64
			err = binary.Read(c.conn, binary.BigEndian, &id)
			c.absent = append(c.absent, topology.ShardID(id))
		}
	}
	if err == nil && heard[0] != step {
		return fmt.Errorf("the backup asked for step %q, and %q was due", heard[0], step)
	}
	return err
}

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

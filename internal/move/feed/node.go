package feed

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/overflow"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// sendInterval makes one write to the socket, and one wait for the replicas, serve many commands.
	sendInterval = 25 * time.Millisecond
	// snapshotLeisure is how long a slow archiver may keep other snapshots waiting.
	snapshotLeisure = 10 * time.Second
	maxRequestBytes = 4 << 10
)

var errOtherTerm = errors.New("this node is not the master of that epoch")

// Config holds what a Node works with.
type Config struct {
	Engine *dispatch.Engine
	// Save writes a snapshot in RDB format. It calls atPoint at the snapshot's moment, under all stripes.
	Save func(ctx context.Context, w io.Writer, atPoint func()) error
	// InSync returns nil once the shard's in-sync set has the log up to an offset.
	InSync func(context.Context, log.Offset) error
	// ReadFiles returns the log from an offset on, as far as the node's files have it.
	ReadFiles func(log.Offset) (io.ReadCloser, error)
}

// A Node is the master's end.
type Node struct {
	Config
	// readableFrom is past the last damage in the files, which an archiver would otherwise meet again and again.
	readableFrom atomic.Int64

	mu sync.Mutex // guards the fields below; a leaf
	// committed is the most that an AwaitInSync has seen in epoch.
	epoch     topology.Epoch
	committed log.Offset
}

// Handle makes a listener serve the streams.
func (n *Node) Handle(listener *control.Listener) {
	handle := func(stream control.Stream, send func(context.Context, io.Writer, Request) error) {
		listener.HandleStream(stream, func(ctx context.Context, socket net.Conn) {
			conn := &patientConn{Conn: socket}
			var request Request
			err := json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&request)
			if err == nil {
				err = send(ctx, conn, request)
			}
			n.Engine.Logger.Debug("a stream to an archiver has ended", "stream", stream, "cause", err)
		})
	}
	handle(logStream, n.sendLog)
	handle(snapshotStream, n.sendSnapshot)
}

// AwaitInSync is InSync for whatever may end the shard, such as a move of its last slots. An archiver
// then still gets what was committed, though the node is no longer master.
func (n *Node) AwaitInSync(ctx context.Context, offset log.Offset) error {
	epoch := n.Engine.State().Epoch
	err := n.InSync(ctx, offset)
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil && epoch == n.Engine.State().Epoch && (epoch != n.epoch || offset > n.committed) {
		n.epoch, n.committed = epoch, offset
	}
	return err
}

func (n *Node) committedIn(epoch topology.Epoch) log.Offset {
	n.mu.Lock()
	defer n.mu.Unlock()
	if epoch != n.epoch {
		return 0
	}
	return n.committed
}

func (n *Node) sendLog(ctx context.Context, conn io.Writer, request Request) error {
	t := &tail{Node: n}
	defer t.close()
	if request.Removed != 0 {
		return n.sendRest(t, conn, request)
	}
	start, err := n.begin(t, request)
	if err := answer(conn, start, err); err != nil {
		return err
	}
	for err == nil && wakeup.Sleep(ctx, sendInterval) {
		if err = n.AwaitInSync(ctx, n.Engine.Log.End()); n.Engine.State().Epoch != request.Epoch {
			err = errOtherTerm
		}
		err = errors.Join(err, t.copyTo(conn, n.committedIn(request.Epoch)), n.Engine.CheckArchived())
	}
	return err
}

// sendRest is for the last master of a shard, for as long as it stays a spare.
func (n *Node) sendRest(t *tail, conn io.Writer, request Request) error {
	err := errOtherTerm
	shard, epoch := n.Engine.Stamper.LastTerm()
	if shard == request.Removed && request.From != nil && n.committedIn(epoch) > *request.From {
		err = t.seek(*request.From)
	}
	if err := answer(conn, Start{Offset: t.offset}, err); err != nil {
		return err
	}
	return t.copyTo(conn, n.committedIn(epoch))
}

func (n *Node) begin(t *tail, request Request) (start Start, err error) {
	e := n.Engine
	if e.State().Epoch != request.Epoch {
		return start, errOtherTerm
	} else if err := e.CheckArchived(); err != nil {
		return start, err
	}
	if e.TickStamps(); request.From != nil && *request.From < e.Stamper.Resumed() {
		return start, log.ErrNotInBacklog
	} else if request.From != nil {
		return Start{Offset: *request.From}, t.seek(*request.From)
	}
	if blank := e.Stamper.Blank(); request.MayBeBlank && blank != nil && t.seek(*blank) == nil {
		return Start{Offset: *blank, Blank: true}, nil
	}
	e.Exclusively(func() {
		_, start.DB = e.Log.Position()
		start.DB, start.Ties = max(start.DB, 0), e.Receipts.Reservations.Ties()
		if _, start.Offset, err = e.StampPoint(); err == nil {
			err = t.seekMemory(start.Offset)
		}
	})
	return start, err
}

func (n *Node) sendSnapshot(ctx context.Context, conn io.Writer, request Request) error {
	e := n.Engine
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	ahead := overflow.New(conn, e.Settings.Get().Dir, func() bool { return e.Data.SnapshotInHurry() || time.Since(began) > snapshotLeisure })
	defer ahead.Close()
	out := bufio.NewWriterSize(ahead, bufferBytes)
	defer out.Flush()
	chunks := httputil.NewChunkedWriter(out)
	var refusal error
	err := n.Save(ctx, chunks, func() {
		point := Point{MemoryBytes: e.UsedMemory()}
		for db := range e.Data.Databases() {
			if keys := e.Data.Keys(db); keys > 0 {
				point.Keys, point.LastDB = point.Keys+int64(keys), db
			}
		}
		if refusal = errOtherTerm; e.State().Epoch == request.Epoch {
			point.At, _, refusal = e.StampPoint()
		}
		// The buffer takes the line, so nothing is sent under the stripes.
		if answer(out, point, refusal) != nil {
			cancel()
		}
	})
	if err = errors.Join(err, refusal); err != nil {
		return err
	}
	return chunks.Close()
}

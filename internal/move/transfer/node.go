package transfer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/overflow"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// leasePatience is how long a node may take to be a serving master.
const leasePatience = 10 * time.Second

var errDeposed = errors.New("this node is no longer master")

// A Node is a managed node's end of transfers.
type Node struct {
	Engine *dispatch.Engine
	// Save writes a snapshot in RDB format. Once it has the turn for one it waits for ready, unless
	// that is nil. It calls atPoint at the snapshot's moment, under all stripes.
	Save func(ctx context.Context, w io.Writer, ready func() error, atPoint func()) error
	// AwaitInSync returns nil once the shard's in-sync set has the log up to an offset.
	AwaitInSync func(context.Context, log.Offset) error
}

// Handle makes a listener serve the node's streams.
func (n Node) Handle(listener *control.Listener) {
	listener.HandleStream(backupStream, n.sendBackup)
	listener.HandleStream(cutStream, n.sendCut)
	listener.HandleStream(loadStream, func(ctx context.Context, conn net.Conn) { conduit.GiveUp(conn, n.load(ctx, conn)) })
	listener.HandleStream(liveStream, func(ctx context.Context, conn net.Conn) { conduit.GiveUp(conn, n.loadLive(ctx, conn)) })
	listener.HandleStream(partStream, n.servePart)
}

func (n Node) awaitServing(ctx context.Context) error {
	if n.Engine.Writable() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, leasePatience, errors.New("this node is not a serving master"))
	defer cancel()
	return n.Engine.AwaitWritable(ctx)
}

// sendBackup ends a snapshot that fails early, which its reader finds out.
func (n Node) sendBackup(ctx context.Context, conn net.Conn) {
	if err := n.awaitServing(ctx); err != nil {
		_ = json.NewEncoder(&timedConn{Conn: conn}).Encode(backupHeader{Error: err.Error()})
		return
	}
	n.runAhead(&timedConn{Conn: conn}, func(out io.Writer) error {
		// The buffer takes any header, so nothing is sent under the stripes.
		return n.Save(ctx, out, nil, func() { _ = json.NewEncoder(out).Encode(n.header()) })
	})
}

// runAhead keeps a slow reader of a snapshot from setting the pace of this node's writers.
func (n Node) runAhead(to io.Writer, save func(io.Writer) error) {
	ahead := overflow.New(to, n.Engine.Settings.Get().Dir, n.Engine.Data.SnapshotInHurry)
	defer ahead.Close()
	out := bufio.NewWriterSize(ahead, readBufferBytes)
	defer out.Flush()
	if err := save(out); err != nil {
		n.Engine.Logger.Warn("a backup broke off", "cause", err)
	}
}

// header comes at a snapshot's point.
func (n Node) header() backupHeader {
	switch state := n.Engine.State(); {
	case state.Role != dispatch.Master:
		return backupHeader{Error: errDeposed.Error()}
	case state.Slots != nil:
		return backupHeader{Slots: *state.Slots}
	}
	return backupHeader{Slots: allSlots()}
}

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

// A Node is a managed node's end of transfers.
type Node struct {
	Engine *dispatch.Engine
	// Save writes a snapshot in RDB format, and calls atPoint at its moment, under all stripes.
	Save func(ctx context.Context, w io.Writer, atPoint func()) error
	// AwaitInSync returns nil once the shard's in-sync set has the log up to an offset.
	AwaitInSync func(context.Context, log.Offset) error
}

// Handle makes a listener serve the node's streams.
func (n Node) Handle(listener *control.Listener) {
	listener.HandleStream(backupStream, n.sendBackup)
	listener.HandleStream(loadStream, func(ctx context.Context, conn net.Conn) { conduit.GiveUp(conn, n.load(ctx, conn)) })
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
	// A slow reader must not set the pace of this node's writers.
	ahead := overflow.New(&timedConn{Conn: conn}, n.Engine.Settings.Get().Dir, n.Engine.Data.SnapshotInHurry)
	defer ahead.Close()
	// The buffer takes any header, so nothing is sent under the stripes.
	out := bufio.NewWriterSize(ahead, readBufferBytes)
	defer out.Flush()
	if err := n.awaitServing(ctx); err != nil {
		_ = json.NewEncoder(out).Encode(backupHeader{Error: err.Error()})
		return
	}
	err := n.Save(ctx, out, func() {
		header := backupHeader{Slots: allSlots()}
		if state := n.Engine.State(); state.Role != dispatch.Master {
			header.Error = "this node is no longer master"
		} else if state.Slots != nil {
			header.Slots = *state.Slots
		}
		_ = json.NewEncoder(out).Encode(header)
	})
	if err != nil {
		n.Engine.Logger.Warn("a backup broke off", "cause", err)
	}
}

package transfer

import (
	"context"
	"errors"
	"net"
	"time"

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
	// AwaitInSync returns nil once the shard's in-sync set has the log up to an offset.
	AwaitInSync func(context.Context, log.Offset) error
}

// Handle makes a listener serve the node's streams.
func (n Node) Handle(listener *control.Listener) {
	listener.HandleStream(loadStream, func(ctx context.Context, conn net.Conn) { conduit.GiveUp(conn, n.load(ctx, conn)) })
	listener.HandleStream(liveStream, func(ctx context.Context, conn net.Conn) { conduit.GiveUp(conn, n.loadLive(ctx, conn)) })
	listener.HandleStream(partStream, n.servePart)
}

// AwaitServing gives a new master a moment to get its lease.
func (n Node) AwaitServing(ctx context.Context) error {
	if n.Engine.Writable() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, leasePatience, errors.New("this node is not a serving master"))
	defer cancel()
	return n.Engine.AwaitWritable(ctx)
}

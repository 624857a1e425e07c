package backup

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
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// backupStream gives a line of JSON, a backupHeader, and then a snapshot.
	backupStream control.Stream = "backup-1"
	// cutStream gives the same once the steps of a cut are done, which cut.go describes. It needs LevelSessions.
	cutStream control.Stream = "backup-2"

	// patience is how long the other end may be silent.
	patience        = time.Minute
	readBufferBytes = 256 << 10
)

var errDeposed = errors.New("this node is no longer master")

type backupHeader struct {
	Slots slots.Set `json:"slots"`
	Error string    `json:"error,omitempty"`
}

func allSlots() slots.Set { return transfer.Everything().Slots }

// A Node is a managed node's end of backups.
type Node struct {
	transfer.Node
	// Save writes a snapshot in RDB format. Once it has the turn for one it waits for ready, unless
	// that is nil. It calls atPoint at the snapshot's moment, under all stripes.
	Save func(ctx context.Context, w io.Writer, ready func() error, atPoint func()) error
}

// Handle makes a listener serve the node's streams.
func (n Node) Handle(listener *control.Listener) {
	listener.HandleStream(backupStream, n.sendBackup)
	listener.HandleStream(cutStream, n.sendCut)
}

// sendBackup ends a snapshot that fails early, which its reader finds out.
func (n Node) sendBackup(ctx context.Context, conn net.Conn) {
	if err := n.AwaitServing(ctx); err != nil {
		_ = json.NewEncoder(transfer.Timed(conn, patience)).Encode(backupHeader{Error: err.Error()})
		return
	}
	n.runAhead(transfer.Timed(conn, patience), func(out io.Writer) error {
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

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
	"github.com/holdfast-kv/holdfast/internal/base/topology"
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
	// standInStream is backupStream for any node that has data, whatever its role.
	standInStream control.Stream = "backup-any-1"

	// patience is how long the other end may be silent.
	patience        = time.Minute
	readBufferBytes = 256 << 10
)

var errDeposed = errors.New("this node is no longer master")

// A backupHeader describes a master at its snapshot's point. One of 0.1.0 gives only Slots.
type backupHeader struct {
	Slots slots.Set `json:"slots"`
	// Open are the slots that move key by key, to it or from it.
	Open slots.Set `json:"open,omitzero"`
	// Version is that of its topology, Job the latest there, and NeedsCut what needsCut says of it.
	Version  topology.Version `json:"version,omitempty"`
	Job      topology.JobID   `json:"job,omitempty"`
	NeedsCut bool             `json:"needs_cut,omitempty"`
	// Undecided are the homes of the reservations that a cut has not waited for.
	Undecided []topology.ShardID `json:"undecided,omitempty"`
	Error     string             `json:"error,omitempty"`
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
	listener.HandleStream(standInStream, n.sendAsStandIn)
}

// sendBackup ends a snapshot that fails early, which its reader finds out.
func (n Node) sendBackup(ctx context.Context, conn net.Conn) {
	if err := n.AwaitServing(ctx); err != nil {
		_ = json.NewEncoder(transfer.Timed(conn, patience)).Encode(backupHeader{Error: err.Error()})
		return
	}
	n.send(ctx, conn, n.header)
}

func (n Node) sendAsStandIn(ctx context.Context, conn net.Conn) {
	n.send(ctx, conn, func() backupHeader {
		if n.Engine.State().Loading {
			return backupHeader{Error: "the node is loading its data"}
		}
		return backupHeader{}
	})
}

func (n Node) send(ctx context.Context, conn net.Conn, header func() backupHeader) {
	n.runAhead(transfer.Timed(conn, patience), func(out io.Writer) error {
		// The buffer takes any header, so nothing is sent under the stripes.
		return n.Save(ctx, out, nil, func() { _ = json.NewEncoder(out).Encode(header()) })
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
	state, header := n.Engine.State(), backupHeader{Slots: allSlots()}
	if state.Role != dispatch.Master {
		return backupHeader{Error: errDeposed.Error()}
	}
	if state.Owned != nil {
		header.Slots = *state.Owned
	}
	if group := state.Group; group != nil {
		header.Version, header.Job, header.NeedsCut = group.Version, lastJob(group), needsCut(group)
	}
	if transit := state.Transit; transit != nil {
		for slot := range transit.Migrating {
			header.Open.Add(slot)
		}
		for slot := range transit.Importing {
			header.Open.Add(slot)
		}
	}
	return header
}

package replication

import (
	"context"
	"io"
	"strings"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/topology"
)

// A history names the sequence of writes in the log. Two logs with the same id are
// the same as far as the shorter reaches, so only one process may ever add to an id.
type history struct {
	id string
	// previousID names the log up to fork, where it passed to another master.
	previousID string
	fork       log.Offset
	// borrowed says that another process made id.
	borrowed bool
}

// noFork is one below Redis's second_repl_offset of -1, as are all our offsets.
const noFork log.Offset = -2

func newHistory() history {
	return history{id: topology.NewID[string](), previousID: strings.Repeat("0", topology.IDLength), fork: noFork}
}

// adopt returns the history of a replica that has loaded a snapshot.
func adopt(id string) history {
	h := newHistory()
	h.id, h.borrowed = id, true
	return h
}

// rename continues the history under another id from end on.
func (h *history) rename(id string, end log.Offset) {
	h.previousID, h.fork, h.id = h.id, end, id
}

// contains reports whether a log with that id and end is a prefix of this one,
// provided that this one is as long.
func (h *history) contains(id string, end log.Offset) bool {
	return id == h.id || id == h.previousID && end <= h.fork
}

// Point returns the end of the log. It describes the data while no write runs and, on a
// replica, no link.
func (r *Replicator) Point() Point {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.point()
}

func (r *Replicator) point() Point {
	end, db := r.log.Position()
	point := Point{Offset: end, DB: max(db, 0), Epoch: r.synced}
	if r.log.Enabled() {
		point.ID = r.history.id
	}
	return point
}

// Restore tells a node that has no role yet the Point of the data that it has loaded,
// so that a partial resync can go on from there.
func (r *Replicator) Restore(point Point) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.synced = point.Epoch
	if point.ID != "" {
		r.log.Reset(point.Offset, point.DB)
		r.history = adopt(point.ID)
	}
}

// markJournal is called under mu, after a change of id or epoch that keeps the log.
func (r *Replicator) markJournal() {
	if r.config.Journal != nil {
		r.config.Journal.Mark(r.point())
	}
}

// Snapshot saves the data to w once no other snapshot runs. With atPoint, the log is kept
// from the snapshot's point on, and atPoint is called there, while the log stands still.
func (r *Replicator) Snapshot(ctx context.Context, w io.Writer, atPoint func(Point)) error {
	select {
	case r.snapshotting <- struct{}{}:
		defer func() { <-r.snapshotting }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	r.applying.Lock()
	resume := sync.OnceFunc(r.applying.Unlock)
	defer resume()
	return r.config.Data.Save(ctx, w, func() Point {
		defer resume()
		r.mu.Lock()
		defer r.mu.Unlock()
		if atPoint != nil {
			r.log.Enable()
			atPoint(r.point())
		}
		return r.point()
	})
}

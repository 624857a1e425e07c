package replication

import (
	"context"
	"io"
	"sync"
)

// Point returns the end of the log. It describes the data while no write runs and, on a
// replica, no link.
func (r *Replicator) Point() Point {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.point()
}

func (r *Replicator) point() Point {
	end, db := r.log.Position()
	point := Point{Offset: end, DB: max(db, 0), Epoch: r.history.Epoch}
	if r.log.Enabled() {
		point.ID = r.history.ID
	}
	return point
}

// Restore tells a node that has no role yet the Point of the data that it has loaded,
// so that a partial resync can go on from there.
func (r *Replicator) Restore(point Point) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Epoch = point.Epoch
	if point.ID != "" {
		r.log.Reset(point.Offset, point.DB)
		r.history.Adopt(point.ID, point.Epoch)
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

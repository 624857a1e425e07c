package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// restoreTries is one more than the failovers that a restore survives.
	restoreTries = 6
	// failoverPatience, in multiples of down-after-milliseconds, is longer than any one fault takes to cause a failover.
	failoverPatience = 2
)

var errFailedOver = errors.New("masters kept failing over")

// RestoreOptions say what a restore takes of an Image, and how it treats the group.
type RestoreOptions struct {
	// Selection is the keys to restore. The zero Selection has none: see Everything.
	Selection
	// KeepExpired also writes the keys whose deadlines have passed. Masters delete those once nothing is loading.
	KeepExpired bool
	// Exact first deletes the group's own keys in the Selection.
	Exact bool
	// Live is for a group that clients are using: its keys go on expiring and being evicted, and a
	// large value shows only once it is whole. Otherwise a master does neither while it is written to.
	Live bool
	// Latest returns the present topology. With it, the restore goes on after a failover.
	Latest func(context.Context) (*topology.Group, error)
}

func (o *RestoreOptions) leavesOut(deadline, now int64) bool {
	return deadline != 0 && deadline <= now && !o.KeepExpired
}

// Progress counts what a restore has done with the selected keys. Counts fall when a piece starts again.
type Progress struct {
	Restored, Expired atomic.Int64
	// Changed says that something may have reached the group.
	Changed atomic.Bool
}

// A restore is one call of Restore.
type restore struct {
	RestoreOptions
	image    Image
	progress *Progress
	// id sets its staged keys apart from those of any other.
	id      string
	cleared bool

	mu sync.Mutex // guards the rest
	// done has the slots of the pieces that are committed, and busy counts the open streams to each shard.
	done slots.Set
	busy map[topology.ShardID]int
}

// Restore writes the keys of an Image that has been verified, and touches only the shards that get
// some. It returns once the in-sync sets have them, with the sources of the Image's function libraries.
func (g Group) Restore(ctx context.Context, image Image, options RestoreOptions, progress *Progress) (libraries [][]byte, err error) {
	r := &restore{RestoreOptions: options, image: image, progress: progress, id: rand.Text(), busy: map[topology.ShardID]int{}}
	for try := 0; ; try++ {
		var successor *topology.Group
		if libraries, successor, err = r.tryWatching(ctx, g, try); successor == nil || try+1 == restoreTries {
			return libraries, err
		}
		if g.Group = successor; g.Steady() != nil {
			return nil, g.Steady()
		}
	}
}

// tryWatching returns a later topology if the try has failed, and some shard has a new master.
func (r *restore) tryWatching(ctx context.Context, g Group, try int) (libraries [][]byte, successor *topology.Group, err error) {
	if r.Latest == nil {
		libraries, err = r.try(ctx, g, try)
		return libraries, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var failed atomic.Bool
	var watching sync.WaitGroup
	watching.Go(func() {
		// A master that is frozen would keep the try waiting long after it has been replaced.
		for successor == nil && wakeup.Sleep(ctx, g.DownAfter/4) {
			if now, err := r.Latest(ctx); err == nil && r.failedOver(g.Group, now, failed.Load()) {
				successor = now
				cancel(errFailedOver)
			}
		}
	})
	libraries, err = r.try(ctx, g, try)
	if failed.Store(true); errors.As(err, new(targetError)) {
		wakeup.Sleep(ctx, failoverPatience*g.DownAfter)
	}
	cancel(nil)
	if watching.Wait(); err == nil {
		return libraries, nil, nil
	} else if successor != nil {
		err = errFailedOver
	}
	return nil, successor, err
}

// failedOver looks only at the shards that are being written to, unless the try has failed.
func (r *restore) failedOver(before, now *topology.Group, failed bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(ShardsOf(before, r.Slots), func(shard topology.Shard) bool {
		later := now.Shard(shard.ID)
		return later != nil && later.Epoch != shard.Epoch && (failed || r.busy[shard.ID] > 0)
	})
}

func (r *restore) countStream(shard topology.ShardID, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.busy[shard] += change
}

func (r *restore) try(ctx context.Context, g Group, try int) ([][]byte, error) {
	if r.Exact && !r.cleared {
		r.progress.Changed.Store(true)
		if err := g.deleteAll(ctx, r.Selection); err != nil {
			return nil, err
		}
		r.cleared = true
	}
	now := time.Now().UnixMilli()
	return r.image.Read(ctx, func(ctx context.Context, piece slots.Set) (Taker, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return newWriter(ctx, r, g, Selection{Slots: piece.Intersect(r.Slots).Subtract(r.done), Match: r.Match}, try, now), nil
	})
}

func (r *restore) finished(piece slots.Set) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done = r.done.Union(piece)
}

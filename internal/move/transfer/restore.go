package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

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

var errFailedOver = errors.New("its master has been replaced")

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

	mu sync.Mutex // guards done
	// done has the slots of the pieces that are committed.
	done slots.Set
}

// Restore writes the keys of an Image that has been verified, and touches only the shards that get
// some. It returns once the in-sync sets have them, with the sources of the Image's function libraries.
func (g Group) Restore(ctx context.Context, image Image, options RestoreOptions, progress *Progress) (libraries [][]byte, err error) {
	r := &restore{RestoreOptions: options, image: image, progress: progress, id: rand.Text()}
	for number := 0; ; number++ {
		var successor *topology.Group
		if libraries, successor, err = r.tryOnce(ctx, g, number); successor == nil || number+1 == restoreTries {
			return libraries, err
		}
		if g.Group = successor; g.Steady() != nil {
			return nil, g.Steady()
		}
	}
}

// A try writes what earlier ones have left. It ends only once every master that is still in office has
// applied all that it was sent, or the next try's pieces of a value could mix with its own.
type try struct {
	*restore
	group  Group
	number int
	// now is the time by which deadlines are judged, in Unix milliseconds.
	now int64
	// terms end when a shard gets another master, so that nothing waits for one that is frozen.
	terms map[topology.ShardID]term
}

type term struct {
	context.Context
	end context.CancelCauseFunc
}

// tryOnce returns a later topology if the try has failed, and some shard has a new master.
func (r *restore) tryOnce(ctx context.Context, g Group, number int) (libraries [][]byte, successor *topology.Group, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &try{restore: r, group: g, number: number, now: time.Now().UnixMilli(), terms: map[topology.ShardID]term{}}
	for _, shard := range g.Shards {
		inOffice, end := context.WithCancelCause(ctx)
		t.terms[shard.ID] = term{inOffice, end}
	}
	if r.Latest == nil {
		libraries, err = t.run(ctx)
		return libraries, nil, err
	}
	successors := make(chan *topology.Group, 1)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() { t.watch(ctx, successors) })
	if libraries, err = t.run(ctx); errors.As(err, new(targetError)) {
		select {
		case successor = <-successors:
		case <-time.After(failoverPatience * g.DownAfter):
		case <-ctx.Done():
		}
	}
	return libraries, successor, err
}

// watch keeps the newest topology in successors, once that has another master for some of the slots.
func (t *try) watch(ctx context.Context, successors chan *topology.Group) {
	for wakeup.Sleep(ctx, t.group.DownAfter/4) {
		now, err := t.Latest(ctx)
		if err != nil {
			continue
		}
		for _, shard := range ShardsOf(t.group.Group, t.Slots) {
			if later := now.Shard(shard.ID); later != nil && later.Epoch != shard.Epoch {
				select {
				case <-successors:
				default:
				}
				successors <- now
				t.terms[shard.ID].end(errFailedOver)
			}
		}
	}
}

func (t *try) run(ctx context.Context) ([][]byte, error) {
	if t.Exact && !t.cleared {
		t.progress.Changed.Store(true)
		if err := t.deleteAll(); err != nil {
			return nil, err
		}
		t.cleared = true
	}
	return t.image.Read(ctx, func(ctx context.Context, piece slots.Set) (Taker, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		return &writer{try: t, ctx: ctx, wanted: Selection{Slots: piece.Intersect(t.Slots).Subtract(t.done), Match: t.Match}}, nil
	})
}

// deleteAll returns once the in-sync sets are rid of the selected keys.
func (t *try) deleteAll() error {
	var deleting errgroup.Group
	for _, shard := range ShardsOf(t.group.Group, t.Slots) {
		deleting.Go(func() error {
			_, err := t.group.askPart(t.terms[shard.ID], shard, partRequest{Selection: t.Selection, Delete: true})
			return err
		})
	}
	return deleting.Wait()
}

func (r *restore) finished(piece slots.Set) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done = r.done.Union(piece)
}

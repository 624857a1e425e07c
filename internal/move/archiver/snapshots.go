package archiver

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/feed"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// maxSnapshotPause bounds the pause after a snapshot that failed, which doubles so that a master is not kept busy with them.
const maxSnapshotPause = 5 * time.Minute

var errNotInChain = errors.New("the archived log did not reach the snapshot's point")

// keepSnapshots gives the shard's chain a base whenever it has none, or its last is old.
func (p *tap) keepSnapshots(ctx context.Context) {
	subject := subjectOf("snapshot", p.shard)
	defer p.note(subject, nil)
	for pause := redialPause; wakeup.Sleep(ctx, lookInterval); {
		chain, due := p.snapshotDue()
		if !due || p.resting.Load() {
			continue
		}
		select {
		case p.snapshots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		done := p.drafts.begin(p.Archive)
		var base archive.Base
		var epoch topology.Epoch
		err := p.withMaster(ctx, func(ctx context.Context, master feed.Master) (err error) {
			epoch = master.Epoch
			base, err = p.takeSnapshot(ctx, master)
			return err
		})
		if <-p.snapshots; err == nil {
			err = p.addBase(ctx, chain, epoch, base)
		}
		if done(); err == nil || pause > time.Second {
			p.note(subject, err)
		}
		if err == nil || errors.Is(err, errOtherMaster) {
			pause = redialPause
		} else if wakeup.Sleep(ctx, pause); base.At != 0 || pause <= time.Second {
			pause = min(2*pause, maxSnapshotPause)
		}
	}
}

// snapshotDue goes by the shard's own time.
func (p *tap) snapshotDue() (archive.ChainID, bool) {
	c := p.Archive.Catalog()
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.based
	// Once the catalog has had that base, it knows better: the base may have been found bad.
	if chain := c.Chain(p.chain); chain != nil && chain.End.At > p.basedBefore {
		if last = 0; len(chain.Bases) > 0 {
			last = chain.Bases[len(chain.Bases)-1].At
		}
	}
	return p.chain, p.chain != 0 && (last == 0 || p.end.At >= last.Add(p.SnapshotEvery))
}

func (p *tap) takeSnapshot(ctx context.Context, master feed.Master) (base archive.Base, err error) {
	base.Seq = p.Archive.Catalog().Seq + 1
	point, snapshot, err := master.Snapshot(ctx)
	if err != nil {
		return base, err
	}
	base.At, base.Keys, base.MemoryBytes, base.LastDB = point.At, point.Keys, point.MemoryBytes, point.LastDB
	return base, p.Archive.StoreSnapshot(ctx, &base, snapshot)
}

// addBase waits until the chain has passed the snapshot's point in the same term. Only then is that known to be committed.
func (p *tap) addBase(ctx context.Context, chain archive.ChainID, epoch topology.Epoch, base archive.Base) error {
	for {
		passed, never := p.hasPassed(chain, epoch, base.At)
		if passed {
			break
		} else if never || !wakeup.Sleep(ctx, lookInterval) {
			p.Archive.DeleteSnapshot(ctx, &base)
			return errNotInChain
		}
	}
	if err := p.queue.add(ctx, archive.Change{Chain: chain, Base: &base}); err != nil {
		return err
	}
	p.Logger.Info("took a snapshot", "shard", p.shard, "at", base.At, "keys", base.Keys, "bytes", base.StoredBytes)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.chain == chain {
		p.based, p.basedBefore = base.At, p.end.At
	}
	return nil
}

func (p *tap) hasPassed(chain archive.ChainID, epoch topology.Epoch, at timeline.Time) (passed, never bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.chain != chain || at < p.since {
		return false, true
	}
	return p.reached[epoch] >= at, p.end.Epoch > epoch
}

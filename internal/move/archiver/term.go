package archiver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

const (
	// parting is how long an archiver that is told to stop waits for the masters' last writes.
	parting = 5 * time.Second
	// snapshotsAtOnce bounds the archiver's memory, and the load on the group.
	snapshotsAtOnce = 4
)

var errChainsClosed = errors.New("the chains have been closed")

// A term is a time in which one archiver writes every entry.
type term struct {
	*Archiver
	// alive ends with it.
	alive  context.Context
	queue  queue
	drafts drafts
	// naming orders the chains, whose ids must rise through the entries.
	naming    sync.Mutex
	lastChain archive.ChainID
	snapshots chan struct{}
	// resting holds snapshots back after one that was stored badly, so that a bad destination does not keep masters busy.
	resting atomic.Bool
	// parting makes the taps cut their sections at once.
	parting atomic.Bool
}

// lead returns once ctx has ended, or the term.
func (a *Archiver) lead(stop context.Context) error {
	// An entry of its own tells any other archiver to wait.
	if err := a.Archive.Write(stop, a.Archive.NewEntry(nil)); err != nil {
		return err
	}
	c := a.Archive.Catalog()
	a.note("the destination", nil)
	a.Logger.Info("archiving", "destination", a.Archive.String(), "entry", c.Seq)
	ctx, end := context.WithCancelCause(context.WithoutCancel(stop))
	t := &term{Archiver: a, alive: ctx, lastChain: c.LastChain, snapshots: make(chan struct{}, snapshotsAtOnce)}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { end(t.write(ctx)) })
	running.Go(func() { t.tapShards(ctx) })
	running.Go(func() { t.keepShared(ctx) })
	running.Go(func() { t.checkEntries(ctx) })
	running.Go(func() { t.checkSnapshots(ctx) })
	running.Go(func() { t.prune(ctx) })
	select {
	case <-ctx.Done():
	case <-stop.Done():
		t.part(ctx)
		end(nil)
	}
	return context.Cause(ctx)
}

// part returns once the archive has reached the present, or has had its chance.
func (t *term) part(ctx context.Context) {
	now, deadline := timeline.At(time.Now()), time.Now().Add(parting)
	t.parting.Store(true)
	for !t.Archive.Catalog().Covers(now, archive.AllSlots(), archive.LogOnly) && time.Now().Before(deadline) && wakeup.Sleep(ctx, lookInterval) {
		t.queue.hurry()
	}
}

// tapShards keeps a tap on each shard, until that has ended and its last master has said all.
func (t *term) tapShards(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	tapped := map[topology.ShardID]bool{}
	c, group := t.Archive.Catalog(), t.Group()
	for _, chain := range c.Chains {
		// It may have been removed while no archiver ran.
		if c.Newest(chain.Shard) == chain && group.Shard(chain.Shard) == nil && chain.Shard <= group.LastShard {
			running.Go(func() { t.newTap(chain.Shard).run(ctx) })
		}
	}
	for more := true; more; more = wakeup.Sleep(ctx, lookInterval) {
		for _, shard := range t.Group().Shards {
			if !tapped[shard.ID] {
				tapped[shard.ID] = true
				running.Go(func() { t.newTap(shard.ID).run(ctx) })
			}
		}
	}
}

func (t *term) beginChain(ctx context.Context, chain archive.Chain) (archive.ChainID, error) {
	t.naming.Lock()
	defer t.naming.Unlock()
	t.lastChain++
	chain.ID = t.lastChain
	return chain.ID, t.queue.add(ctx, archive.Change{Begun: &chain})
}

// keepShared stores the group's users, functions and settings whenever they change.
func (t *term) keepShared(ctx context.Context) {
	var queued archive.SharedAt
	var writtenBy archive.Seq
	for more := true; more; more = wakeup.Sleep(ctx, lookInterval) {
		group := t.Group()
		if c := t.Archive.Catalog(); c.SharedBefore(archive.Never).Describes(group) || queued.Describes(group) && c.Seq < writtenBy {
			continue
		}
		done := t.drafts.begin(t.Archive)
		stored, err := t.Archive.StoreShared(ctx, group, timeline.At(time.Now()))
		if err == nil {
			queued, err = *stored, t.queue.add(ctx, archive.Change{Shared: stored})
			writtenBy = t.Archive.Catalog().Seq + 2 // The next entry may be on its way already.
		}
		done()
		if t.note("the users and settings", err); err != nil {
			wakeup.Sleep(ctx, retryPause)
		}
	}
}

func subjectOf(what string, shard topology.ShardID) string {
	return fmt.Sprint("the ", what, " of shard ", shard)
}

package archiver

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

const (
	checkInterval = 30 * time.Second
	// listInterval is how often it is checked that what was read back is still there.
	listInterval = 5 * time.Minute
	// maxReprieve is how long objects stay after their times have left the catalog, for restores that are under way.
	maxReprieve = time.Hour
	// entriesCheckedAtOnce bounds the memory for those.
	entriesCheckedAtOnce = 2
	// entriesPerCatalog bounds what a reader has to catch up on.
	entriesPerCatalog = 256
	maxPruneInterval  = 10 * time.Minute
)

// await returns the first catalog that satisfies done, or nil once ctx has ended.
func (t *term) await(ctx context.Context, done func(*archive.Catalog) bool) *archive.Catalog {
	for ctx.Err() == nil {
		if c := t.Archive.Catalog(); done(c) {
			return c
		}
		wakeup.Sleep(ctx, lookInterval)
	}
	return nil
}

func checkedUpTo(c *archive.Catalog) timeline.Time {
	return c.Latest(archive.Never, archive.AllSlots(), archive.WholeAndChecked)
}

// checkEntries reads the entries back, now and then, and as soon as that gives a first verified point.
func (t *term) checkEntries(ctx context.Context) {
	checked := t.Archive.Catalog().Checked
	var last, listed time.Time
	var looked archive.Seq
	for {
		c := t.await(ctx, func(c *archive.Catalog) bool {
			unseen := c.Seq != looked
			looked = c.Seq
			return unseen && (time.Since(last) >= min(checkInterval, t.Keep/4) || checked.At == 0 && checkedUpTo(c) != 0)
		})
		if c == nil {
			return
		}
		last = time.Now()
		var problem error
		for seq, err := range t.Archive.CheckEntries(ctx, c, checked.Seq, entriesCheckedAtOnce) {
			if problem = err; archive.IsDamage(err) {
				t.Logger.Error("an entry cannot be read back, so the archive takes new snapshots", "damage", err)
				_ = t.queue.add(ctx, archive.Change{BadEntry: seq}) // The term ends either way.
				return
			} else if err != nil {
				break
			}
			checked.Seq = seq
		}
		if problem == nil && time.Since(listed) >= min(listInterval, t.Keep/4) {
			var verdict archive.Change
			if verdict, problem = t.Archive.FindMissing(ctx, c, checkedUpTo(c)); archive.IsDamage(problem) {
				t.Logger.Error("an object has gone, so the archive makes up for it", "damage", problem)
				if _ = t.queue.add(ctx, verdict); verdict.BadEntry != 0 { // It fails only with the term.
					return
				}
				checked.At = 0
			} else if problem == nil {
				listed = time.Now()
			}
		}
		if t.note("reading the log back", problem); problem == nil {
			checked.At = checkedUpTo(c)
			_ = t.queue.add(ctx, archive.Change{Checked: new(checked)}) // It fails only with the term.
		}
	}
}

// checkSnapshots reads each new snapshot back, key by key. Its tap replaces one that is bad.
func (t *term) checkSnapshots(ctx context.Context) {
	judged, pause := "", time.Duration(0)
	for {
		var base *archive.Base
		if t.await(ctx, func(c *archive.Catalog) bool { base = c.Unchecked(); return base != nil && base.Snapshot != judged }) == nil {
			return
		}
		verdict, err := archive.Change{GoodSnapshot: base.Snapshot}, t.Archive.CheckSnapshot(ctx, base)
		if t.note("reading a snapshot back", err); archive.IsDamage(err) {
			verdict = archive.Change{BadSnapshot: base.Snapshot}
		} else if err != nil {
			wakeup.Sleep(ctx, retryPause)
			continue
		}
		judged = base.Snapshot
		t.resting.Store(err != nil)
		_ = t.queue.add(ctx, verdict) // It fails only with the term.
		if err == nil {
			pause = 0
			continue
		}
		wakeup.Sleep(ctx, pause)
		pause = min(2*pause+retryPause, maxSnapshotPause)
		t.resting.Store(false)
	}
}

// prune stores the catalog now and then, and deletes what no restore within Keep needs.
func (t *term) prune(ctx context.Context) {
	interval := min(t.Keep/4, maxPruneInterval)
	var stored archive.Seq
	var pruned time.Time
	var reprieved struct {
		catalog        *archive.Catalog
		unfinishedFrom archive.Seq
		since          time.Time
	}
	for {
		c := t.await(ctx, func(c *archive.Catalog) bool {
			return c.Seq >= stored+entriesPerCatalog || time.Since(pruned) >= interval
		})
		if c == nil {
			return
		}
		sweeps := time.Since(pruned) >= interval
		// While nothing new is archived, nothing old is deleted.
		if horizon := min(timeline.At(time.Now()), c.Checked.At).Add(-t.Keep); sweeps && horizon > 0 && c.Outlives(horizon) {
			_ = t.queue.add(ctx, archive.Change{Horizon: horizon}) // It fails only with the term.
			if c = t.await(ctx, func(c *archive.Catalog) bool { return c.Horizon >= horizon }); c == nil {
				return
			}
		}
		err := t.Archive.StoreCatalog(ctx, c)
		if stored = c.Seq; err == nil && sweeps && time.Since(reprieved.since) >= min(t.Keep/4, maxReprieve) {
			if reprieved.catalog != nil {
				err = t.Archive.Sweep(ctx, reprieved.catalog, reprieved.unfinishedFrom)
			}
			reprieved.catalog, reprieved.unfinishedFrom, reprieved.since = c, t.drafts.firstAfter(c), time.Now()
		}
		if t.note("deleting what is too old", err); sweeps {
			pruned = time.Now()
		}
	}
}

// drafts are the objects that are being stored, or whose change is queued. No catalog names them yet.
type drafts struct {
	mu   sync.Mutex // guards list; a leaf
	list []*draft
}

// A draft is begun after one entry, and is in the catalog by another or never.
type draft struct{ after, by archive.Seq }

// begin is followed by done, once the object's change is queued or never will be.
func (d *drafts) begin(a *archive.Archive) (done func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	begun := &draft{a.Catalog().Seq, math.MaxInt64}
	d.list = append(d.list, begun)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		begun.by = a.Catalog().Seq + 2 // The next entry may be on its way already.
	}
}

// firstAfter returns the entry from which on a catalog may lack objects that are needed.
func (d *drafts) firstAfter(c *archive.Catalog) archive.Seq {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.list = slices.DeleteFunc(d.list, func(old *draft) bool { return old.by <= c.Seq }); len(d.list) > 0 {
		return min(d.list[0].after, c.Seq)
	}
	return c.Seq
}

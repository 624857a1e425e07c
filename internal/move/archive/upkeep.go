package archive

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// deletesAtOnce is what S3 takes in one request.
const deletesAtOnce = 1000

// Outlives reports whether a Horizon would drop anything of a chain.
func (c *Catalog) Outlives(horizon timeline.Time) bool {
	return slices.ContainsFunc(c.Chains, func(chain *Chain) bool {
		return chain.endsBefore(horizon) || slices.ContainsFunc(chain.Bases, func(b Base) bool { return b.Checked && chain.Since < b.At && b.At < horizon })
	})
}

// Sweep deletes what a stored catalog does not need. It spares the snapshots and the like that were
// begun from an entry on, which may still be on their way into the catalog.
func (a *Archive) Sweep(ctx context.Context, stored *Catalog, unfinishedFrom Seq) error {
	needed := map[string]bool{}
	for _, shared := range stored.Shared {
		needed[shared.Object] = true
	}
	for _, chain := range stored.Chains {
		for _, base := range chain.Bases {
			needed[base.Snapshot] = true
		}
	}
	for _, folder := range []string{snapshotFolder, sharedFolder} {
		err := a.deleteWhere(ctx, folder, func(name string) (unneeded, more bool) {
			owner, after, ours := ownerOf(name)
			return ours && !needed[owner] && after < unfinishedFrom, true
		})
		if err != nil {
			return err
		}
	}
	return a.deleteWhere(ctx, logFolder, func(name string) (unneeded, more bool) {
		seq, ours := seqOf(name)
		return ours && seq < stored.firstNeeded(), !ours || seq < stored.firstNeeded()
	})
}

func (a *Archive) deleteWhere(ctx context.Context, folder string, judge func(name string) (unneeded, more bool)) error {
	var doomed []string
	for name, err := range a.store.List(ctx, folder, "") {
		if err == nil && len(doomed) == deletesAtOnce {
			err, doomed = a.store.Delete(ctx, doomed...), nil
		}
		if err != nil {
			return err
		}
		if unneeded, more := judge(name); !more {
			break
		} else if unneeded {
			doomed = append(doomed, name)
		}
	}
	return a.store.Delete(ctx, doomed...)
}

// CheckEntries reads those of a catalog that come after one, and yields each with its Damage or nil.
// Any other error ends it.
func (a *Archive) CheckEntries(ctx context.Context, c *Catalog, after Seq, ahead int) iter.Seq2[Seq, error] {
	first := max(after+1, c.firstNeeded())
	check := func(ctx context.Context, i int) (damage error, err error) {
		if c.skips(first + Seq(i)) {
			return nil, nil
		} else if err = a.checkEntry(ctx, first+Seq(i)); IsDamage(err) {
			return err, nil
		}
		return nil, err
	}
	return func(yield func(Seq, error) bool) {
		seq := first
		for damage, err := range inOrder(ctx, int(max(c.Seq, c.last)-first+1), ahead, check) {
			if err == nil {
				err = damage
			}
			if !yield(seq, err) {
				return
			}
			seq++
		}
	}
}

// FindMissing lists the objects that a restore to a time needs. If one is gone, it returns that Damage, and the
// change that gives up what rests on it. It stores the manifest anew if that is gone.
func (a *Archive) FindMissing(ctx context.Context, c *Catalog, at timeline.Time) (Change, error) {
	if _, err := a.read(ctx, ManifestName, 0, 1); IsDamage(err) {
		if err := a.storeOnce(ctx, ManifestName, a.Manifest.encode()); err != nil {
			return Change{}, err
		}
	}
	first := c.Seq + 1
	shares, _ := c.Shares(at, Whole)
	var bases []*Base
	for _, share := range shares {
		base := share.baseBefore(at)
		first, bases = min(first, share.seqBefore(base.At)), append(bases, base)
	}
	listed := a.store.List(ctx, logFolder, entryName(first-1))
	if i, err := a.firstLacking(listed, int(c.Seq-first+1), func(i int) (string, bool) { return entryName(first + Seq(i)), !c.skips(first + Seq(i)) }); err != nil {
		return Change{BadEntry: first + Seq(i)}, err
	}
	for _, base := range bases {
		listed := a.store.List(ctx, base.Snapshot, "")
		if _, err := a.firstLacking(listed, base.Chunks, func(i int) (string, bool) { return chunkName(base.Snapshot, i), true }); err != nil {
			return Change{BadSnapshot: base.Snapshot}, err
		}
	}
	if object := c.SharedBefore(Never).Object; object != "" {
		return Change{BadShared: object}, a.fetchJSON(ctx, object, new(struct{}))
	}
	return Change{}, nil
}

// firstLacking compares a listing with some names, which are in its order.
func (a *Archive) firstLacking(listing iter.Seq2[string, error], count int, nameOf func(int) (name string, needed bool)) (int, error) {
	next, stop := iter.Pull2(listing)
	defer stop()
	var listed string
	var err error
	for i, more := 0, true; i < count; i++ {
		name, needed := nameOf(i)
		for more && err == nil && listed < name {
			listed, err, more = next()
		}
		if err != nil {
			return i, err
		} else if needed && listed != name {
			return i, a.damaged(name, isMissing)
		}
	}
	return count, nil
}

// CheckAll reads every object that a catalog needs, and tells of each Damage. It returns how many it has read.
func (a *Archive) CheckAll(ctx context.Context, c *Catalog, found func(damage error)) (objects int, err error) {
	note := func(count int, problem error) {
		if objects += count; IsDamage(problem) {
			found(problem)
		} else if err == nil {
			err = problem
		}
	}
	stored, err := a.storedCatalogs(ctx)
	for _, seq := range stored {
		_, problem := a.readCatalog(ctx, seq)
		// An archiver deletes the older ones as it goes.
		if now, _ := a.storedCatalogs(ctx); slices.Contains(now, seq) {
			note(1, problem)
		}
	}
	for _, shared := range c.Shared {
		note(1, a.fetchJSON(ctx, shared.Object, new(struct{})))
	}
	// These are needed only if the newest catalog is lost, and an archiver may be deleting them.
	for name, problem := range a.store.List(ctx, logFolder, "") {
		seq, isEntry := seqOf(name)
		if seq >= c.firstNeeded() {
			break
		} else if isEntry && !c.skips(seq) {
			problem = a.checkEntry(ctx, seq)
		}
		if damage, _ := errors.AsType[*Damage](problem); damage == nil || damage.Problem != isMissing {
			note(1, problem)
		}
	}
	for _, problem := range a.CheckEntries(ctx, c, 0, sectionsAhead) {
		note(1, problem)
	}
	for _, chain := range c.Chains {
		for _, base := range chain.Bases {
			if err == nil {
				note(base.Chunks, a.CheckSnapshot(ctx, &base))
			}
		}
	}
	return objects, err
}

package backup

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

// Files are a backup, or RDB files without a manifest, as a transfer.Image.
type Files struct {
	// Manifest is nil without one.
	Manifest *Manifest
	files    []*file
	// Verify sets pieces.
	pieces []piece
}

// A piece is the files that have the keys of some slots. Only files without a manifest can share any.
type piece struct {
	slots slots.Set
	files []*file
	// shared are the slots in which several of them have keys.
	shared slots.Set
}

// Paths names the files.
func (f *Files) Paths() (paths []string) {
	for _, file := range f.files {
		paths = append(paths, file.path())
	}
	return paths
}

// Narrow leaves out the files of a backup that have none of some slots. It fails if the backup lacks any of those.
func (f *Files) Narrow(wanted slots.Set) error {
	if f.Manifest == nil || wanted == allSlots() && len(f.Manifest.Missing) == 0 {
		return nil
	}
	f.files = slices.DeleteFunc(f.files, func(file *file) bool { return file.Slots.Intersect(wanted).Len() == 0 })
	return f.Manifest.Lacks(wanted)
}

// sideBySide has one more at work than there are cores, since some wait for a disk or a master.
func sideBySide(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(runtime.GOMAXPROCS(0) + 1)
	for i := range count {
		running.Go(func() error { return do(ctx, i) })
	}
	return running.Wait()
}

// Verify reads every file as a node would.
func (f *Files) Verify(ctx context.Context) (transfer.Facts, error) {
	facts, used := transfer.Facts{Sizes: new(transfer.Sizes)}, make([]slots.Set, len(f.files))
	var mu sync.Mutex // guards facts
	err := sideBySide(ctx, len(f.files), func(ctx context.Context, i int) error {
		file := f.files[i]
		found, err := file.inspect(ctx)
		if err != nil {
			return err
		} else if f.Manifest != nil && found.keys != file.Keys {
			return fmt.Errorf("%s has %d keys, and the manifest says %d", file.path(), found.keys, file.Keys)
		}
		mu.Lock()
		defer mu.Unlock()
		used[i], facts.Keys, facts.LastDB = found.used, facts.Keys+found.keys, max(facts.LastDB, found.lastDB)
		for slot := range found.used.All() {
			facts.Sizes[slot] += found.sizes[slot]
			facts.MostBytes += found.sizes[slot]
		}
		return nil
	})
	if err != nil {
		return facts, err
	}
	f.pieces = piecesOf(f.files, used)
	return facts, sideBySide(ctx, len(f.pieces), func(ctx context.Context, i int) error { return f.pieces[i].checkEachKeyOnce(ctx) })
}

// Read fails on a file that has changed since Verify, if the manifest can tell.
func (f *Files) Read(ctx context.Context, open func(context.Context, slots.Set) (transfer.Taker, error)) ([][]byte, error) {
	found := make([][][]byte, len(f.pieces))
	err := sideBySide(ctx, len(f.pieces), func(ctx context.Context, i int) error {
		taker, err := open(ctx, f.pieces[i].slots)
		if err != nil {
			return err
		}
		defer taker.Close()
		for _, file := range f.pieces[i].files {
			libraries, err := file.each(ctx, taker.Take)
			if err != nil {
				return err
			}
			found[i] = append(found[i], libraries...)
		}
		return taker.Finish()
	})
	return slices.Concat(found...), err
}

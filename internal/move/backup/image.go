package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

// Open reads a backup's manifest.
func Open(dir string) (*Backup, error) {
	path := filepath.Join(dir, manifestName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a whole backup: it has no %s", dir, manifestName)
	} else if err != nil {
		return nil, err
	}
	b := &Backup{dir: dir}
	switch err := json.Unmarshal(text, b); {
	case b.Format > backupFormat:
		return nil, fmt.Errorf("%s has format %d, and this release reads up to %d\nUse a later release", path, b.Format, backupFormat)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case b.Format < 1 || !b.coversEachSlotOnce():
		return nil, fmt.Errorf("%s lacks its format, or does not name each slot once", path)
	}
	for _, part := range b.Parts {
		if !filepath.IsLocal(part.File) {
			return nil, fmt.Errorf("%s names %q, which is not in the backup", path, part.File)
		}
	}
	return b, nil
}

// Verify reads every file.
func (b *Backup) Verify(ctx context.Context) (transfer.Facts, error) {
	sizes, lastDBs := new(transfer.Sizes), make([]int, len(b.Parts))
	verifying, ctx := errgroup.WithContext(ctx)
	verifying.SetLimit(runtime.GOMAXPROCS(0))
	for i, part := range b.Parts {
		verifying.Go(func() error {
			keys, lastDB, err := b.inspect(ctx, part, sizes)
			if lastDBs[i] = lastDB; err == nil && keys != part.Keys {
				return fmt.Errorf("%s has %d keys, and the manifest says %d", filepath.Join(b.dir, part.File), keys, part.Keys)
			}
			return err
		})
	}
	err := verifying.Wait()
	facts := transfer.Facts{Keys: b.Keys(), LastDB: slices.Max(lastDBs)}
	for _, bytes := range sizes {
		facts.MostBytes += bytes
	}
	return facts, err
}

// Read takes each file as a piece.
func (b *Backup) Read(ctx context.Context, open func(context.Context, slots.Set) (transfer.Taker, error)) ([][]byte, error) {
	found := make([][][]byte, len(b.Parts))
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(runtime.GOMAXPROCS(0) + 1)
	for i, part := range b.Parts {
		reading.Go(func() error {
			taker, err := open(ctx, part.Slots)
			if err != nil {
				return err
			}
			defer taker.Close()
			return b.read(part, func(r *bufio.Reader) error {
				extras, err := transfer.EachKey(r, part.Slots, 0, taker.Take)
				if found[i] = extras.Functions; err != nil {
					return err
				}
				return taker.Finish()
			})
		})
	}
	err := reading.Wait()
	return slices.Concat(found...), err
}

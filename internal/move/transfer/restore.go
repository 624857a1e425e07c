package transfer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// OpenBackup reads a backup's manifest.
func OpenBackup(dir string) (*Backup, error) {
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

// Verify reads every file. It returns the sizes of the keys that have not expired, or why the
// backup cannot go into a group.
func (b *Backup) Verify(ctx context.Context, into Group) (*Sizes, error) {
	sizes := new(Sizes)
	for _, part := range b.Parts {
		switch keys, lastDB, err := b.inspect(ctx, part, sizes); {
		case err != nil:
			return nil, err
		case keys != part.Keys:
			return nil, fmt.Errorf("%s has %d keys, and the manifest says %d", filepath.Join(b.dir, part.File), keys, part.Keys)
		case into.checkDB(lastDB) != nil:
			return nil, into.checkDB(lastDB)
		}
	}
	return sizes, nil
}

// Restore writes a backup's keys that have not expired, and counts them. It returns once
// the in-sync sets have them, with the sources of the backup's function libraries.
func (g Group) Restore(ctx context.Context, b *Backup, restored *atomic.Int64) (libraries [][]byte, err error) {
	found := make([][][]byte, len(b.Parts))
	restoring, ctx := errgroup.WithContext(ctx)
	restoring.SetLimit(len(g.Shards) + 1)
	for i, part := range b.Parts {
		restoring.Go(func() error {
			sink, err := g.openSink(ctx, part.Slots)
			defer sink.close()
			if err != nil {
				return err
			}
			err = b.read(part, func(r *bufio.Reader) error {
				extras, err := sink.copySnapshot(r, time.Now().UnixMilli(), restored)
				found[i] = extras.Functions
				return err
			})
			if err != nil {
				return err
			}
			return sink.commit()
		})
	}
	err = restoring.Wait()
	for _, sources := range found {
		libraries = append(libraries, sources...)
	}
	return libraries, err
}

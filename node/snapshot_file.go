package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/holdfast-kv/holdfast/replication"
)

func (p *parts) snapshotPath() string {
	settings := p.settings.Get()
	return filepath.Join(settings.Dir, settings.DBFilename)
}

// openSnapshot returns nil if there is none.
func (p *parts) openSnapshot() (*os.File, error) {
	file, err := os.Open(p.snapshotPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return file, err
}

// loadSnapshot closes the file. It gives up when ctx ends.
func (p *parts) loadSnapshot(ctx context.Context, file *os.File, replicator *replication.Replicator) error {
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	began := time.Now()
	from, err := p.data.load(file)
	switch {
	case ctx.Err() != nil:
		return context.Canceled
	case err != nil:
		return fmt.Errorf("cannot load %s: %w", file.Name(), err)
	}
	replicator.Restore(from.Point)
	p.restored.Store(&from)
	p.logger.Info("loaded the snapshot", "file", file.Name(), "offset", from.Offset, "took", time.Since(began))
	return nil
}

// saveSnapshot saves the data of a halted node, and replaces the file only by a whole one.
func (p *parts) saveSnapshot(replicator *replication.Replicator) error {
	path, began := p.snapshotPath(), time.Now()
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	defer dir.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithPermissions(0o600))
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	defer func() { _ = file.Cleanup() }()
	err = p.data.save(context.Background(), file, func() origin { return origin{Point: replicator.Point(), finalOf: p.run} })
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err == nil {
		err = dir.Sync()
	}
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	p.logger.Info("saved a snapshot", "file", path, "took", time.Since(began))
	return nil
}

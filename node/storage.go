package node

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/aof"
	"github.com/holdfast-kv/holdfast/internal/command"
	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/disk"
	"github.com/holdfast-kv/holdfast/internal/dumpfile"
	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/wakeup"
	"github.com/holdfast-kv/holdfast/replication"
)

// A storage is a node's data files.
type storage struct {
	settings *config.Live[config.Node]
	fs       disk.FS
	data     *dataSet
	// replicator orders the snapshots. It is set before any is taken.
	replicator *replication.Replicator
	aof        *aof.Writer
	saver      *dumpfile.Saver
	// changed receives a token when the outcome of failure may have changed.
	changed  chan struct{}
	progress command.LoadProgress
	// restored is the origin of what was loaded at the start, if anything was.
	restored atomic.Pointer[origin]
}

func newStorage(p *parts, fs disk.FS) *storage {
	s := &storage{settings: p.settings, fs: fs, data: p.data, changed: make(chan struct{}, 1)}
	s.aof = aof.New(aof.Config{
		Settings: p.settings.Get(), FS: fs, Log: p.engine.Log, Logger: p.logger, Run: p.run,
		Save: func(ctx context.Context, w io.Writer, atPoint func(log.Point)) error {
			return s.replicator.Snapshot(ctx, w, atPoint)
		},
		Synced:  func() { s.replicator.JournalSynced() },
		Changed: func() { wakeup.Nudge(s.changed) },
	})
	s.saver = dumpfile.New(dumpfile.Config{
		Settings: p.settings.Get, FS: fs, Logger: p.logger,
		Save:    func(ctx context.Context, w io.Writer) error { return s.replicator.Snapshot(ctx, w, nil) },
		Changes: func() int64 { return p.engine.Stats.Counters().Changes + p.data.loadedKeys.Load() },
		Changed: func() { wakeup.Nudge(s.changed) },
	})
	return s
}

func (s *storage) close() {
	s.saver.Close()
	s.aof.Close()
}

// failure returns why the disk rules out writes, or nil.
func (s *storage) failure(settings *config.Node) error {
	if err := s.aof.Status().Failure; err != nil {
		return resp.Errorf("MISCONF Errors writing to the AOF file: %v", err)
	}
	if err := s.saver.Status().Failure; err != nil && settings.StopWritesOnBGSaveError && len(settings.Save) > 0 {
		return resp.Errorf("MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. "+
			"Writes are refused until a save works, or stop-writes-on-bgsave-error is no: %v", err)
	}
	return nil
}

// sources are the files that a node starts from: an append-only file, or else a snapshot.
type sources struct {
	parts []aof.Part
	dump  string
}

// findSources falls back on the snapshot, so that to set appendonly loses no data.
func findSources(settings *config.Node) (found sources, err error) {
	if settings.AppendOnly {
		if found.parts, err = aof.Find(settings); err != nil || found.parts != nil {
			return found, err
		}
	}
	if _, err := os.Stat(dumpfile.Path(settings)); !errors.Is(err, fs.ErrNotExist) {
		found.dump = dumpfile.Path(settings)
	}
	return found, nil
}

func (s sources) none() bool { return s.parts == nil && s.dump == "" }

// open loads the sources, and returns once writes may begin. It gives up when ctx ends.
func (s *storage) open(ctx context.Context, from sources) (err error) {
	settings := s.settings.Get()
	s.data.engine.Logger.Info(settings.Survives(), "appendonly", settings.AppendOnly, "appendfsync", settings.AppendFsync, "save-points", len(settings.Save))
	began, loaded := time.Now(), origin{}
	switch {
	case from.parts != nil:
		loaded, err = s.loadAOF(ctx, from.parts)
	case from.dump != "":
		loaded, err = s.loadDump(ctx, from.dump)
	}
	if ctx.Err() != nil {
		return context.Canceled
	} else if err != nil {
		return err
	}
	s.replicator.Restore(loaded.Point)
	if !from.none() {
		s.restored.Store(&loaded)
		s.data.engine.Logger.Info("loaded the data", "bytes", s.progress.Total.Load(), "offset", loaded.Offset, "took", time.Since(began))
	}
	if from.parts != nil {
		s.data.engine.Exclusively(s.data.engine.Log.Enable)
	}
	if err := s.aof.Start(from.parts, s.replicator.Point()); err != nil {
		return fmt.Errorf("cannot append to the append-only file: %w", err)
	}
	s.saver.Start()
	if err := s.aof.Await(ctx, func(s aof.Status) bool { return !s.Enabled || s.Complete || s.Failure != nil }).Failure; err != nil {
		return fmt.Errorf("cannot create the append-only file: %w", err)
	}
	return ctx.Err()
}

func (s *storage) loadDump(ctx context.Context, path string) (origin, error) {
	file, err := os.Open(path)
	if err != nil {
		return origin{}, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	s.progress.Begin(aof.Size([]aof.Part{{Path: path}}))
	from, err := s.data.load(io.TeeReader(file, &s.progress))
	if err != nil {
		return origin{}, fmt.Errorf("cannot load %s: %w", path, err)
	}
	return from, nil
}

func (s *storage) loadAOF(ctx context.Context, parts []aof.Part) (origin, error) {
	s.progress.Begin(aof.Size(parts))
	loaded, err := aof.Load(parts, aof.Sink{
		Snapshot: func(r *bufio.Reader) (log.Point, error) {
			from, err := s.data.load(r)
			return from.Point, err
		},
		Apply: s.data.Apply,
		Progress: func(bytes int) error {
			s.progress.Loaded.Add(int64(bytes))
			return ctx.Err()
		},
	})
	if damage, ok := errors.AsType[*aof.Damage](err); ok {
		err = s.cutTornTail(damage)
	}
	if err != nil {
		return origin{}, fmt.Errorf("cannot load the append-only file: %w", err)
	}
	return origin{Point: loaded.Point, finalOf: loaded.CompleteFor}, nil
}

func (s *storage) cutTornTail(damage *aof.Damage) error {
	switch {
	case !damage.Torn || !damage.Last:
		return fmt.Errorf("%w; there is more data after that, so nothing was cut: see holdfast check-file", damage)
	case !s.settings.Get().AOFLoadTruncated:
		return fmt.Errorf("%w; set aof-load-truncated yes, or run holdfast check-file --fix", damage)
	}
	s.data.engine.Logger.Warn("cutting a torn end off the append-only file",
		"file", damage.Path, "offset", damage.Good, "bytes", damage.Size-damage.Good, "cause", damage.Cause)
	return s.fs.Truncate(damage.Path, damage.Good)
}

// finish puts the data of a halted node on disk for good.
func (s *storage) finish(order command.StopOrder) error {
	if order.Save || !order.NoSave && len(s.settings.Get().Save) > 0 {
		if err := s.saver.SaveNow(); err != nil {
			return err
		}
	}
	if err := s.aof.Seal(); err != nil {
		return fmt.Errorf("cannot finish the append-only file: %w", err)
	}
	return nil
}

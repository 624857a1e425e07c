package node

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/persist/aof"
	"github.com/holdfast-kv/holdfast/internal/persist/saver"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/replication"
)

// A storage is a node's data files.
type storage struct {
	settings *config.Live[config.Node]
	fs       disk.FS
	data     *dataSet
	// replicator orders the snapshots. It is set before any is taken.
	replicator  *replication.Replicator
	aof         *aof.Writer
	saver       *saver.Saver
	reservation reservation
	loan        loan
	// dumpName is dbfilename at the start.
	dumpName string
	// changed receives a token when the outcome of failure may have changed.
	changed  chan struct{}
	progress admin.LoadProgress
	// restored is the origin of what was loaded at the start, if anything was.
	restored atomic.Pointer[origin]
}

func newStorage(p *parts, fs disk.FS) *storage {
	s := &storage{settings: p.settings, fs: fs, data: p.data, changed: make(chan struct{}, 1), dumpName: p.settings.Get().DBFilename}
	p.settings.OnChange(func(_, next *config.Node) error {
		if !keepsFiles(next) {
			return nil
		}
		return s.reservation.take(next)
	})
	s.aof = aof.New(aof.Config{
		Settings: p.settings.Get(), FS: fs, Log: p.engine.Log, Logger: p.logger, Run: p.run,
		Save: func(ctx context.Context, w io.Writer, atPoint func(log.Point)) error {
			return s.replicator.Snapshot(ctx, w, atPoint)
		},
		Reserve: func() error { return s.reservation.take(p.settings.Get()) },
		Synced:  func() { s.replicator.JournalSynced() },
		Changed: func() { wakeup.Nudge(s.changed) },
	})
	s.saver = saver.New(saver.Config{
		Settings: p.settings.Get, FS: fs, Logger: p.logger,
		Save:    s.saveDump,
		Changes: func() int64 { return p.engine.Stats.Counters().Changes + p.data.loadedKeys.Load() },
		Changed: func() { wakeup.Nudge(s.changed) },
	})
	return s
}

func (s *storage) close() {
	s.saver.Close()
	s.aof.Close()
	s.reservation.release()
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

// open loads the sources, and returns once writes may begin. It gives up when ctx ends.
func (s *storage) open(ctx context.Context, from sources) error {
	defer from.borrowed.release()
	settings, logger, began := s.settings.Get(), s.data.engine.Logger, time.Now()
	logger.Info(settings.Survives(), "appendonly", settings.AppendOnly, "appendfsync", settings.AppendFsync, "save-points", len(settings.Save))
	loaded, parts, err := s.loadNewest(ctx, from)
	if ctx.Err() != nil {
		return context.Canceled
	} else if err != nil {
		return err
	}
	s.replicator.Restore(loaded.Point)
	if !from.none() {
		s.restored.Store(&origin{Point: loaded.Point, finalOf: loaded.CompleteFor})
		file := from.dump
		if parts != nil {
			file = parts[len(parts)-1].Path
		}
		logger.Info("loaded the data", "from", file, "bytes", s.progress.Total.Load(), "offset", loaded.Offset, "took", time.Since(began))
	}
	var goOn []aof.Part
	if settings = s.settings.Get(); settings.AppendOnly && parts != nil {
		goOn = parts
		s.data.engine.Exclusively(s.data.engine.Log.Enable)
	}
	loaded.Point = s.replicator.Point()
	if err := s.aof.Start(goOn, loaded); err != nil {
		return fmt.Errorf("cannot append to the append-only file: %w", err)
	}
	if parts != nil && goOn == nil && len(settings.Save) > 0 {
		s.saveLoaded(loaded.CompleteFor)
	}
	s.saver.Start()
	if err := s.aof.Await(ctx, func(s aof.Status) bool { return !s.Enabled || s.Complete || s.Failure != nil }).Failure; err != nil {
		return fmt.Errorf("cannot create the append-only file: %w; give --dir a directory with room that this user can write to, or --save '' to keep no files", err)
	}
	return ctx.Err()
}

// saveLoaded brings the snapshot up to date on a node that has loaded an append-only file
// and will not keep it. A failure is the Saver's to report and to retry.
func (s *storage) saveLoaded(finalOf topology.RunID) {
	s.data.finalOf.Store(&finalOf)
	defer s.data.finalOf.Store(nil)
	_ = s.saver.SaveNow()
}

// saveDump stamps a snapshot at its point, so that the append-only file notes it there.
func (s *storage) saveDump(ctx context.Context, settings *config.Node, w io.Writer) (saved func(), err error) {
	if err := s.reservation.take(settings); err != nil {
		return nil, err
	}
	var stamp aof.Stamp
	err = s.replicator.Snapshot(ctx, stampedWriter{w, func(at log.Offset) string {
		stamp = s.aof.StampSnapshot(at)
		return stamp.String()
	}}, nil)
	s.aof.NoteFailure(err)
	return func() {
		// A copy under another name leaves in place the snapshot that the next start finds.
		if settings.DBFilename == s.dumpName {
			s.aof.SnapshotSaved(stamp)
		}
	}, err
}

// A stampedWriter takes a snapshot that wants a stamp.
type stampedWriter struct {
	io.Writer
	stamp func(at log.Offset) string
}

// finish puts the data of a halted node on disk for good.
func (s *storage) finish(order admin.StopOrder) error {
	if !s.data.Vacant() && (order.Save || !order.NoSave && len(s.settings.Get().Save) > 0) {
		if err := s.saver.SaveNow(); err != nil {
			return err
		}
		s.keepOwnWrites()
	}
	if err := s.aof.Seal(); err != nil {
		return fmt.Errorf("cannot finish the append-only file: %w", err)
	}
	return nil
}

// keepOwnWrites rewrites the append-only file of a writable replica. Its clients' writes are
// in no log, and the next start prefers that file to the snapshot that has them.
func (s *storage) keepOwnWrites() {
	if settings := s.settings.Get(); !settings.AppendOnly || settings.ReplicaReadOnly || settings.ReplicaOf == "" {
		return
	}
	idle := func(status aof.Status) bool { return !status.Rewriting || status.Failure != nil }
	s.aof.Await(context.Background(), idle)
	_ = s.aof.Rewrite() // One that has begun since will do.
	s.aof.Await(context.Background(), idle)
}

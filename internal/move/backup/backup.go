// Package backup saves a group's shards as RDB files with a manifest, and reads such files again,
// with a manifest or without. It holds both ends, the CLI's and the node's, and changes nothing in a group.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/network/control"
)

const (
	// Transactions have barLapse to themselves between two tries. Together the tries outlast a failover.
	saveTries = 5
	// A try that only met slots as they changed hands is made again after racePause, up to raceTries times.
	raceTries = 50
	racePause = 20 * time.Millisecond
)

// A Saver makes one backup.
type Saver struct {
	Store  destination.Store
	Dialer control.Dialer
	// Look returns the group as it is now. It comes before each try.
	Look func(context.Context) (View, error)

	// uploaded names the files that may be in the Store.
	uploaded []string
}

// A shardError comes from a node, so that another try may do better.
type shardError struct{ error }

func (e shardError) Unwrap() error { return e.error }

// CheckEmpty returns an error unless a backup can go in a store.
func CheckEmpty(ctx context.Context, store destination.Store) error { return holdsOnly(ctx, store, "") }

func holdsOnly(ctx context.Context, store destination.Store, own string) error {
	for name, err := range store.List(ctx, "", "") {
		if err != nil {
			return err
		} else if name != own {
			return errNotEmpty(store)
		}
	}
	return nil
}

func errNotEmpty(store destination.Store) error {
	return fmt.Errorf("%s is not empty\nGive each backup a directory or prefix of its own", store.Path(""))
}

// Save saves the shards that it can reach in an empty store, with no part of a transaction, and
// reads the files back. After an error it has removed them.
func (s *Saver) Save(ctx context.Context) (manifest *Manifest, err error) {
	// Of two backups to one place, only one gets past this.
	if err := s.Store.Create(ctx, unfinishedName, nil); errors.Is(err, fs.ErrExist) {
		return nil, errNotEmpty(s.Store)
	} else if err != nil {
		return nil, err
	}
	if err = holdsOnly(ctx, s.Store, unfinishedName); err == nil {
		manifest, err = s.tryPatiently(ctx)
	}
	if err == nil {
		s.uploaded = append(s.uploaded, manifestName) // An object may appear though its call fails.
		err = manifest.write(ctx, s.Store)
	}
	if err == nil {
		s.uploaded = nil
	}
	// The mark goes last. If it stays, it does no harm beside a manifest, and tells the truth without one.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if s.removeUploads(ctx) == nil {
		_ = s.Store.Delete(ctx, unfinishedName)
	}
	return manifest, err
}

func (s *Saver) removeUploads(ctx context.Context) error {
	if len(s.uploaded) == 0 {
		return nil
	}
	slices.Reverse(s.uploaded)
	if err := s.Store.Delete(ctx, s.uploaded...); err != nil {
		return err
	}
	s.uploaded = nil
	return nil
}

func (s *Saver) tryPatiently(ctx context.Context) (*Manifest, error) {
	for races, failures := 0, 0; ; {
		manifest, err := s.try(ctx)
		pause := barLapse
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, errRace):
			if races, pause = races+1, racePause; races == raceTries {
				return nil, fmt.Errorf("%w, in each of %d tries\nSee: holdfast status", err, raceTries)
			}
		case errors.As(err, new(shardError)):
			if failures++; failures == saveTries {
				return nil, fmt.Errorf("%w\nThat was the last of %d tries. See: holdfast status", err, saveTries)
			}
		default:
			return manifest, err
		}
		if err := s.removeUploads(ctx); err != nil {
			return nil, err
		} else if !wakeup.Sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
	}
}

func (s *Saver) try(ctx context.Context) (*Manifest, error) {
	view, err := s.Look(ctx)
	if err != nil {
		return nil, err
	}
	p, err := newPlan(view)
	if err != nil {
		return nil, err
	}
	// The downloads close when ctx ends.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if needsCut(view.Group) {
		if err := p.cut(ctx, s.Dialer); err != nil {
			return nil, err
		} else if err := p.divideSlots(); err != nil {
			return nil, err
		}
	}
	for _, from := range p.sources {
		s.uploaded = append(s.uploaded, from.part.File)
	}
	if err := eachSource(ctx, p, s.upload); err != nil {
		return nil, err
	} else if err := p.divideSlots(); err != nil {
		return nil, err
	} else if err := s.checkOlderNodes(ctx, p); err != nil {
		return nil, err
	} else if err := eachSource(ctx, p, s.readBack); err != nil {
		return nil, err
	}
	return p.manifest(), nil
}

func eachSource(ctx context.Context, p *plan, do func(context.Context, *source) error) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, from := range p.sources {
		running.Go(func() error { return do(ctx, from) })
	}
	return running.Wait()
}

func (s *Saver) upload(ctx context.Context, from *source) error {
	if from.download == nil {
		stream := backupStream
		if from.standsIn() {
			stream = standInStream
		}
		if err := from.beginDownload(ctx, s.Dialer, stream); err != nil {
			return err
		}
	}
	defer from.close()
	defer context.AfterFunc(ctx, from.close)()
	content := newFingerprint(from.snapshot())
	err := s.Store.Upload(ctx, from.part.File, content)
	if content.err != nil && !errors.Is(content.err, io.EOF) {
		return from.blame(content.err)
	}
	from.part.Bytes, from.part.SHA256 = content.bytes, content.sum()
	return err
}

// readBack also finds a snapshot that its node has ended early.
func (s *Saver) readBack(ctx context.Context, from *source) error {
	f := file{store: s.Store, Part: from.part}
	found, err := f.inspect(ctx)
	if errors.As(err, new(contentError)) {
		return from.blame(err)
	} else if err != nil {
		return err
	}
	from.part.Keys = found.keys
	return nil
}

// checkOlderNodes makes up for masters of 0.1.0, which do not say by which topology they go.
func (s *Saver) checkOlderNodes(ctx context.Context, p *plan) error {
	if !slices.ContainsFunc(p.sources, func(from *source) bool { return !from.standsIn() && from.header.Version == 0 }) {
		return nil
	}
	after, err := s.Look(ctx)
	if err != nil {
		return err
	}
	atRest := func(a, b topology.Shard) bool {
		return a.ID == b.ID && slices.Equal(a.Slots, b.Slots) && len(b.Migrating)+len(b.Importing) == 0
	}
	if !slices.EqualFunc(p.Group.Shards, after.Group.Shards, atRest) || needsCut(after.Group) {
		return shardError{errors.New("slots changed hands, or the group's upgrade ended, during the backup")}
	}
	return nil
}

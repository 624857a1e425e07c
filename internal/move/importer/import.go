// Package importer copies a running Redis or Valkey, the source, into a group, and compares the two.
// It follows each of the source's masters as a replica would, or else scans it, and writes through
// package replay, so that it can go on after any break. It never changes the source.
package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
)

// HoldTime is how long the group neither expires nor evicts keys for an import that has stopped.
const HoldTime = 15 * time.Minute

// Options say how to import.
type Options struct {
	// Scan copies by SCAN and DUMP, and takes no log.
	Scan bool
	// KeepsOthers says that the group has keys of its own, so that nothing may be deleted unless the source names it.
	KeepsOthers bool
	// Recopy gives up what an earlier import has reached, whatever the source holds now.
	Recopy bool
	// RetryFor is how long to try again after a break.
	RetryFor time.Duration
	// Latest returns the group's present topology.
	Latest func(context.Context) (*topology.Group, error)
	// Report is told of breaks and of what follows from them, from any goroutine.
	Report func(format string, args ...any)
}

// An Import has a follower for each server of a source.
type Import struct {
	Options
	// Copied counts the keys of the full copies.
	Copied atomic.Int64

	source    *Source
	earlier   *Earlier
	followers []*follower
	// copying counts the followers whose first copy is not yet committed, and copied closes after the last.
	copying        atomic.Int64
	copied, finish chan struct{}
	// patience is the argument of Finish.
	patience time.Duration
	// wrote says that the group has a bookmark. lastWrite is when a client's write was last sent on, in Unix milliseconds.
	wrote     atomic.Bool
	lastWrite atomic.Int64

	mu    sync.Mutex // guards group; a leaf
	group transfer.Group
}

// New prepares an import, which goes on from an earlier one where it can.
func New(source *Source, into transfer.Group, earlier *Earlier, options Options) *Import {
	i := &Import{Options: options, source: source, earlier: earlier, group: into, copied: make(chan struct{}), finish: make(chan struct{})}
	for _, server := range source.Servers {
		f := &follower{Import: i, slots: server.Slots, first: true}
		f.trail.addr, f.trail.wasReplica, f.trail.others = server.Addr, server.info["role"] != "master", source.nodes
		f.trail.learn(server.info)
		i.followers = append(i.followers, f)
	}
	i.copying.Store(int64(len(i.followers)))
	return i
}

// Following closes once the group has a full copy of every server.
func (i *Import) Following() <-chan struct{} { return i.copied }

// Wrote reports whether anything may have reached the group, in this run or an earlier one.
func (i *Import) Wrote() bool { return i.wrote.Load() || i.earlier.Found() }

// Lag returns how many bytes of the source's logs have not been sent on. It comes after Following.
func (i *Import) Lag(ctx context.Context) (bytes int64, err error) {
	for _, f := range i.followers {
		head, err := i.source.login.head(ctx, f.trail.current())
		if err != nil {
			return 0, err
		}
		bytes += max(head.offset-f.offset.Load(), 0)
	}
	return bytes, nil
}

// Group returns the newest topology that can be had. The shards serve without their sentinels.
func (i *Import) Group(ctx context.Context) transfer.Group {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	latest, err := i.Latest(ctx)
	i.mu.Lock()
	defer i.mu.Unlock()
	if err == nil && latest != nil && latest.Version > i.group.Version {
		i.group.Group = latest
	}
	return i.group
}

// Source returns the source with its servers where they were last found.
func (i *Import) Source() *Source {
	now := *i.source
	now.Servers = slices.Clone(now.Servers)
	for at, f := range i.followers {
		now.Servers[at].Addr = f.trail.current()
	}
	return &now
}

// Run imports until Finish, or a fault that trying again does not mend.
func (i *Import) Run(ctx context.Context) error {
	if err := i.earlier.retire(ctx, i.Group(ctx), i.source); err != nil {
		return err
	}
	following, ctx := errgroup.WithContext(ctx)
	for _, f := range i.followers {
		following.Go(func() error {
			if err := f.run(ctx); err != nil {
				return fmt.Errorf("importing from %s: %w", f.trail.current(), err)
			}
			return nil
		})
	}
	return following.Wait()
}

// Conclude comes after Run. It removes the bookmarks, so that keys expire again.
func (i *Import) Conclude(ctx context.Context) error {
	return i.persist(ctx, func() error { return Abandon(ctx, i.Group(ctx)) })
}

// CopyLibraries gives the source's function libraries to add.
func (i *Import) CopyLibraries(ctx context.Context, add func(context.Context, transfer.Group, [][]byte) error) error {
	return i.persist(ctx, func() error {
		libraries, err := i.Source().libraries(ctx)
		if _, refused := errors.AsType[refusal](err); refused && i.Scan {
			i.Report("Function libraries were not copied: %v.", err)
			return nil
		} else if err != nil {
			return err
		}
		if err = add(ctx, i.Group(ctx), libraries); err != nil && !errors.Is(err, transfer.ErrBadLibrary) {
			return broken{err}
		}
		return err
	})
}

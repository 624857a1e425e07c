package node

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/persist/aside"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// listAsideEvery is how soon a copy that an operator has deleted leaves the reports.
	listAsideEvery = time.Second
	// failureShown outlasts the pause before the next try, if there is to be one.
	failureShown = 3 * retryPause
)

// copiesAside are the copies that a node saves before its group may overwrite or purge them.
type copiesAside struct {
	shelf aside.Shelf
	// due receives a token for each role.SetAside.
	due chan struct{}
	// listed is what reports show, and failure why the last copy could not be written. Either may be nil.
	listed  atomic.Pointer[message.CopiesAside]
	failure atomic.Pointer[asideFailure]
	// putting lets one copy be written at a time. It comes before the stripes.
	putting sync.Mutex
}

type asideFailure struct {
	cause error
	at    time.Time
}

// report is no disk error: a master that cannot keep a copy still takes writes, and its replica would fare no better.
func (c *copiesAside) report() *message.CopiesAside {
	failure, listed := c.failure.Load(), c.listed.Load()
	if failure == nil || time.Since(failure.at) >= failureShown {
		return listed
	}
	report := &message.CopiesAside{Failure: failure.cause.Error()}
	if listed != nil {
		report.Files = listed.Files
	}
	return report
}

func (c *copiesAside) list() {
	if files := c.shelf.Files(); len(files) > 0 {
		c.listed.Store(&message.CopiesAside{Files: files})
	} else {
		c.listed.Store(nil)
	}
}

// copy describes the node's data to package role.
func (a *agent) copy() role.Copy {
	return role.Copy{Position: a.position(), OnDisk: keepsFiles(a.settings.Get())}
}

// keepCopies carries out role.SetAside. After a failure the next plan asks again, if it still must.
func (a *agent) keepCopies(ctx context.Context) error {
	listing := time.NewTicker(listAsideEvery)
	defer listing.Stop()
	for {
		a.aside.list()
		select {
		case <-ctx.Done():
			return nil
		case <-listing.C:
			continue
		case <-a.aside.due:
		}
		var err error
		position, waiting := a.awaitingKeep()
		if waiting && a.engine.Data.Holds(slots.SetOf(slots.Range{Last: slots.Count - 1})) {
			err = a.setAside(ctx)
		}
		if err == nil && waiting && position == a.position() {
			a.update(func(p *place) { p.Kept(position) })
		}
		wakeup.Nudge(a.news)
	}
}

// awaitingKeep passes over a token from a plan that a later one has overtaken.
func (a *agent) awaitingKeep() (message.Position, bool) {
	a.changing.Lock()
	defer a.changing.Unlock()
	p, data := a.currentPlace(), a.copy()
	_, steps := p.Reconcile(a.newest.Load(), data)
	return data.Position, slices.Contains(steps, role.SetAside)
}

// keepStale sets the data aside before a purge, if that would delete any key.
func (a *agent) keepStale(ctx context.Context, stale []slots.Range) error {
	if len(stale) == 0 || !a.copy().OnDisk || !a.engine.Data.Holds(slots.SetOf(stale...)) {
		return nil
	}
	return a.setAside(ctx)
}

// setAside pauses after a failure, as its callers try again.
func (a *agent) setAside(ctx context.Context) error {
	a.aside.putting.Lock()
	defer a.aside.putting.Unlock()
	point := a.replicator.Point()
	identity := fmt.Sprintf("epoch-%d-offset-%d", point.Epoch, point.Offset)
	if point.Epoch == 0 {
		identity = fmt.Sprintf("run-%.8s", a.run) // Nothing else tells such data from other.
	}
	path, removed, err := a.aside.shelf.Put(time.Now(), identity, func(w io.Writer) error { return a.replicator.Snapshot(ctx, w, nil) })
	if err != nil {
		a.aside.failure.Store(&asideFailure{err, time.Now()})
		a.logger.Error("keeping the data as it is", "cause", err)
		wakeup.Sleep(ctx, retryPause)
		return err
	}
	a.aside.failure.Store(nil)
	a.aside.list()
	a.logger.Warn("set the data aside, as it may hold acknowledged writes that the group lacks", "file", path)
	for _, old := range removed {
		a.logger.Warn("removed the oldest copy that was set aside", "file", old, "kept", aside.Kept)
	}
	return nil
}

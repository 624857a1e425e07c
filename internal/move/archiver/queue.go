package archiver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
)

const (
	// Entries come every busyInterval, or every idleInterval while they would only show that time has passed.
	busyInterval = 800 * time.Millisecond
	idleInterval = 4 * time.Second
	// gathering lets the sections of one second join one entry.
	gathering = 100 * time.Millisecond
	// An entry is written early once it has entryBytes. At maxQueuedBytes the taps wait, and the masters keep their logs.
	entryBytes     = 8 << 20
	maxQueuedBytes = 16 << 20
	// maxQueuedChanges does the same while the destination is away for hours.
	maxQueuedChanges = 10_000
)

var errSlow = errors.New("it has not taken an entry within " + grace.String())

// A queue holds the changes of the next entry.
type queue struct {
	// changed announces each change of the fields below.
	changed wakeup.Broadcast

	mu      sync.Mutex // guards the fields below; a leaf
	changes []archive.Change
	bytes   int64
	// busySince is when the first change came that is not idle, or zero.
	busySince time.Time
	hurried   bool
}

// add waits for room.
func (q *queue) add(ctx context.Context, change archive.Change) error {
	for {
		changed := q.changed.Next()
		if q.tryAdd(change) {
			q.changed.Wake()
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (q *queue) tryAdd(change archive.Change) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= maxQueuedBytes || len(q.changes) >= maxQueuedChanges {
		return false
	}
	if s := change.Section; s != nil {
		q.bytes += s.SealedBytes
	}
	if q.busySince.IsZero() && (change.Section == nil || !change.Section.Idle()) {
		q.busySince = time.Now()
	}
	q.changes = append(q.changes, change)
	return true
}

func (q *queue) hurry() {
	q.mu.Lock()
	q.hurried = true
	q.mu.Unlock()
	q.changed.Wake()
}

// take returns the changes once an entry is due after the last. There may be none: that still shows a spare who leads.
func (q *queue) take(ctx context.Context, last time.Time) ([]archive.Change, error) {
	for {
		changed := q.changed.Next()
		changes, wait := q.tryTake(last)
		if wait <= 0 {
			q.changed.Wake()
			return changes, nil
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (q *queue) tryTake(last time.Time) (changes []archive.Change, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.bytes >= entryBytes || q.hurried && len(q.changes) > 0:
	case q.busySince.IsZero():
		wait = idleInterval - time.Since(last)
	default:
		wait = max(busyInterval-time.Since(last), gathering-time.Since(q.busySince))
	}
	if wait <= 0 {
		changes, q.changes, q.bytes, q.busySince, q.hurried = q.changes, nil, 0, time.Time{}, false
	}
	return changes, wait
}

// write writes entries until the term ends.
func (t *term) write(ctx context.Context) error {
	for last := time.Now(); ; {
		changes, err := t.queue.take(ctx, last)
		if err != nil {
			return err
		}
		entry := t.Archive.NewEntry(changes)
		for {
			began := time.Now()
			slow := time.AfterFunc(grace, func() { t.note("the destination", errSlow) })
			// The monotonic clock stands still while a machine is suspended.
			if err = nil; began.Round(0).Sub(last.Round(0)) >= takeOverAfter {
				err = t.Archive.CheckLead(ctx)
			}
			if err == nil {
				err = t.Archive.Write(ctx, entry)
			}
			if slow.Stop(); errors.Is(err, archive.ErrOvertaken) || ctx.Err() != nil {
				return err
			} else if t.note("the destination", err); err == nil {
				last = began
				break
			}
			wakeup.Sleep(ctx, retryPause)
		}
		if slices.ContainsFunc(changes, func(change archive.Change) bool { return change.BadEntry != 0 }) {
			// The stored catalog may be from before the bad entry, which nobody could then get past.
			return errors.Join(errChainsClosed, t.Archive.StoreCatalog(ctx, t.Archive.Catalog()))
		}
	}
}

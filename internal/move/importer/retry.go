package importer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
)

// The pause between two tries doubles from the first of these to the second.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
)

// A broken error may be gone at the next try.
type broken struct{ error }

func (b broken) Unwrap() error { return b.error }

func mayMend(err error) bool {
	return errors.As(err, new(broken)) || errors.Is(err, replay.ErrInterrupted) || errors.Is(err, replay.ErrCopyAfresh)
}

// An outage is a series of tries that have made no headway. The zero outage has not begun.
type outage struct {
	since time.Time
	pause time.Duration
}

// wait returns nil if it is time for another try after an error.
func (o *outage) wait(ctx context.Context, i *Import, err error) error {
	switch {
	case !mayMend(err) || ctx.Err() != nil || i.RetryFor <= 0:
		return err
	case o.since.IsZero():
		o.since, o.pause = time.Now(), firstPause
		cause, _, _ := strings.Cut(err.Error(), "\n")
		i.Report("A break: %s. Trying again for up to %v.", cause, i.RetryFor)
	case time.Since(o.since) > i.RetryFor:
		return fmt.Errorf("gave up after %v: %w", i.RetryFor, err)
	}
	if !wakeup.Sleep(ctx, o.pause) {
		return err
	}
	o.pause = min(2*o.pause, longestPause)
	return nil
}

func (i *Import) persist(ctx context.Context, try func() error) (err error) {
	for down := new(outage); err == nil; err = down.wait(ctx, i, err) {
		if err = try(); err == nil {
			return nil
		}
	}
	return err
}

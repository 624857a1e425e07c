package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

const (
	// quietTime without a write shows that a source's writers have stopped.
	quietTime = 500 * time.Millisecond
	// askInterval is how often a follower that is to finish asks where the log ends.
	askInterval = 2 * pollInterval
)

// upkeep holds what a server logs with no client writing: deadlines and eviction delete too.
var upkeep = []string{"PING", "REPLCONF", "SELECT", "MULTI", "EXEC", "PUBLISH", "SPUBLISH", "DEL", "UNLINK", "HDEL"}

func isClientWrite(command resp.Command) bool {
	return !slices.ContainsFunc(upkeep, func(name string) bool { return is(command.Args[0], name) })
}

// Finish makes Run return once the group has all that the source has written by now. With
// patience, the source must also have gone quiet, and Run fails if that takes longer.
func (i *Import) Finish(patience time.Duration) {
	i.patience = patience
	close(i.finish)
}

// An ending is how far an attempt has come since Finish.
type ending struct {
	// first is where the log ended at Finish, and reached is when the follower got there.
	first   int64
	reached time.Time
	// last is where it ended at the time asked.
	last  int64
	asked time.Time
}

// finished reports whether the follower has sent on all that it must.
func (a *attempt) finished(ctx context.Context, e *ending) (bool, error) {
	select {
	case <-a.finish:
	default:
		return false, nil
	}
	if now := time.Now(); now.Sub(e.asked) >= askInterval {
		end, err := a.end(ctx)
		if err != nil {
			return false, err
		}
		if e.asked.IsZero() {
			e.first = end
		}
		e.last, e.asked = end, now
	}
	if a.offset.Load() < e.first {
		return false, nil
	}
	if e.reached.IsZero() {
		e.reached = time.Now()
	}
	quiet := e.asked.Sub(time.UnixMilli(a.lastWrite.Load())) >= quietTime
	switch {
	case a.patience == 0 || quiet && a.offset.Load() >= e.last:
		return true, nil
	case !quiet && time.Since(e.reached) > a.patience+quietTime:
		return false, errors.New("its clients are still writing, so the copy would lack their writes")
	}
	return false, nil
}

// end returns where the log that the follower takes ends now.
func (a *attempt) end(ctx context.Context) (int64, error) {
	head, err := a.source.login.head(ctx, a.addr)
	if err == nil && head.id != a.note.ID {
		err = broken{fmt.Errorf("%s has begun another history, as after a failover or a restart", head.addr)}
	}
	return head.offset, err
}

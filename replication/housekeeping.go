package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	housekeepingInterval = 100 * time.Millisecond
	ping                 = "*1\r\n$4\r\nping\r\n"
)

// keepHouse pings the replicas, closes the feeds that are past a limit, and frees a
// backlog that nobody has come back for.
func (r *Replicator) keepHouse(ctx context.Context) {
	pinged, fed := time.Now(), time.Now()
	for wakeup.Sleep(ctx, housekeepingInterval) {
		now, settings := time.Now(), r.settings()
		r.mu.Lock()
		for _, f := range r.feeds {
			if err := r.checkLimits(now, f); err != nil {
				f.stop(err)
			}
		}
		r.judgeMinReplicas(now)
		switch {
		case len(r.feeds) > 0:
			fed = now
			// A master without a lease may be deposed, and a byte that its successor
			// lacks would cost it a full sync.
			if now.Sub(pinged) >= settings.ReplPingReplicaPeriod && (r.term == nil || r.term.master.Lease.Valid(clock.Now())) {
				pinged = now
				r.inject(ping)
			}
		case !r.leading || r.term != nil || settings.ReplBacklogTTL == 0 || !r.log.Enabled():
			pinged, fed = now, now
		case now.Sub(fed) >= settings.ReplBacklogTTL && r.log.DisableIfUnread():
			// Writes now leave the offset where it is, so it identifies nothing.
			r.history.Forget(topology.NewID[string]())
		default:
			pinged = now
		}
		r.mu.Unlock()
		r.acks.Wake() // A replica that has turned silent no longer holds up a handover.
	}
}

func (r *Replicator) checkLimits(now time.Time, f *feed) error {
	if f.reader == nil || f.request.SnapshotOnly {
		return nil
	}
	settings := r.settings()
	limit := settings.OutputLimits.Replica
	behind := int64(r.log.End() - f.reader.Offset())
	if limit.Soft == 0 || behind <= max(limit.Soft, settings.BacklogSize()) {
		f.behindSince = now
	}
	switch {
	case errors.Is(f.reader.Err(), log.ErrTooFarBehind):
		return fmt.Errorf("it is more than %d bytes behind, the hard client-output-buffer-limit", limit.Hard)
	case now.Sub(f.behindSince) > limit.SoftFor:
		return fmt.Errorf("it stayed more than %d bytes behind, the soft client-output-buffer-limit", limit.Soft)
	case f.state == feedOnline && !f.request.Legacy && f.silence(now) > settings.ReplTimeout:
		return errors.New("it was silent for repl-timeout")
	}
	return nil
}

func (f *feed) silence(now time.Time) time.Duration { return now.Sub(time.UnixMilli(f.heard.Load())) }

// judgeMinReplicas applies min-replicas-to-write to a standalone master.
func (r *Replicator) judgeMinReplicas(now time.Time) {
	if lacks := r.tooFewReplicas(now); lacks != r.lacksReplicas {
		r.lacksReplicas = lacks
		r.notify()
	}
}

func (r *Replicator) tooFewReplicas(now time.Time) bool {
	settings := r.settings()
	return r.leading && r.term == nil && settings.MinReplicasMaxLag > 0 && r.goodReplicas(now) < settings.MinReplicasToWrite
}

func (r *Replicator) goodReplicas(now time.Time) int {
	good := 0
	for _, f := range r.feeds {
		if f.state == feedOnline && f.silence(now).Truncate(time.Second) <= r.settings().MinReplicasMaxLag {
			good++
		}
	}
	return good
}

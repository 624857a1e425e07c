package replication

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

const (
	// A command that fails may only show that the data has come to differ, which a full sync
	// cures. After maxRelapses of those, each within relapseTime of the last, it did not.
	maxRelapses = 2
	relapseTime = 10 * time.Minute
	// Between these bounds grows the pause before another try that costs the master a snapshot.
	// It is also at least pauseFactor times as long as the last try took.
	pauseFactor       = 4
	firstUnfitPause   = 3 * time.Second
	longestUnfitPause = 5 * time.Minute

	// unfitReply begins a master's answer to a replica of its shard that could not hold its data.
	unfitReply = "-UNFIT "
)

// Unfit is the error for a master's data that this node would refuse again, such as a type
// or a command that it lacks.
type Unfit struct {
	Cause error
	// free says that the master had taken no snapshot yet.
	free bool
}

func (u Unfit) Error() string { return u.Cause.Error() }

func (u Unfit) Unwrap() error { return u.Cause }

// setbacks is what a link remembers of the attempts that failed on the master's data. Only
// the goroutine that follows uses it.
type setbacks struct {
	last     time.Time
	relapses int
	pause    time.Duration
}

// forgive forgets what is long ago.
func (s *setbacks) forgive() {
	if time.Since(s.last) > relapseTime+s.pause {
		*s = setbacks{}
	}
	s.last = time.Now()
}

// commandFailed returns the error for a command of the master that failed here.
func (s *setbacks) commandFailed(err error) error {
	s.forgive()
	if s.relapses++; s.relapses > maxRelapses && !errors.As(err, new(Unfit)) {
		return Unfit{Cause: fmt.Errorf("%w, again after a full sync", err)}
	}
	return err
}

// nextPause returns the time to wait after an attempt that took the master some.
func (s *setbacks) nextPause(took time.Duration) time.Duration {
	s.forgive()
	s.pause = max(min(2*s.pause, longestUnfitPause), firstUnfitPause)
	return max(s.pause, pauseFactor*took)
}

// restAfter follows an attempt that was Unfit, and reports whether the link is still open. Any other
// master may fork for a full sync, so it is left alone until Retry. A shard has no operator
// at hand, and its master does not fork, so that is asked again after ever longer pauses.
func (l *link) restAfter(unfit Unfit, took time.Duration) bool {
	var timeout <-chan time.Time
	switch {
	case unfit.free:
		timeout = time.After(longestRetry)
	case l.master.managed():
		pause := l.setbacks.nextPause(took)
		l.logger.Error("cannot take the master's data", "cause", unfit, "next_try_in", pause)
		timeout = time.After(pause)
	default:
		l.logger.Error("cannot take the master's data, so it is not asked again until REPLICAOF or CONFIG SET", "cause", unfit)
	}
	return l.rest(timeout)
}

// rest waits for a timeout or Retry, and reports whether the link is still open.
func (l *link) rest(timeout <-chan time.Time) bool {
	select {
	case <-l.ctx.Done():
		return false
	case <-timeout:
	case <-l.retry:
		l.setbacks = setbacks{}
	}
	return true
}

// Retry has a replica that could not take its master's data try again. It reports whether this is one.
func (r *Replicator) Retry() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.retryUnfit()
}

func (r *Replicator) retryUnfit() bool {
	l := r.link
	if l == nil || l.unfit == nil && l.noRoom == nil || l.state != LinkDown {
		return false
	}
	wakeup.Nudge(l.retry)
	return true
}

// checkDatabases keeps a master of a cluster from feeding a replica with fewer databases,
// even while the others are empty. One of 0.1.0, which names none, would apply their writes
// to its only one, and might be promoted before it is dropped.
func (r *Replicator) checkDatabases(replica int) error {
	if settings := r.settings(); settings.ClusterEnabled && max(replica, 1) < settings.ClusterDatabases {
		return fmt.Errorf("the master has %d databases and this node only %d: give all nodes the same cluster-databases",
			settings.ClusterDatabases, max(replica, 1))
	}
	return nil
}

package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/topology"
)

const (
	rewatchAfter = 200 * time.Millisecond
	// reofferAfter is how long a sentinel that lacks the group is left alone.
	reofferAfter = time.Second
)

// Watch calls deliver with each newer version of the group that any sentinel
// learns of, one call at a time and in rising order, until ctx ends. It watches
// all sentinels at once, so one that is frozen or cut off delays nothing. Only
// one Watch may run at a time.
func (s *Sentinels) Watch(ctx context.Context, id topology.GroupID, after topology.Version, deliver func(*topology.Group)) {
	w := &watch{sentinels: s, id: id, after: after, deliver: deliver}
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		s.mu.Lock()
		addrs := s.all()
		s.mu.Unlock()
		for addr, stop := range stops {
			if !slices.Contains(addrs, addr) {
				stop()
				delete(stops, addr)
			}
		}
		for _, addr := range addrs {
			if stops[addr] == nil {
				one, stop := context.WithCancel(ctx)
				stops[addr] = stop
				running.Go(func() { w.poll(one, addr) })
			}
		}
		select {
		case <-s.moved:
		case <-ctx.Done():
		}
	}
}

type watch struct {
	sentinels *Sentinels
	id        topology.GroupID
	deliver   func(*topology.Group)

	// mu guards after, and serialises deliver.
	mu    sync.Mutex
	after topology.Version
}

// advance delivers a group if it is news, and returns the newest version.
func (w *watch) advance(group *topology.Group) topology.Version {
	w.mu.Lock()
	defer w.mu.Unlock()
	if group != nil && group.Version > w.after {
		w.after = group.Version
		w.deliver(group)
	}
	return w.after
}

func (w *watch) poll(ctx context.Context, addr string) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(w.pollOnce(ctx, addr)):
		}
	}
}

// pollOnce returns how long to wait before the next.
func (w *watch) pollOnce(ctx context.Context, addr string) time.Duration {
	s := w.sentinels
	ctx, cancel := context.WithTimeout(ctx, WatchWait+attemptTimeout)
	defer cancel()
	group, err := Watch.Do(ctx, s.client, addr, TopologyRequest{Group: w.id, After: w.advance(nil)})
	if err == nil {
		w.advance(group)
		return 0
	}
	s.mu.Lock()
	held := s.group
	s.mu.Unlock()
	if !Is(err, UnknownGroup) || held == nil {
		return rewatchAfter
	}
	_, _ = Offer.Do(ctx, s.client, addr, held) // It is made again until the group is known.
	return reofferAfter
}

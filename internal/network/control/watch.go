package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	rewatchAfter = 200 * time.Millisecond
	// reofferAfter is how long a sentinel that lacks the group is left alone.
	reofferAfter = time.Second
)

// Watch calls deliver with each newer version of a known group that any sentinel
// learns of, one call at a time and in rising order, until ctx ends. It watches
// all sentinels at once, so one that is frozen or cut off delays nothing. Only
// one Watch may run at a time. self is the address of the node that watches. A watcher
// that never calls Follow is no witness in a dispute, and offers the sentinels nothing.
func (s *Sentinels) Watch(ctx context.Context, self string, known *topology.Group, deliver func(*topology.Group)) {
	w := &watch{sentinels: s, self: self, newest: known, deliver: deliver}
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		addrs := s.Addrs()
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
	self      string
	deliver   func(*topology.Group)

	// mu guards the fields below, and serialises deliver.
	mu     sync.Mutex
	newest *topology.Group
	// mismatched says that a change did not fit, so that a whole group is needed.
	mismatched bool
}

// request returns the next request, and the version that a change in its reply is for.
func (w *watch) request() (message.WatchRequest, *topology.Group) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return message.WatchRequest{TopologyRequest: message.TopologyRequest{Group: w.newest.ID, After: w.newest.Version}, TakesChange: !w.mismatched}, w.newest
}

// advance delivers the group that news leads to, if that is newer.
func (w *watch) advance(earlier *topology.Group, news *message.News) {
	w.mu.Lock()
	defer w.mu.Unlock()
	group := news.Group
	if news.Change != nil && news.Change.Head.Version > w.newest.Version {
		var err error
		group, err = news.Change.Apply(earlier)
		w.mismatched = err != nil
	}
	if group != nil && group.Version > w.newest.Version {
		w.newest, w.mismatched = group, false
		w.deliver(group)
	}
}

func (w *watch) poll(ctx context.Context, addr string) {
	for ctx.Err() == nil {
		wakeup.Sleep(ctx, w.pollOnce(ctx, addr))
	}
}

// pollOnce returns how long to wait before the next.
func (w *watch) pollOnce(ctx context.Context, addr string) time.Duration {
	s := w.sentinels
	ctx, cancel := context.WithTimeout(ctx, WatchWait+attemptTimeout)
	defer cancel()
	request, earlier := w.request()
	s.mu.Lock()
	held := s.group // Unlike earlier, it is one that the node has accepted.
	s.mu.Unlock()
	request.Witness = topology.Dispute{Addr: w.self, Stamp: held.Stamp()}
	news, err := Watch.Do(ctx, s.client, addr, request)
	if err == nil {
		if news != nil {
			w.advance(earlier, news)
		}
		return 0
	}
	if !message.Is(err, message.UnknownGroup) || held == nil {
		return rewatchAfter
	}
	_, _ = Offer.Do(ctx, s.client, addr, held) // It is made again until the group is known.
	return reofferAfter
}

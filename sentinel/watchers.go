package sentinel

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// callTell carries one sentinel's opinion to another.
var callTell = control.NewCall[tellRequest, control.Nothing]("tell")

type tellRequest struct {
	Group    string           `json:"group"`
	Sentinel string           `json:"sentinel"`
	Opinion  failover.Opinion `json:"opinion"`
}

// watchers runs one watcher for each group.
type watchers struct {
	raft   *consensus
	quorum *quorum
	client *control.Client
	events *events
	// tlsEvents tells the clients of tls-port, and is nil without one.
	tlsEvents *events
	policy    failover.Policy

	ctx     context.Context
	running *sync.WaitGroup

	// mu guards byName, and keeps refreshes in order. It comes before a watcher's.
	mu     sync.Mutex
	byName map[string]*watcher
}

func (ws *watchers) start(ctx context.Context, running *sync.WaitGroup) {
	ws.ctx, ws.running, ws.byName = ctx, running, map[string]*watcher{}
	running.Go(func() {
		for ctx.Err() == nil {
			_, stateChanged := ws.raft.state.get()
			_, leaderChanged := ws.raft.leading.get()
			_, greeted := ws.quorum.voters.get()
			ws.refresh()
			select {
			case <-stateChanged:
			case <-leaderChanged:
			case <-greeted:
			case <-ctx.Done():
			}
		}
	})
}

// refresh tells each watcher of the present state and standing.
func (ws *watchers) refresh() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	// A leader's state is complete only if it is read after the leadership.
	leading, _ := ws.raft.leading.get()
	state, _ := ws.raft.state.get()
	level := ws.raft.level()
	for name, group := range state.Groups {
		w := ws.byName[name]
		standing := failover.Elected{Leader: leading, Quorum: ws.quorum.size(), Sentinels: addrsOf(ws.raft.voters()), Level: level}
		if w != nil && w.id != group.ID {
			w.replace(group)
		}
		if w == nil {
			w = &watcher{all: ws, group: name, id: group.ID, monitor: failover.NewMonitor(clock.Now(), ws.policy, group), timer: time.NewTimer(0)}
			ws.byName[name] = w
			w.step(standing) // The first step announces the masters, with the size of the quorum.
			ws.running.Go(w.tick)
			continue
		}
		w.step(failover.Learned{Group: group})
		w.step(standing)
	}
	ws.events.sentinelsSeen(ws.quorum.status(), ws.raft.id, state)
	if ws.tlsEvents != nil {
		ws.tlsEvents.sentinelsSeen(ws.quorum.statusWithTLSPorts(), ws.raft.id, stateWithTLSPorts(state))
	}
}

// find returns nil for an unknown group.
func (ws *watchers) find(name string) *watcher {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.byName[name]
}

// views returns every group's view, ordered by name.
func (ws *watchers) views() []failover.View {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	var views []failover.View
	for _, name := range slices.Sorted(maps.Keys(ws.byName)) {
		views = append(views, ws.byName[name].view())
	}
	return views
}

// A watcher drives one group's monitor: it makes the calls, and keeps the time.
type watcher struct {
	all   *watchers
	group string
	// id is guarded by the watchers' lock.
	id topology.GroupID

	// mu guards the fields below. Nothing that is done under it waits.
	mu      sync.Mutex
	monitor *failover.Monitor
	timer   *time.Timer
	// published is the view of which subscribers have been told.
	published failover.View
}

// replace starts afresh, for a recovered group that has displaced a namesake.
func (w *watcher) replace(group *topology.Group) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.id, w.monitor, w.published = group.ID, failover.NewMonitor(clock.Now(), w.all.policy, group), failover.View{}
}

func (w *watcher) tick() {
	for {
		select {
		case <-w.timer.C:
			w.step(failover.Tick{})
		case <-w.all.ctx.Done():
			return
		}
	}
}

func (w *watcher) step(event failover.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all.ctx.Err() != nil {
		return
	}
	now := clock.Now()
	for _, action := range w.monitor.Step(now, event) {
		switch a := action.(type) {
		case failover.Probe:
			w.within(a.Timeout, func(ctx context.Context) { w.probe(ctx, a) })
		case failover.Fence:
			w.within(a.Timeout, func(ctx context.Context) { w.fence(ctx, a) })
		case failover.Tell:
			w.tell(a)
		case failover.Propose:
			w.all.running.Go(func() { w.propose(a) })
		case failover.Changed:
			view := w.monitor.View()
			groupEvents{w.all.events, w.group}.groupChanged(w.published, view)
			if w.all.tlsEvents != nil {
				groupEvents{w.all.tlsEvents, w.group}.groupChanged(withTLSPorts(w.published), withTLSPorts(view))
			}
			w.published = view
		}
	}
	w.timer.Reset(w.monitor.Wake().Sub(now))
}

func (w *watcher) view() failover.View {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.monitor.View()
}

func (w *watcher) request(req message.FailoverRequest) (*authority.Begin, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.monitor.Request(req)
}

func (w *watcher) checkReplacement(req message.ReplaceShardRequest) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.monitor.ReplaceShard(req)
}

func (w *watcher) within(timeout time.Duration, call func(context.Context)) {
	w.all.running.Go(func() {
		ctx, cancel := context.WithTimeout(w.all.ctx, timeout)
		defer cancel()
		call(ctx)
	})
}

func reportOrNil(report message.Report, err error) *message.Report {
	if err != nil {
		return nil
	}
	return &report
}

func (w *watcher) probe(ctx context.Context, probe failover.Probe) {
	leading, _ := w.all.raft.leading.get()
	links, id := &w.all.quorum.links, string(probe.To.Member.Node)
	links.called(id)
	report := reportOrNil(control.Probe.Do(ctx, w.all.client, probe.To.Addr, message.ProbeRequest{Topology: probe.Topology, Follower: !leading}))
	if report != nil && report.Member == probe.To.Member {
		links.ended(id, true, report)
	} else {
		links.ended(id, false, nil)
	}
	w.step(failover.Probed{Probe: probe, Report: report})
}

func (w *watcher) fence(ctx context.Context, fence failover.Fence) {
	req := fence.Request()
	var report *message.Report
	if fence.CatchUp > 0 {
		report = reportOrNil(control.Handover.Do(ctx, w.all.client, fence.To.Addr, req))
	} else {
		report = reportOrNil(control.Fence.Do(ctx, w.all.client, fence.To.Addr, req.FenceRequest))
	}
	w.step(failover.Fenced{Fence: fence, Report: report})
}

func (w *watcher) tell(tell failover.Tell) {
	req := tellRequest{Group: w.group, Sentinel: w.all.raft.id, Opinion: tell.Opinion}
	for _, peer := range w.all.raft.voters() {
		if peer.ID != req.Sentinel {
			// One that is lost is soon repeated.
			w.within(tell.Timeout, func(ctx context.Context) { _, _ = callTell.Do(ctx, w.all.client, peer.Addr, req) })
		}
	}
}

func (w *watcher) propose(propose failover.Propose) {
	group, err := w.all.raft.apply(w.all.ctx, propose.Command)
	if err != nil {
		w.all.raft.logger.Debug("a proposal failed", "group", w.group, "error", err)
	}
	if group != nil {
		w.step(failover.Learned{Group: group})
	}
	w.step(failover.Proposed{Propose: propose})
}

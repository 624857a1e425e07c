package sentinel

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// replicaGrace is how long after its master a replica's answer is still awaited.
const replicaGrace = 20 * time.Millisecond

// A witness answers for a sentinel that is behind, has no quorum or is in a dispute. It asks the nodes, and
// holds a master to be down unless it sees it serve: no two can have the lease at once. What
// it learns goes to clients only. One call of views runs at a time.
type witness struct {
	quorum   *quorum
	recovery *recovery
	// fetched has, by name, the topologies that the last round ended with.
	fetched map[string]*topology.Group
}

// known returns the newest topology of each group. After a start the state has only the last
// snapshot, and nodes offer the groups that it lacks.
func (w *witness) known() map[string]*topology.Group {
	state, _ := w.quorum.raft.state.get()
	groups := map[string]*topology.Group{}
	for _, group := range w.recovery.orphans(state) {
		groups[group.Name] = group
	}
	maps.Copy(groups, state.Groups)
	for name, group := range w.fetched {
		if old := groups[name]; old != nil && old.ID == group.ID && old.Version < group.Version {
			groups[name] = group
		}
	}
	return groups
}

func (w *witness) views(ctx context.Context) []failover.View {
	groups := w.known()
	views := make([]failover.View, len(groups))
	var running sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(groups)) {
		group := groups[name]
		running.Go(func() {
			views[i] = w.survey(ctx, group)
			if newer := w.fetchNewer(ctx, views[i]); newer != nil {
				views[i] = w.survey(ctx, newer)
			}
		})
	}
	running.Wait()
	for _, view := range views {
		groups[view.Group.Name] = view.Group
	}
	w.fetched = groups
	return views
}

// fetchNewer returns the newest topology that a node has, or nil if the view's comes from that.
func (w *witness) fetchNewer(ctx context.Context, view failover.View) *topology.Group {
	version, addr := topology.Version(0), ""
	for id, node := range view.Nodes {
		if node.Report != nil && node.Report.Version > version && !view.Group.Includes(node.Report.Knows()) {
			version, addr = node.Report.Version, view.Group.Node(id).ControlAddr()
		}
	}
	if addr == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	newer, err := control.FetchTopology.Do(ctx, w.quorum.client, addr, message.TopologyRequest{Group: view.Group.ID})
	if err != nil {
		return nil
	}
	return newer
}

func (w *witness) survey(ctx context.Context, group *topology.Group) failover.View {
	group = group.Indexed()
	seen := make([][]failover.NodeView, len(group.Shards))
	var running sync.WaitGroup
	for i := range group.Shards {
		running.Go(func() { seen[i] = w.probeShard(ctx, group, &group.Shards[i]) })
	}
	running.Wait()
	view := failover.View{
		Group: group, Quorum: w.quorum.size(),
		Nodes: map[topology.NodeID]failover.NodeView{}, Shards: map[topology.ShardID]failover.ShardView{},
	}
	for i := range group.Shards {
		shard := &group.Shards[i]
		for at, id := range shard.Nodes() {
			view.Nodes[id] = seen[i][at]
		}
		master := view.Nodes[shard.Master.Node]
		view.Shards[shard.ID] = failover.ShardView{
			Master: *group.Node(shard.Master.Node), Epoch: shard.Epoch, Failing: master.Silent || !master.Report.Serves(shard),
		}
	}
	return view
}

// probeShard returns what it sees, in the order of shard.Nodes.
func (w *witness) probeShard(ctx context.Context, group *topology.Group, shard *topology.Shard) []failover.NodeView {
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	seen := make([]failover.NodeView, len(shard.Nodes()))
	var running sync.WaitGroup
	for at, id := range shard.Nodes() {
		running.Go(func() {
			report, err := control.Probe.Do(ctx, w.quorum.client, group.Node(id).ControlAddr(), message.ProbeRequest{Follower: true})
			if err != nil || report.Member.Node != id {
				seen[at] = failover.NodeView{Silent: true, Silence: group.DownAfter}
				return
			}
			if seen[at].Report = &report; report.Serves(shard) {
				time.AfterFunc(replicaGrace, cancel)
			}
		})
	}
	running.Wait()
	return seen
}

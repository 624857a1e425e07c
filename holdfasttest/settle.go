package holdfasttest

import (
	"context"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

// reports holds what each running node says of itself now.
type reports map[topology.NodeID]message.Report

// settle waits until the group has done all that it can do with the nodes that are running.
func (g *Group) settle() error {
	_, err := g.settled()
	return err
}

func (g *Group) settled() (message.StatusReply, error) {
	ctx := context.Background()
	return g.remote.Await(ctx, func(status message.StatusReply) error {
		now, err := g.askNodes(ctx, status.Group)
		if err != nil {
			return err
		}
		for _, shard := range status.Group.Shards {
			if g.canServe(status.Group, &shard, now) {
				if err := shardSettled(status, &shard, now); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// askNodes succeeds once the topology shows which nodes run, and they have all acted on it.
// The sentinel's own reports would say so up to a round of probes later.
func (g *Group) askNodes(ctx context.Context, group *topology.Group) (reports, error) {
	for _, node := range group.Nodes {
		if node.Down == g.runs(node.ID) {
			return nil, operate.NotYet("the sentinel has not noticed that %s has started or ended; if the machine is too busy, use fewer nodes", node.Addr())
		}
	}
	now := reports{}
	for _, node := range group.Nodes {
		if node.Down {
			continue
		}
		report, err := g.remote.Probe(ctx, node.ControlAddr())
		if err != nil {
			return nil, operate.NotYet("%v", err)
		}
		if report.Member != node.Member() || report.Version != group.Version {
			return nil, operate.NotYet("%s has not acted on the newest topology", node.Addr())
		}
		now[node.ID] = report
	}
	return now, nil
}

// canServe is false for a shard that must wait for a node which the test has killed.
func (g *Group) canServe(group *topology.Group, shard *topology.Shard, now reports) bool {
	isDead := func(id topology.NodeID) bool { return !g.runs(id) }
	running := slices.DeleteFunc(slices.Clone(shard.Nodes()), isDead)
	switch {
	case len(running) == len(shard.Nodes()):
		return true
	case now[shard.Master.Node].Member != shard.Master:
		return slices.ContainsFunc(running, func(id topology.NodeID) bool { return canTakeOver(shard, now[id]) })
	}
	// A master waits for a dead replica that it may not drop.
	least := g.minReplicas
	if least < 0 {
		least = role.Assignment{Group: group, Shard: shard}.Appointment().Policy.MinReplicas
	}
	return len(running)-1 >= least || !slices.ContainsFunc(shard.InSync.Members, func(m topology.Member) bool { return isDead(m.Node) })
}

// canTakeOver holds for a node that has every acknowledged write, in its memory or from its files.
func canTakeOver(shard *topology.Shard, report message.Report) bool {
	saved := topology.Member{Node: report.Member.Node, Run: report.SavedBy}
	if saved == shard.Master {
		return true
	}
	return report.Priority != 0 && (shard.InSync.Has(report.Member) || shard.CommitMode == topology.Sync && shard.InSync.Has(saved))
}

func shardSettled(status message.StatusReply, shard *topology.Shard, now reports) error {
	// Until the sentinel has seen a master serve, it may not name it to clients, or may be about to replace it.
	if !status.Reports[shard.Master.Node].Serves(shard) || shard.Failover != nil || !now[shard.Master.Node].Serves(shard) {
		return operate.NotYet("the master of shard %d does not serve\n%s", shard.ID, status.Problems[shard.ID])
	}
	for _, id := range shard.Replicas {
		node := status.Group.Node(id)
		switch inSync := shard.InSync.Has(node.Member()); {
		case node.Down && inSync:
			return operate.NotYet("%s is down, and its master still waits for it", node.Addr())
		case !node.Down && !(inSync && now[id].LinkUp):
			return operate.NotYet("%s is not in sync", node.Addr())
		}
	}
	return nil
}

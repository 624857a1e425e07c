package cli

import (
	"context"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// The nodes of a cluster refuse by themselves to send data to one with fewer databases. The
// checks here say so before anything has begun.

func clusterDatabases(node message.Report) int { return max(node.Databases, 1) }

// checkDatabases refuses a move to a master with fewer databases than a source has.
func (g *remoteGroup) checkDatabases(ctx context.Context, group *topology.Group, move topology.Move) error {
	target := group.Node(group.Shard(move.Target).Master.Node)
	for _, shard := range group.Shards {
		if slots.SetOf(move.Slots...).Intersect(slots.SetOf(shard.Slots...)).Len() == 0 {
			continue
		}
		if err := g.checkReceiver(ctx, group, target, group.Node(shard.Master.Node)); err != nil {
			return err
		}
	}
	return nil
}

// checkReceiver refuses a node of a cluster that has fewer databases than one whose data it is to get.
func (g *remoteGroup) checkReceiver(ctx context.Context, group *topology.Group, receiver, sender *topology.Node) error {
	if !group.Cluster {
		return nil
	}
	ours, err := g.Probe(ctx, receiver.ControlAddr())
	if err != nil {
		return err
	}
	theirs, err := g.Probe(ctx, sender.ControlAddr())
	if err != nil {
		return err
	}
	return errFewerDatabases(receiver, sender, ours, theirs)
}

func errFewerDatabases(receiver, sender *topology.Node, ours, theirs message.Report) error {
	if clusterDatabases(ours) >= clusterDatabases(theirs) {
		return nil
	}
	return fmt.Errorf("%s has %s, and %s has %d\nRestart it with the same cluster-databases as the others",
		receiver.Addr(), plural(clusterDatabases(ours), "database"), sender.Addr(), clusterDatabases(theirs))
}

// noteDatabases names the nodes that have fewer than another. That is no problem, as it must
// not hold up the restarts that change the setting.
func noteDatabases(report *checkReport, status message.StatusReply) {
	most := 0
	for _, node := range status.Reports {
		most = max(most, node.Databases)
	}
	for _, node := range status.Group.Nodes {
		if seen, up := status.Reports[node.ID]; status.Group.Cluster && up && clusterDatabases(seen) < most {
			report.note("%s has %s, and other nodes have %d, so it cannot take their slots or be their replica",
				node.Addr(), plural(clusterDatabases(seen), "database"), most)
		}
	}
}

package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func newAddNode(std streams) *cobra.Command {
	var replicaOf string
	command := &cobra.Command{
		Use:   "add-node NODE",
		Short: "Give a spare a place: as a replica, or as the master of a new shard",
		Long: "Give a spare a place. Start the node first, with the group's sentinels.\n" +
			"In a cluster it becomes the master of a new shard without slots, unless --replica-of is given.\n" +
			"In a group that is one shard it becomes a replica; see holdfast convert. It returns when a replica is in sync.",
		Example: "  holdfast add-node 10.0.0.4:7000\n  holdfast add-node 10.0.0.5:7000 --replica-of 10.0.0.4:7000\n  holdfast rebalance",
		Args:    cobra.ExactArgs(1),
	}
	command.Flags().StringVar(&replicaOf, "replica-of", "", "a node of the shard to join")
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		status, node, err := awaitSpare(ctx, c.view)
		if err != nil {
			return err
		}
		if replicaOf == "" && status.Group.Cluster {
			return addMaster(ctx, c, node)
		}
		shard := &status.Group.Shards[0]
		if replicaOf != "" {
			if shard, err = findShard(status.Group, replicaOf); err != nil {
				return err
			}
		} else {
			c.plan("Group %q is a single shard, so a node adds a copy and no room. %s", c.Name, convertAdvice)
		}
		return addReplica(ctx, c, status.Group, node, shard)
	})
}

// awaitSpare gives a node that has just been started a moment to register.
func awaitSpare(ctx context.Context, v *view) (status message.StatusReply, node *topology.Node, err error) {
	if _, err := v.created(ctx); err != nil {
		return status, nil, err
	}
	start := time.Now()
	status, err = v.Await(ctx, func(status message.StatusReply) (err error) {
		if node, err = findNode(status.Group, v.args[0]); err != nil {
			err = fmt.Errorf("%w\nA new node must be running, with the group's sentinels and group settings", err)
		} else if report, up := status.Reports[node.ID]; !up || report.Loading {
			err = fmt.Errorf("%s does not answer, or is loading its data", node.Addr())
		}
		if err != nil && time.Since(start) < min(leaderPatience, v.Timeout/2) {
			return operate.NotYet("%v", err)
		}
		return err
	})
	if err != nil {
		return status, nil, err
	}
	if shard := status.Group.ShardOf(node.ID); shard != nil {
		return status, nil, fmt.Errorf("%s is in shard %d already", node.Addr(), shard.ID)
	}
	if keys := status.Reports[node.ID].Keys; keys > 0 && node.KnownEpoch == 0 {
		return status, nil, fmt.Errorf("%s holds %s of its own, which it would lose\nStart it with another, empty --dir, and keep its present one", node.Addr(), plural(int(keys), "key"))
	}
	return status, node, nil
}

func addMaster(ctx context.Context, c *change, node *topology.Node) error {
	c.plan("%s is to be the master of a new shard, without slots.", node.Addr())
	if err := c.approve(ctx); err != nil {
		return err
	}
	group, err := c.edit(ctx, message.EditRequest{Op: message.Meet, Node: node.ID})
	if err != nil {
		return err
	}
	if err := c.AwaitSpread(ctx, group.Version); err != nil {
		return err
	}
	return c.done("%s is master of shard %d. Add a replica with --replica-of, then run: holdfast rebalance", node.Addr(), group.ShardOf(node.ID).ID)
}

func addReplica(ctx context.Context, c *change, group *topology.Group, node *topology.Node, shard *topology.Shard) error {
	c.plan("%s is to be a replica of %s, in shard %d.", node.Addr(), group.Node(shard.Master.Node).Addr(), shard.ID)
	if !slices.ContainsFunc(shard.Nodes(), func(id topology.NodeID) bool { return group.Node(id).FailureZone() != node.FailureZone() }) {
		c.plan("All of the shard's copies will be in the zone %s.", node.FailureZone())
	}
	// A shard whose master is down may be given a replica all the same.
	if master := group.Node(shard.Master.Node); !master.Down {
		if err := c.checkReplica(ctx, node, master); err != nil {
			return err
		}
		if err := c.checkReceiver(ctx, group, node, master); err != nil {
			return err
		}
	}
	if err := c.approve(ctx); err != nil {
		return err
	}
	if _, err := c.edit(ctx, message.EditRequest{Op: message.Replicate, Node: node.ID, Peer: shard.Master.Node}); err != nil {
		return err
	}
	status, err := c.follow(ctx, func(status message.StatusReply) error {
		now, shard := status.Group.Node(node.ID), status.Group.ShardOf(node.ID)
		switch {
		case shard == nil || now.Down:
			return fmt.Errorf("%s was added, but has gone down or left before it was in sync", node.Addr())
		case status.Problems[shard.ID] != "":
			return fmt.Errorf("%s was added, but cannot sync: %s", node.Addr(), status.Problems[shard.ID])
		case status.Reports[node.ID].SyncError != "":
			return fmt.Errorf("%s was added, but cannot sync: %s", node.Addr(), status.Reports[node.ID].SyncError)
		case status.Reports[node.ID].MemoryError != "":
			return fmt.Errorf("%s was added, but cannot sync: %s\n%s", node.Addr(), status.Reports[node.ID].MemoryError, health.MemoryAdvice)
		case !shard.InSync.Has(now.Member()) || !health.Serves(status, shard):
			return operate.ErrNotYet
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.AwaitSpread(ctx, status.Group.Version); err != nil {
		return err
	}
	return c.done("%s is in sync.", node.Addr())
}

package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/health"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

func newAddNode(std streams) *cobra.Command {
	var replicaOf string
	command := &cobra.Command{
		Use:   "add-node NODE",
		Short: "Give a spare a place: as a replica, or as the master of a new shard",
		Long: "Give a spare a place. Start the node first, with the group's sentinels.\n" +
			"In a cluster it becomes the master of a new shard without slots, unless --replica-of is given.\n" +
			"In a group that is one shard it becomes a replica. It returns when a replica is in sync.",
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
		}
		return addReplica(ctx, c, status.Group, node, shard)
	})
}

// awaitSpare gives a node that has just been started a moment to register.
func awaitSpare(ctx context.Context, v *view) (status control.StatusReply, node *topology.Node, err error) {
	if _, err := v.created(ctx); err != nil {
		return status, nil, err
	}
	start := time.Now()
	status, err = v.await(ctx, func(status control.StatusReply) (err error) {
		if node, err = findNode(status.Group, v.args[0]); err != nil {
			err = fmt.Errorf("%w\nA new node must be running, with the group's sentinels and group settings", err)
		} else if report, up := status.Reports[node.ID]; !up || report.Loading {
			err = fmt.Errorf("%s does not answer, or is loading its data", node.Addr())
		}
		if err != nil && time.Since(start) < min(leaderPatience, v.timeout/2) {
			return notYet("%v", err)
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
		return status, nil, fmt.Errorf("%s holds %s of its own, which it would lose\nStart it on an empty directory", node.Addr(), plural(int(keys), "key"))
	}
	return status, node, nil
}

func addMaster(ctx context.Context, c *change, node *topology.Node) error {
	c.plan("%s is to be the master of a new shard, without slots.", node.Addr())
	if err := c.approve(ctx); err != nil {
		return err
	}
	group, err := c.edit(ctx, control.EditRequest{Op: control.Meet, Node: node.ID})
	if err != nil {
		return err
	}
	if err := c.awaitSpread(ctx, group.Version); err != nil {
		return err
	}
	return c.done("%s is master of shard %d. Add a replica with --replica-of, then run: holdfast rebalance", node.Addr(), group.ShardOf(node.ID).ID)
}

func addReplica(ctx context.Context, c *change, group *topology.Group, node *topology.Node, shard *topology.Shard) error {
	c.plan("%s is to be a replica of %s, in shard %d.", node.Addr(), group.Node(shard.Master.Node).Addr(), shard.ID)
	if !slices.ContainsFunc(shard.Nodes(), func(id topology.NodeID) bool { return group.Node(id).FailureZone() != node.FailureZone() }) {
		c.plan("All of the shard's copies will be in the zone %s.", node.FailureZone())
	}
	if err := c.approve(ctx); err != nil {
		return err
	}
	if _, err := c.edit(ctx, control.EditRequest{Op: control.Replicate, Node: node.ID, Peer: shard.Master.Node}); err != nil {
		return err
	}
	status, err := c.follow(ctx, func(status control.StatusReply) error {
		now, shard := status.Group.Node(node.ID), status.Group.ShardOf(node.ID)
		switch {
		case shard == nil || now.Down:
			return fmt.Errorf("%s was added, but has gone down or left before it was in sync", node.Addr())
		case status.Problems[shard.ID] != "":
			return fmt.Errorf("%s was added, but cannot sync: %s", node.Addr(), status.Problems[shard.ID])
		case !shard.InSync.Has(now.Member()) || !health.Serves(status, shard):
			return errNotYet
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.awaitSpread(ctx, status.Group.Version); err != nil {
		return err
	}
	return c.done("%s is in sync.", node.Addr())
}

func newRemoveNode(std streams) *cobra.Command {
	var rate rateFlag
	command := &cobra.Command{
		Use:   "remove-node NODE",
		Short: "Take a node out of the group, moving a master's slots away first",
		Long: "Take a node out of the group, after which it may be stopped.\n" +
			"A master's slots are first spread over the other shards; its shard ends, and its replicas become spares.\n" +
			"To keep the shard, run holdfast failover first. The master of the only shard hands over to a replica.",
		Example: "  holdfast remove-node 10.0.0.4:7000",
		Args:    cobra.ExactArgs(1),
	}
	rate.addTo(command)
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		status, err := c.known(ctx)
		if err != nil {
			return err
		}
		node, err := findNode(status.Group, c.args[0])
		if err != nil {
			return err
		}
		if err := vacate(ctx, c, status, node, rate); err != nil {
			return err
		}
		group, err := c.edit(ctx, control.EditRequest{Op: control.Forget, Peer: node.ID})
		if err == nil {
			err = c.awaitSpread(ctx, group.Version)
		}
		if err != nil {
			return err
		}
		return c.done("%s is removed, and may be stopped.", node.Addr())
	})
}

// vacate plans the removal, asks, and leaves the node with no slots.
func vacate(ctx context.Context, c *change, status control.StatusReply, node *topology.Node, rate rateFlag) error {
	shard := status.Group.ShardOf(node.ID)
	switch {
	case shard == nil:
		c.plan("The spare %s is to leave the group.", node.Addr())
	case len(shard.Slots) > 0 && !health.Serves(status, shard) && (shard.Master.Node == node.ID || !node.Down):
		return fmt.Errorf("the master of shard %d does not serve, so %s may have the last copy of its data\nSee: holdfast status", shard.ID, node.Addr())
	case shard.Master.Node != node.ID:
		c.plan("%s is to leave shard %d.", node.Addr(), shard.ID)
		if len(shard.Replicas) == 1 {
			c.plan("The master will have the only copy.")
		}
	case len(status.Group.Shards) > 1:
		return drain(ctx, c, status, shard, rate)
	case len(shard.InSync.Members) == 1:
		return fmt.Errorf("%s has the last copy of the data\nAdd a replica or another shard first, with: holdfast add-node", node.Addr())
	default:
		c.plan("%s is to hand over to a replica, and leave the group.", node.Addr())
		if err := c.approve(ctx); err != nil {
			return err
		}
		return failOver(ctx, c, shard, control.FailoverRequest{})
	}
	return c.approve(ctx)
}

func drain(ctx context.Context, c *change, status control.StatusReply, shard *topology.Shard, rate rateFlag) error {
	group := status.Group
	others := slices.DeleteFunc(slices.Clone(group.Shards), func(s topology.Shard) bool { return s.ID == shard.ID })
	leaving := slots.SetOf(shard.Slots...)
	moves := balance(others, leaving, func(slots.Slot) int64 { return 1 })
	for i := range moves {
		// Evening out the others is for rebalance.
		moves[i].Slots = slots.SetOf(moves[i].Slots...).Intersect(leaving).Ranges()
	}
	moves = slices.DeleteFunc(moves, func(move topology.Move) bool { return len(move.Slots) == 0 })
	master := group.Node(shard.Master.Node).Addr()
	c.plan("Shard %d is to end: %s leaves the group, and %s will be spare.", shard.ID, master, plural(len(shard.Replicas), "replica"))
	if len(moves) == 0 {
		return c.approve(ctx)
	}
	return runJob(ctx, c, group, control.StartJobRequest{Summary: "remove " + master, Moves: moves, Dissolve: shard.ID, BytesPerSecond: int64(rate)})
}

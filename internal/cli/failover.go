package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/topology"
)

type failoverOptions struct {
	node                                  string
	yes, acceptDataLoss, oldMasterStopped bool
}

func newFailover(std streams) *cobra.Command {
	var flags groupFlags
	var options failoverOptions
	command := &cobra.Command{
		Use:   "failover [NODE]",
		Short: "Move a master's role to a replica, losing nothing",
		Long: "Move a master's role to a replica, losing nothing.\n" +
			"NODE is an address or the start of an id: a replica to promote, or a master to replace.\n" +
			"It may be left out if the group has one shard. It returns when the new master serves.",
		Example: "  holdfast failover 10.0.0.5:7003\n" +
			"  holdfast failover 10.0.0.5:7003 --accept-data-loss --old-master-is-stopped",
		Args: cobra.MaximumNArgs(1),
		RunE: interruptible(func(ctx context.Context, args []string) error {
			if options.oldMasterStopped && !options.acceptDataLoss {
				return usagef("--old-master-is-stopped is only for use with --accept-data-loss")
			}
			if len(args) == 1 {
				options.node = args[0]
			}
			group, err := flags.connect()
			if err != nil {
				return err
			}
			defer group.close()
			return runFailover(ctx, std, group, options)
		}),
	}
	flags.addTo(command)
	command.Flags().BoolVarP(&options.yes, "yes", "y", false, "do not ask before failing over")
	command.Flags().BoolVar(&options.acceptDataLoss, "accept-data-loss", false, "promote a node that may lack acknowledged writes")
	command.Flags().BoolVar(&options.oldMasterStopped, "old-master-is-stopped", false, "your word that a master which cannot be reached is not running")
	return command
}

func runFailover(ctx context.Context, std streams, group *remoteGroup, options failoverOptions) error {
	status, err := group.status(ctx, leaderPatience)
	if err != nil {
		return err
	}
	if status.Group == nil {
		return group.unknown(status)
	}
	shard, target, err := failoverSubject(status, options)
	if err != nil {
		return err
	}
	successor := "the best in-sync replica"
	if target != "" {
		successor = status.Group.Node(target).Addr()
	}
	std.printf("Shard %d: %s is to take over from %s.\n", shard.ID, successor, status.Group.Node(shard.Master.Node).Addr())
	if options.acceptDataLoss {
		std.printf("Acknowledged writes that it lacks will be lost for good.\n")
	}
	if err := std.confirm(ctx, options.yes); err != nil {
		return err
	}
	_, err = ask(ctx, group, group.timeout, control.Failover, control.FailoverRequest{
		Group: group.name, Shard: shard.ID, Epoch: shard.Epoch, Target: target,
		AcceptDataLoss: options.acceptDataLoss, OldMasterStopped: options.oldMasterStopped,
	})
	if err != nil {
		return err
	}
	return awaitSuccessor(ctx, std, group, shard, target)
}

// failoverSubject returns the shard, and the node to promote if the user chose one.
func failoverSubject(status control.StatusReply, options failoverOptions) (*topology.Shard, topology.NodeID, error) {
	group := status.Group
	if len(group.Shards) == 0 {
		return nil, "", fmt.Errorf("group %q has no shards yet\nForm them with: holdfast create", group.Name)
	}
	if options.node == "" {
		if len(group.Shards) > 1 {
			return nil, "", usagef("group %q has %d shards: name a replica to promote, or a master to replace", group.Name, len(group.Shards))
		}
		return &group.Shards[0], "", nil
	}
	node, err := findNode(group, options.node)
	if err != nil {
		return nil, "", err
	}
	shard := group.ShardOf(node.ID)
	if shard == nil {
		return nil, "", fmt.Errorf("%s is a spare, and belongs to no shard", node.Addr())
	}
	// A master that has restarted can itself be the node to go on with.
	restarted := node.Member() != shard.Master
	if node.ID == shard.Master.Node && !(restarted && options.acceptDataLoss) {
		return shard, "", nil
	}
	return shard, node.ID, nil
}

func awaitSuccessor(ctx context.Context, std streams, group *remoteGroup, before *topology.Shard, target topology.NodeID) error {
	status, err := group.await(ctx, func(status control.StatusReply) error {
		if shard := status.Group.Shard(before.ID); shard.Epoch == before.Epoch || !serves(status, shard) {
			return notYet("the failover goes on without this command\n%s", status.Problems[before.ID])
		}
		return nil
	})
	if err != nil {
		return err
	}
	shard := status.Group.Shard(before.ID)
	master := status.Group.Node(shard.Master.Node).Addr()
	switch {
	case shard.Master == before.Master:
		return fmt.Errorf("the replica did not catch up in time, so %s is still master\nNothing was lost; try again", master)
	case target != "" && shard.Master.Node != target:
		return fmt.Errorf("another failover came first, and made %s master", master)
	}
	std.printf("%s is master of shard %d, at epoch %d.\n", master, shard.ID, shard.Epoch)
	return nil
}

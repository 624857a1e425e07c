package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// convertAdvice is for whoever asks a single shard to grow.
	convertAdvice = "To make it a cluster, which can have more shards, run: holdfast convert"
	replicaAdvice = "Start another node, and run: holdfast add-node NODE"
)

func newConvert(std streams) *cobra.Command {
	command := &cobra.Command{
		Use:   "convert",
		Short: "Make a cluster of a single shard, so that it can grow",
		Long: "Make a cluster of a single shard, so that it can grow. This cannot be undone.\n" +
			"The replicas load their data again, one at a time, and then the master hands over.\n" +
			"The sentinels see it through if this command ends. Run it again to follow them.",
		Example: "  holdfast convert\n  holdfast add-node 10.0.0.4:7000\n  holdfast rebalance",
		Args:    cobra.NoArgs,
	}
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		status, err := c.created(ctx)
		switch {
		case err != nil:
			return err
		case status.Group.Conversion.Running():
			c.printf("Group %q is becoming a cluster already.\n", c.Name)
			if c.outcome.DryRun {
				return errDryRun
			}
		case status.Group.Cluster:
			return c.done("Group %q is a cluster already.", c.Name)
		default:
			if err := beginConversion(ctx, c, status); err != nil {
				return err
			}
		}
		if err := followConversion(ctx, c); err != nil {
			return err
		}
		return c.done("Group %q is a cluster of one shard. To grow it, start more nodes with the same settings, and run: holdfast add-node NODE, and then: holdfast rebalance", c.Name)
	})
}

func beginConversion(ctx context.Context, c *change, status message.StatusReply) error {
	group, shard := status.Group, &status.Group.Shards[0]
	if err := checkConversion(ctx, c, status); err != nil {
		return err
	}
	request := message.ConvertRequest{Group: c.Name}
	for _, id := range shard.Nodes() {
		request.Databases = max(request.Databases, status.Reports[id].Databases)
	}
	master := group.Node(shard.Master.Node).Addr()
	c.plan("Group %q is to become a cluster of one shard, with its %s. This cannot be undone.", c.Name, plural(request.Databases, "database"))
	for _, id := range shard.Replicas {
		c.plan("%s is to load its data again, in the same process.", group.Node(id).Addr())
	}
	c.plan("Then %s is to hand over, and do the same. Writes pause as in a planned failover.", master)
	if len(shard.Replicas) == 1 {
		c.plan("Twice the shard will have only its master in sync. If that dies just then, the shard waits for it. A second replica would spare you that.")
	}
	c.plan("Clients of a proxy need no change, unless they use HOLDFAST ONCE around a flush or a transaction without keys.")
	c.plan("Direct clients, Sentinel clients among them, will get CROSSSLOT and MOVED. First point them at a proxy, or be ready to switch them to cluster mode.")
	if err := c.approve(ctx); err != nil {
		return err
	}
	_, err := operate.Ask(ctx, &c.Group, c.Timeout, control.Convert, request)
	return err
}

// checkConversion refuses a shard that could not spare each of its nodes in turn.
func checkConversion(ctx context.Context, c *change, status message.StatusReply) error {
	group, shard := status.Group, &status.Group.Shards[0]
	switch {
	case group.Level < topology.LevelConversion:
		return fmt.Errorf("group %q is at feature level %d, and this needs %d\nUpgrade all its nodes and sentinels", c.Name, group.Level, topology.LevelConversion)
	case len(shard.Replicas) == 0:
		return fmt.Errorf("the master has no replica that could serve while it loads its data again\n%s", replicaAdvice)
	}
	status, err := c.Await(ctx, operate.Whole)
	if err != nil {
		return err
	}
	group, shard = status.Group, &status.Group.Shards[0]
	if !slices.ContainsFunc(shard.Replicas, func(id topology.NodeID) bool { return status.Reports[id].Priority > 0 }) {
		return fmt.Errorf("every replica has replica-priority 0, so none could take over\n%s", replicaAdvice)
	}
	const minimum = "min-replicas-to-write"
	for _, id := range shard.Nodes() {
		node := group.Node(id)
		if len(shard.Replicas) == 1 && !status.Reports[id].Durable {
			return fmt.Errorf("%s does not sync every write to its disk, and for a while it would have the shard's only copy\n%s\n"+
				"Or run: holdfast config set appendonly yes appendfsync always", node.Addr(), replicaAdvice)
		}
		call, cancel := context.WithTimeout(ctx, c.Timeout)
		values, err := control.Settings.Do(call, c.Client, node.ControlAddr(), []string{minimum})
		if cancel(); err != nil {
			return fmt.Errorf("asking %s for its settings: %w", node.Addr(), err)
		}
		if needed, _ := strconv.Atoi(values[minimum]); needed >= len(shard.Replicas) {
			return fmt.Errorf("%s has %s %d, so writes would stop while a replica loads its data again\n%s", node.Addr(), minimum, needed, replicaAdvice)
		}
	}
	return nil
}

// followConversion returns once it is done, and each node that is up is in sync again.
func followConversion(ctx context.Context, c *change) error {
	var told string
	_, err := c.follow(ctx, func(status message.StatusReply) error {
		group, shard := status.Group, &status.Group.Shards[0]
		awaited := health.Conversion(group)
		for _, id := range shard.Nodes() {
			node, report := group.Node(id), status.Reports[id]
			if trouble := report.DiskError + report.SyncError + report.MemoryError; trouble != "" && !report.Loading {
				return fmt.Errorf("%s cannot go on: %s\nThe conversion goes on by itself once you have mended that", node.Addr(), trouble)
			}
			if awaited == "" && !node.Down && !node.Displaced && !shard.InSync.Has(node.Member()) {
				awaited = node.Addr() + " is to load its data and get in sync"
			}
		}
		if problem := status.Problems[shard.ID]; problem != "" {
			awaited = problem
		}
		if awaited == "" {
			return operate.Serving(status)
		}
		if awaited != told {
			told = awaited
			c.printf("Waiting: %s\n", indent(awaited, "  "))
		}
		return operate.ErrNotYet
	})
	return err
}

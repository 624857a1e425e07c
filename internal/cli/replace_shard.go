package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func newReplaceShard(std streams) *cobra.Command {
	var acceptDataLoss, oldMasterStopped bool
	command := &cobra.Command{
		Use:   "replace-shard SHARD [SPARE]…",
		Short: "Give the slots of a shard whose machines are all gone to spares, without its data",
		Long: "Give the slots of a shard whose machines are all gone to spares, without its data.\n" +
			"SHARD is its number. The first SPARE becomes master, and the others its replicas. Each must have no keys.\n" +
			"Without any, it takes as many spares as the shard had nodes, from different zones where it can.\n" +
			"A node of the old shard that returns is a spare, and sets its data aside.\n" +
			"To bring back its keys afterwards, run: holdfast restore SOURCE --slots RANGES",
		Example: "  holdfast replace-shard 2 --accept-data-loss --old-master-is-stopped",
		Args:    cobra.MinimumNArgs(1),
	}
	command.Flags().BoolVar(&acceptDataLoss, "accept-data-loss", false, "go on although the shard's keys will be gone")
	command.Flags().BoolVar(&oldMasterStopped, "old-master-is-stopped", false, "your word that its master, which cannot be reached, is not running")
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		if !c.outcome.DryRun && (!acceptDataLoss || !oldMasterStopped) {
			return usagef("the shard's keys would be gone, and its master must not be running: make sure of that, and add --accept-data-loss --old-master-is-stopped")
		}
		return runReplaceShard(ctx, c)
	})
}

func runReplaceShard(ctx context.Context, c *change) error {
	id, err := parseShardID(c.args[0])
	if err != nil {
		return err
	}
	status, err := c.created(ctx)
	if err != nil {
		return err
	}
	shard := status.Group.Shard(id)
	if shard == nil {
		return fmt.Errorf("group %q has no shard %d", c.Name, id)
	}
	for _, node := range shard.Nodes() {
		if _, up := status.Reports[node]; up {
			return fmt.Errorf("%s is in shard %d and answers, so it may have the shard's data\nSee what holdfast status advises", status.Group.Node(node).Addr(), id)
		}
	}
	spares, err := chooseSpares(status, len(shard.Nodes()), c.args[1:])
	if err != nil {
		return err
	}
	request := message.ReplaceShardRequest{Group: c.Name, Shard: id, Epoch: shard.Epoch}
	for i, spare := range spares {
		request.Spares = append(request.Spares, spare.ID)
		if i == 0 {
			c.plan("Shard %d is to go on without any key, with %s as its master.", id, spare.Addr())
		} else {
			c.plan("%s is to be its replica.", spare.Addr())
		}
	}
	if err := c.approve(ctx); err != nil {
		return err
	}
	if _, err := operate.Ask(ctx, &c.Group, c.Timeout, control.ReplaceShard, request); err != nil {
		return err
	}
	return awaitSuccessor(ctx, c, shard, spares[0].ID)
}

func chooseSpares(status message.StatusReply, wanted int, named []string) (chosen []topology.Node, _ error) {
	for _, text := range named {
		node, err := findNode(status.Group, text)
		if err != nil {
			return nil, err
		}
		if status.Group.ShardOf(node.ID) != nil || slices.Contains(chosen, *node) {
			return nil, fmt.Errorf("%s is no spare, or is named twice", node.Addr())
		}
		chosen = append(chosen, *node)
	}
	if len(named) > 0 {
		return chosen, nil
	}
	fit := slices.DeleteFunc(status.Group.Spares(), func(spare topology.Node) bool {
		report, up := status.Reports[spare.ID]
		return !up || report.Loading || report.Keys > 0 || spare.Retired
	})
	for len(fit) > 0 && len(chosen) < wanted {
		i := max(0, slices.IndexFunc(fit, func(spare topology.Node) bool {
			return !slices.ContainsFunc(chosen, func(other topology.Node) bool { return other.FailureZone() == spare.FailureZone() })
		}))
		chosen = append(chosen, fit[i])
		fit = slices.Delete(fit, i, i+1)
	}
	if len(chosen) == 0 {
		return nil, errors.New("no spare is up that has no keys\nStart a node on a new directory, with the same --sentinels and --group")
	}
	return chosen, nil
}

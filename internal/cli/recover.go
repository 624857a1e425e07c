package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// offerTime is how long nodes take to offer their topology to a sentinel that lacks it.
const offerTime = 1500 * time.Millisecond

type recoverOptions struct {
	nodes          []string
	acceptDataLoss bool
}

func newRecover(std streams) *cobra.Command {
	var options recoverOptions
	command := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild a lost quorum, or one that is behind its nodes, from the sentinels and the nodes",
		Long: "Rebuild a quorum that has lost its majority for good, with all of its groups.\n" +
			"--sentinels lists the new quorum: survivors, and new sentinels on empty directories. All must be up.\n" +
			"Each group gets the newest topology that any of them, or any of its nodes, has.\n" +
			"It also repairs the groups of a quorum whose directories were put back to an earlier state.",
		Example: "  holdfast recover --sentinels 10.0.0.1:26379,10.0.0.8:26379,10.0.0.9:26379",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringSliceVar(&options.nodes, "nodes", nil, "a node of each group, if no node knows any of these sentinels")
	command.Flags().BoolVar(&options.acceptDataLoss, "accept-data-loss", false, "go on although a node that may know a newer topology does not answer, or the group has two histories")
	return changeCommand(std, command, func(ctx context.Context, c *change) error { return runRecover(ctx, c, options) })
}

// holdings gives a sentinel that is starting a moment to answer.
func (g *remoteGroup) holdings(ctx context.Context, addr string) (message.HoldingsReply, error) {
	ctx, cancel := context.WithTimeout(ctx, min(leaderPatience, g.Timeout))
	defer cancel()
	for {
		reply, err := control.Holdings.Do(ctx, g.Client, addr, control.Nothing{})
		if err == nil {
			return reply, nil
		}
		if message.Is(err, message.Refused) || !wakeup.Sleep(ctx, pollInterval) {
			return reply, fmt.Errorf("no sentinel answers at %s: %w", addr, err)
		}
	}
}

// remains are the topologies of each group that have been found, each version once.
type remains map[topology.GroupID][]*topology.Group

func (r remains) add(groups ...*topology.Group) {
	for _, group := range groups {
		if group != nil && !slices.ContainsFunc(r[group.ID], func(other *topology.Group) bool { return other.Stamp() == group.Stamp() }) {
			r[group.ID] = append(r[group.ID], group)
		}
	}
}

func runRecover(ctx context.Context, c *change, options recoverOptions) error {
	wakeup.Sleep(ctx, offerTime)
	leader, err := operate.Ask(ctx, &c.Group, leaderPatience, control.LeaderHoldings, control.Nothing{})
	found, orders, hasLeader := remains{}, map[string]message.StartOverRequest{}, err == nil
	histories := map[topology.GroupID][]message.Record{}
	for _, addr := range c.addrs {
		held, err := c.holdings(ctx, addr)
		if err != nil {
			return fmt.Errorf("%w\nList only the sentinels of the new quorum, and start them first", err)
		}
		found.add(append(held.Groups, held.Orphans...)...)
		for _, group := range held.Groups {
			if history := held.Histories[group.Name]; lastRecord(history) > lastRecord(histories[group.ID]) {
				histories[group.ID] = history
			}
		}
		// A new sentinel keeps its id: the others may found the quorum with it at any moment.
		orders[addr] = message.StartOverRequest{ID: held.ID, Sentinels: c.addrs, Reset: held.Formed}
	}
	for _, addr := range options.nodes {
		group, err := c.fetch(ctx, addr, "")
		if err != nil {
			return fmt.Errorf("--nodes: %w", err)
		}
		found.add(group)
	}
	if hasLeader {
		for _, group := range leader.Groups {
			if found.add(group); group.Dispute == nil {
				delete(found, group.ID)
			}
		}
		if len(found) == 0 {
			return c.done("The sentinels have a leader, and lack no group that a node has told them of. For another, give --nodes.")
		}
	} else if len(found) == 0 {
		return fmt.Errorf("the sentinels have no topology, and no node has offered one\nName a node of each group with --nodes")
	} else {
		c.plan("The sentinels %s are to set their Raft state aside, and form a new quorum.", strings.Join(c.addrs, ","))
	}
	var plans []message.RestoreRequest
	for _, id := range slices.Sorted(maps.Keys(found)) {
		reports := consultNodes(ctx, c.remoteGroup, found, id, options.nodes)
		plan := authority.PlanRecovery(found[id], reports)
		if err := describeRecovery(c, plan, options); err != nil {
			return err
		}
		plan.History = histories[id]
		plans = append(plans, plan)
	}
	if err := c.approve(ctx); err != nil {
		return err
	}
	for i := 0; i < len(c.addrs) && !hasLeader; i++ {
		if err := startOver(ctx, c, c.addrs[i], orders[c.addrs[i]]); err != nil {
			return err
		}
	}
	return restoreGroups(ctx, c, plans)
}

func lastRecord(history []message.Record) uint64 {
	if len(history) == 0 {
		return 0
	}
	return history[len(history)-1].Number
}

func (g *remoteGroup) fetch(ctx context.Context, addr string, id topology.GroupID) (*topology.Group, error) {
	ctx, cancel := context.WithTimeout(ctx, min(leaderPatience, g.Timeout))
	defer cancel()
	return control.FetchTopology.Do(ctx, g.Client, addr, message.TopologyRequest{Group: id})
}

// consultNodes asks each node of a group, until none knows of one that has not been asked.
// It returns the reports of those that answered.
func consultNodes(ctx context.Context, c *remoteGroup, found remains, id topology.GroupID, named []string) map[topology.NodeID]message.Report {
	var mu sync.Mutex // Guards found and reports.
	asked, reports := map[string]bool{}, map[topology.NodeID]message.Report{}
	for before := -1; before < len(asked); {
		before = len(asked)
		var running sync.WaitGroup
		for _, addr := range slices.Concat(named, addrsIn(found[id])) {
			if asked[addr] {
				continue
			}
			asked[addr] = true
			running.Go(func() {
				group, report := c.consult(ctx, addr, id)
				mu.Lock()
				defer mu.Unlock()
				if found.add(group); group != nil {
					reports[report.Member.Node] = report
				}
			})
		}
		running.Wait()
	}
	return reports
}

func addrsIn(groups []*topology.Group) (addrs []string) {
	for _, group := range groups {
		for _, node := range group.Nodes {
			addrs = append(addrs, node.ControlAddr())
		}
		if group.Dispute != nil {
			addrs = append(addrs, group.Dispute.Addr)
		}
	}
	return addrs
}

// consult returns no group for a node that does not answer, or is of another. The report
// says who the node is: one with a blank directory may have taken the address.
func (g *remoteGroup) consult(ctx context.Context, addr string, id topology.GroupID) (*topology.Group, message.Report) {
	asking, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	report, err := g.Probe(asking, addr)
	if err != nil {
		return nil, report
	}
	group, _ := g.fetch(ctx, addr, id)
	return group, report
}

func describeRecovery(c *change, plan message.RestoreRequest, options recoverOptions) error {
	c.plan("Group %s is to go on from version %d, with %s and %s. Each master is appointed again.",
		plan.Name, plan.Version, plural(len(plan.Shards), "shard"), plural(len(plan.Nodes), "node"))
	for _, doubt := range plan.Doubts {
		if !options.acceptDataLoss {
			return fmt.Errorf("shard %d of %s may lose acknowledged writes: %s\n"+
				"Start every node, and name with --nodes any that has moved. Or make sure that those which do not answer are stopped, and add --accept-data-loss",
				doubt.Shard, plan.Name, doubt.Reason)
		}
		c.plan("Shard %d may lose acknowledged writes: %s. Its nodes set aside what they would overwrite.", doubt.Shard, doubt.Reason)
	}
	return nil
}

// startOver judges by the result, since the sentinel may hang up before it has replied.
func startOver(ctx context.Context, c *change, addr string, order message.StartOverRequest) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	for {
		_, err := control.StartOver.Do(ctx, c.Client, addr, order)
		if held, err := c.holdings(ctx, addr); err == nil && slices.Equal(held.Listed, c.addrs) && (held.ID != order.ID || !order.Reset) {
			return nil
		}
		if !wakeup.Sleep(ctx, pollInterval) {
			return fmt.Errorf("%s did not start over: %w", addr, cmp.Or(err, ctx.Err()))
		}
	}
}

func restoreGroups(ctx context.Context, c *change, plans []message.RestoreRequest) error {
	for _, plan := range plans {
		if _, err := operate.Ask(ctx, &c.Group, c.Timeout, control.Restore, plan); err != nil {
			return err
		}
	}
	for _, group := range plans {
		restored := *c.remoteGroup
		restored.Name = group.Name
		_, err := restored.Await(ctx, func(status message.StatusReply) error {
			if len(group.Shards) == 0 {
				return nil
			}
			return operate.Serving(status)
		})
		if err != nil {
			return fmt.Errorf("the quorum is back, but group %q is not well\n%w", group.Name, err)
		}
	}
	return c.done("The quorum is back, with %s.", plural(len(plans), "group"))
}

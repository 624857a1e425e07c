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

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/internal/wakeup"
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
		Short: "Rebuild a lost quorum from the surviving sentinels and the nodes",
		Long: "Rebuild a quorum that has lost its majority for good, with all of its groups.\n" +
			"--sentinels lists the new quorum: survivors, and new sentinels on empty directories. All must be up.\n" +
			"Each group gets the newest topology that any of them, or any of its nodes, has.",
		Example: "  holdfast recover --sentinels 10.0.0.1:26379,10.0.0.8:26379,10.0.0.9:26379",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringSliceVar(&options.nodes, "nodes", nil, "a node of each group, if no node knows any of these sentinels")
	command.Flags().BoolVar(&options.acceptDataLoss, "accept-data-loss", false, "go on although an in-sync node, which may know a newer topology, does not answer")
	return changeCommand(std, command, func(ctx context.Context, c *change) error { return runRecover(ctx, c, options) })
}

// holdings gives a sentinel that is starting a moment to answer.
func (g *remoteGroup) holdings(ctx context.Context, addr string) (control.HoldingsReply, error) {
	ctx, cancel := context.WithTimeout(ctx, min(leaderPatience, g.timeout))
	defer cancel()
	for {
		reply, err := control.Holdings.Do(ctx, g.client, addr, control.Nothing{})
		if err == nil {
			return reply, nil
		}
		if control.Is(err, control.Refused) || !wakeup.Sleep(ctx, pollInterval) {
			return reply, fmt.Errorf("no sentinel answers at %s: %w", addr, err)
		}
	}
}

// remains are the newest topologies found so far.
type remains map[topology.GroupID]*topology.Group

func (r remains) add(groups ...*topology.Group) {
	for _, group := range groups {
		if group != nil && (r[group.ID] == nil || r[group.ID].Version < group.Version) {
			r[group.ID] = group
		}
	}
}

func runRecover(ctx context.Context, c *change, options recoverOptions) error {
	wakeup.Sleep(ctx, offerTime)
	leader, err := ask(ctx, c.remoteGroup, leaderPatience, control.LeaderHoldings, control.Nothing{})
	found, orders, hasLeader := remains{}, map[string]control.StartOverRequest{}, err == nil
	for _, addr := range c.addrs {
		held, err := c.holdings(ctx, addr)
		if err != nil {
			return fmt.Errorf("%w\nList only the sentinels of the new quorum, and start them first", err)
		}
		found.add(append(held.Groups, held.Orphans...)...)
		// A new sentinel keeps its id: the others may found the quorum with it at any moment.
		orders[addr] = control.StartOverRequest{ID: held.ID, Sentinels: c.addrs, Reset: held.Formed}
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
			delete(found, group.ID)
		}
		if len(found) == 0 {
			return c.done("The sentinels have a leader, and lack no group that a node has told them of. For another, give --nodes.")
		}
	} else if len(found) == 0 {
		return fmt.Errorf("the sentinels have no topology, and no node has offered one\nName a node of each group with --nodes")
	} else {
		c.plan("The sentinels %s are to set their Raft state aside, and form a new quorum.", strings.Join(c.addrs, ","))
	}
	for _, id := range slices.Sorted(maps.Keys(found)) {
		if err := consultNodes(ctx, c, found, id, options); err != nil {
			return err
		}
	}
	if err := c.approve(ctx); err != nil {
		return err
	}
	for i := 0; i < len(c.addrs) && !hasLeader; i++ {
		if err := startOver(ctx, c, c.addrs[i], orders[c.addrs[i]]); err != nil {
			return err
		}
	}
	return restoreGroups(ctx, c, found)
}

func (g *remoteGroup) fetch(ctx context.Context, addr string, id topology.GroupID) (*topology.Group, error) {
	ctx, cancel := context.WithTimeout(ctx, min(leaderPatience, g.timeout))
	defer cancel()
	return control.FetchTopology.Do(ctx, g.client, addr, control.TopologyRequest{Group: id})
}

// consultNodes asks each node of a group, until none knows of one that has not been asked.
func consultNodes(ctx context.Context, c *change, found remains, id topology.GroupID, options recoverOptions) error {
	var mu sync.Mutex // Guards found and answered.
	asked, answered := map[string]bool{}, map[string]bool{}
	for before := -1; before < len(asked); {
		before = len(asked)
		var running sync.WaitGroup
		for _, node := range found[id].Nodes {
			if addr := node.Addr(); !asked[addr] {
				asked[addr] = true
				running.Go(func() {
					group, _ := c.fetch(ctx, addr, id) // One that does not answer is named below.
					mu.Lock()
					defer mu.Unlock()
					found.add(group)
					answered[addr] = group != nil
				})
			}
		}
		running.Wait()
	}
	group := found[id]
	c.plan("Group %s is to go on from version %d, with %s and %s. Each master is appointed again.",
		group.Name, group.Version, plural(len(group.Shards), "shard"), plural(len(group.Nodes), "node"))
	for _, shard := range group.Shards {
		for _, member := range shard.InSync.Members {
			if addr := group.Node(member.Node).Addr(); !answered[addr] && !options.acceptDataLoss {
				return fmt.Errorf("%s is in sync in shard %d of %s, and does not answer; it may have acted on a newer topology\n"+
					"Start it, or make sure that it is stopped and add --accept-data-loss", addr, shard.ID, group.Name)
			}
		}
	}
	return nil
}

// startOver judges by the result, since the sentinel may hang up before it has replied.
func startOver(ctx context.Context, c *change, addr string, order control.StartOverRequest) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for {
		_, err := control.StartOver.Do(ctx, c.client, addr, order)
		if held, err := c.holdings(ctx, addr); err == nil && slices.Equal(held.Listed, c.addrs) && (held.ID != order.ID || !order.Reset) {
			return nil
		}
		if !wakeup.Sleep(ctx, pollInterval) {
			return fmt.Errorf("%s did not start over: %w", addr, cmp.Or(err, ctx.Err()))
		}
	}
}

func restoreGroups(ctx context.Context, c *change, found remains) error {
	for _, group := range found {
		if _, err := ask(ctx, c.remoteGroup, c.timeout, control.Restore, group); err != nil {
			return err
		}
	}
	for _, group := range found {
		restored := *c.remoteGroup
		restored.name = group.Name
		_, err := restored.await(ctx, func(status control.StatusReply) error {
			if len(group.Shards) == 0 {
				return nil
			}
			return serving(status)
		})
		if err != nil {
			return fmt.Errorf("the quorum is back, but group %q is not well\n%w", group.Name, err)
		}
	}
	return c.done("The quorum is back, with %s.", plural(len(found), "group"))
}

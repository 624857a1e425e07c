package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// readySpares returns the spares that answer and have loaded their data.
func readySpares(status message.StatusReply) []topology.Node {
	if status.Group == nil {
		return nil
	}
	return slices.DeleteFunc(status.Group.Spares(), func(node topology.Node) bool {
		report, answers := status.Reports[node.ID]
		return !answers || report.Loading || node.Retired
	})
}

// planShards returns, for each shard, its master and then its replicas.
func planShards(status message.StatusReply, options createOptions) ([][]topology.Node, error) {
	group, spares, size := status.Group, interleaveZones(readySpares(status)), options.replicas+1
	count := cmp.Or(options.shards, max(len(spares)/size, 1))
	if !group.Cluster {
		if options.shards > 1 {
			return nil, fmt.Errorf("group %q is no cluster, so it has one shard\nFor more, start its nodes with --cluster-enabled yes", group.Name)
		}
		count = 1
	}
	if len(spares)/size < count {
		return nil, fmt.Errorf("group %q has %s that can be used, too few for %s with %s each\nStart more nodes, or lower --replicas",
			group.Name, plural(len(spares), "spare"), plural(count, "shard"), plural(options.replicas, "replica"))
	}
	// A node that has data must be a master, and one that is never promoted should not be.
	rank := func(node topology.Node) int {
		if report := status.Reports[node.ID]; report.Keys > 0 {
			return -1
		} else if report.Priority == 0 {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(spares, func(a, b topology.Node) int { return cmp.Compare(rank(a), rank(b)) })
	for i, node := range spares {
		if rank(node) < 0 && (i > 0 || count > 1) {
			return nil, fmt.Errorf("%s holds keys that it would lose or could not serve\nOnly the master of a single shard may start with data; start the others with new, empty directories, and keep their present ones", node.Addr())
		}
	}
	plan := assign(spares, count, options.replicas)
	return plan, checkPlannedReplicas(status, plan)
}

func checkPlannedReplicas(status message.StatusReply, plan [][]topology.Node) error {
	for _, nodes := range plan {
		for _, replica := range nodes[1:] {
			if err := errTooSmall(&replica, &nodes[0], status.Reports[replica.ID], status.Reports[nodes[0].ID]); err != nil {
				return err
			}
			if err := errFewerDatabases(&replica, &nodes[0], status.Reports[replica.ID], status.Reports[nodes[0].ID]); err != nil && status.Group.Cluster {
				return err
			}
		}
	}
	return nil
}

// assign makes masters of the first nodes, and gives each replicas in zones that its shard lacks.
func assign(nodes []topology.Node, shards, replicas int) [][]topology.Node {
	plan := make([][]topology.Node, shards)
	for i := range plan {
		plan[i] = []topology.Node{nodes[i]}
	}
	rest := nodes[shards:]
	for range replicas {
		for i := range plan {
			pick := max(0, slices.IndexFunc(rest, func(node topology.Node) bool { return !hasZone(plan[i], node.FailureZone()) }))
			plan[i] = append(plan[i], rest[pick])
			rest = slices.Delete(rest, pick, pick+1)
			separate(plan[:i], plan[i])
		}
	}
	return plan
}

// separate trades a shard's newest replica with an earlier shard's, if that gets
// it out of a zone that the shard has already.
func separate(earlier [][]topology.Node, shard []topology.Node) {
	last := len(shard) - 1
	for _, other := range earlier {
		if hasZone(shard[:last], shard[last].FailureZone()) && !hasZone(shard[:last], other[last].FailureZone()) && !hasZone(other[:last], shard[last].FailureZone()) {
			shard[last], other[last] = other[last], shard[last]
		}
	}
}

func hasZone(nodes []topology.Node, zone string) bool {
	return slices.ContainsFunc(nodes, func(node topology.Node) bool { return node.FailureZone() == zone })
}

// interleaveZones orders nodes as the first of each zone, then the next, and so on.
func interleaveZones(nodes []topology.Node) []topology.Node {
	slices.SortFunc(nodes, func(a, b topology.Node) int {
		return cmp.Or(cmp.Compare(a.FailureZone(), b.FailureZone()), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port))
	})
	round, seen := map[topology.NodeID]int{}, map[string]int{}
	for _, node := range nodes {
		round[node.ID] = seen[node.FailureZone()]
		seen[node.FailureZone()]++
	}
	slices.SortStableFunc(nodes, func(a, b topology.Node) int { return cmp.Compare(round[a.ID], round[b.ID]) })
	return nodes
}

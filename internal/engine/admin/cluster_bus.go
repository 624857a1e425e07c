package admin

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
)

// clusterBusFamily has the commands about Redis's cluster bus and its file, which tools send to any cluster.
func (r Roles) clusterBusFamily() Family {
	return Family{Group: "cluster", Commands: []Spec{{Name: "cluster", Subcommands: []Spec{
		{Name: "links", Arity: 2, Flags: anyTime, Tips: dispatch.Nondeterministic, RunAdmin: inCluster(clusterLinks),
			Summary: "Lists the links of the cluster bus.", Differs: "There is no such bus, so the list is empty."},
		{Name: "count-failure-reports", Arity: 3, Flags: admin | anyTime, Tips: dispatch.Nondeterministic,
			RunAdmin: inCluster(r.countFailureReports), Syntax: "node-id",
			Summary: "Counts the masters that have reported a node as failing.", Differs: "It is 0, because the sentinels detect failures."},
		{Name: "saveconfig", Arity: 2, Flags: admin | dispatch.Stale | dispatch.NoAsyncLoading, RunAdmin: inCluster(r.clusterSaveConfig),
			Summary: "Stores the topology that the node knows.", Differs: "A node does that by itself after each change."},
	}}}}
}

func clusterLinks(c *Call) error {
	c.Reply.Array(0)
	return nil
}

func (r Roles) countFailureReports(c *Call) error {
	if r.Managed.View().Group.Node(topology.NodeID(c.Args[2])) == nil {
		return resp.Errorf("ERR Unknown node %.128s", c.Args[2])
	}
	c.Reply.Int(0)
	return nil
}

func (r Roles) clusterSaveConfig(c *Call) error {
	if !r.Managed.StoreTopology() {
		return resp.Error("ERR error saving the cluster node config: the node's log has the cause")
	}
	c.Reply.OK()
	return nil
}

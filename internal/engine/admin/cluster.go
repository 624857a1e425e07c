package admin

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/discovery"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

const errNoCluster = resp.Error("ERR This instance has cluster support disabled")

func (r Roles) clusterFamily() Family {
	describes := func(name, summary string, run func(*Call) error) Spec {
		return Spec{Name: name, Arity: 2, Flags: anyTime, Tips: dispatch.Nondeterministic, RunAdmin: inCluster(run), Summary: summary}
	}
	listsReplicas := func(name, summary string) Spec {
		return Spec{Name: name, Arity: 3, Flags: admin | dispatch.Stale, Tips: dispatch.Nondeterministic, RunAdmin: inCluster(r.clusterReplicas),
			Syntax: "node-id", Summary: summary}
	}
	return Family{Group: "cluster", Commands: []Spec{
		{Name: "cluster", Arity: -2, Summary: "Holds the commands that describe and change a cluster.",
			Differs: "A change is made by the sentinels, so it needs their quorum.",
			Subcommands: []Spec{
				describes("info", "Returns the state of the cluster.", r.clusterInfo),
				describes("nodes", "Returns a line for each node.", r.clusterNodes),
				describes("slots", "Returns each range of slots with its master and in-sync replicas.", r.clusterSlots),
				describes("shards", "Returns each shard with its slots and nodes.", r.clusterShards),
				{Name: "myid", Arity: 2, Flags: anyTime, RunAdmin: inCluster(r.clusterMyID), Summary: "Returns the node's id."},
				describes("myshardid", "Returns the id of the node's shard.", r.clusterMyShardID),
				listsReplicas("replicas", "Returns a line for each replica of a master."),
				listsReplicas("slaves", "Is the older name of REPLICAS."),
				{Name: "keyslot", Arity: 3, Flags: dispatch.Stale, RunAdmin: clusterKeySlot, Syntax: "key",
					Summary: "Returns a key's hash slot."},
				{Name: "countkeysinslot", Arity: 3, Flags: dispatch.Stale | dispatch.Roving, RunAdmin: inCluster(countKeysInSlot), Syntax: "slot",
					Differs: "It is 0 on the target of a slot that is still migrating, so that tools finish the move.",
					Summary: "Returns the number of keys that this node has in a slot of the selected database."},
				{Name: "getkeysinslot", Arity: 4, Flags: dispatch.Stale | dispatch.Roving, Tips: dispatch.Nondeterministic, RunAdmin: inCluster(getKeysInSlot),
					Syntax: "slot count", Summary: "Returns keys that this node has in a slot of the selected database."},
			}},
		{Name: "readonly", Arity: 1, Flags: anyTime | fast, Categories: acl.Connection, RunAdmin: readsReplica(true),
			Summary: "Lets the connection read from a replica in a cluster."},
		{Name: "readwrite", Arity: 1, Flags: anyTime | fast, Categories: acl.Connection, RunAdmin: readsReplica(false),
			Summary: "Undoes READONLY."},
		{Name: "asking", Arity: 1, Flags: fast, Categories: acl.Connection, RunAdmin: inCluster(asking),
			Summary: "Precedes a command that follows an ASK redirection."},
	}}
}

func inCluster(run func(*Call) error) func(*Call) error {
	return func(c *Call) error {
		if !c.ShowsCluster() {
			return errNoCluster
		}
		return run(c)
	}
}

func (r Roles) clusterInfo(c *Call) error {
	c.Reply.Verbatim("txt", r.view(c).Info(r.Managed.Membership().Relay))
	return nil
}

func (r Roles) clusterNodes(c *Call) error {
	c.Reply.Verbatim("txt", r.view(c).Nodes())
	return nil
}

func (r Roles) clusterSlots(c *Call) error {
	r.view(c).Slots(c.Reply)
	return nil
}

func (r Roles) clusterShards(c *Call) error {
	view, status := r.view(c), r.Replicator.Status()
	view.Offsets = map[topology.NodeID]int64{view.Self: int64(status.End)}
	for _, replica := range status.Replicas {
		view.Offsets[replica.Node] = int64(replica.Acked)
	}
	view.Shards(c.Reply)
	return nil
}

func (r Roles) clusterMyID(c *Call) error {
	c.Reply.BulkString(string(r.Managed.Membership().Self.Node))
	return nil
}

func (r Roles) clusterMyShardID(c *Call) error {
	c.Reply.BulkString(r.view(c).ShardID())
	return nil
}

func (r Roles) clusterReplicas(c *Call) error {
	lines, err := r.view(c).Replicas(topology.NodeID(c.Args[2]))
	c.Reply.BulkStrings(lines...)
	return err
}

func clusterKeySlot(c *Call) error {
	c.Reply.Int(int(slots.Of(c.Args[2])))
	return nil
}

func countKeysInSlot(c *Call) error {
	slot, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	if slot < 0 || slot >= slots.Count {
		return resp.Error("ERR Invalid slot")
	}
	if err := c.ReachSlot(slots.Slot(slot)); err != nil {
		return err
	}
	// With keys on two nodes, redis-cli --cluster fix would close the slot before it has moved them.
	if c.Awaits(slots.Slot(slot)) {
		c.Reply.Int(0)
		return nil
	}
	c.Reply.Int(c.Engine.Data.KeysInSlot(c.DB(), slots.Slot(slot)))
	return nil
}

func getKeysInSlot(c *Call) error {
	slot, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	limit, err := parse.Int(c.Args[3])
	if err != nil {
		return err
	}
	if slot < 0 || slot >= slots.Count || limit < 0 {
		return resp.Error("ERR Invalid slot or number of keys")
	}
	if err := c.ReachSlot(slots.Slot(slot)); err != nil {
		return err
	}
	start, found := c.Reply.Mark(), 0
	for cursor := uint64(0); int64(found) < limit; c.Yield() {
		cursor = c.Engine.Data.ScanSlot(c.DB(), slots.Slot(slot), cursor, int(min(limit, 1000)), func(v *keyspace.Value) {
			if int64(found) < limit {
				c.Reply.Bulk(v.Key())
				found++
			}
		})
		if cursor == 0 {
			break
		}
	}
	c.Reply.StartAt(start, (*resp.Writer).Array, found)
	return nil
}

func readsReplica(on bool) func(*Call) error {
	return func(c *Call) error {
		c.Client.Update(func(p *dispatch.Profile) { p.ReadsReplica = on })
		c.Reply.OK()
		return nil
	}
}

func asking(c *Call) error {
	c.Client.Ask()
	c.Reply.OK()
	return nil
}

// view is the cluster with the ports of the client's kind.
func (r Roles) view(c *Call) discovery.View {
	view := r.Managed.View()
	view.Viewpoint = c.Client.Viewpoint()
	return view
}

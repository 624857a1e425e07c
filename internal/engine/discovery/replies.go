package discovery

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// Slots writes the reply to CLUSTER SLOTS. Clients read from the replicas that it
// lists, so it lists only those that are in sync.
func (v View) Slots(w *resp.Writer) {
	ranges := v.ranges()
	w.Array(len(ranges))
	for _, r := range ranges {
		nodes := []*topology.Node{v.Group.Node(r.shard.Master.Node)}
		for _, id := range r.shard.Replicas {
			if node := v.Group.Node(id); health(r.shard, node) == "online" {
				nodes = append(nodes, node)
			}
		}
		w.Array(2 + len(nodes))
		w.Int(int(r.First))
		w.Int(int(r.Last))
		for _, node := range nodes {
			v.locate(w, node)
		}
	}
}

// locate writes a node as CLUSTER SLOTS has it. The map at the end has the names that are not its endpoint.
func (v View) locate(w *resp.Writer, node *topology.Node) {
	w.Array(4)
	if v.Prefer == topology.NoEndpoint {
		w.Null()
	} else {
		w.BulkString(v.Endpoint(node))
	}
	w.Int(v.Port(node))
	w.BulkString(string(node.ID))
	var more pairs
	if v.Prefer == topology.ByHostname || v.Prefer == topology.NoEndpoint {
		more.add("ip", v.IP(node))
	}
	if v.Prefer != topology.ByHostname {
		more.addIfSet("hostname", node.Contact.Hostname)
	}
	more.addIfSet("availability-zone", node.Contact.AvailabilityZone)
	w.MapOf(more...)
}

// pairs alternate between names and values.
type pairs []any

func (p *pairs) add(name string, value any) { *p = append(*p, name, value) }

func (p *pairs) addIfSet(name, value string) {
	if value != "" {
		p.add(name, value)
	}
}

// Shards writes the reply to CLUSTER SHARDS.
func (v View) Shards(w *resp.Writer) {
	shards := v.routed()
	w.Array(len(shards))
	for _, shard := range shards {
		w.Map(2)
		w.BulkString("slots")
		w.Array(2 * len(shard.Slots))
		for _, r := range shard.Slots {
			w.Int(int(r.First))
			w.Int(int(r.Last))
		}
		w.BulkString("nodes")
		w.Array(1 + len(shard.Replicas))
		for _, id := range shard.Nodes() {
			v.describe(w, &shard, v.Group.Node(id))
		}
	}
}

func (v View) describe(w *resp.Writer, shard *topology.Shard, node *topology.Node) {
	role := "replica"
	if node.ID == shard.Master.Node {
		role = "master"
	}
	p := pairs{"id", string(node.ID)}
	if node.Port != node.TLSPort {
		p.add("port", topology.Viewpoint{}.Port(node))
	}
	if node.TLSPort != 0 {
		p.add("tls-port", topology.Viewpoint{TLS: true}.Port(node))
	}
	p.add("ip", v.IP(node))
	p.add("endpoint", v.Endpoint(node))
	p.addIfSet("hostname", node.Contact.Hostname)
	p.add("role", role)
	p.add("replication-offset", v.Offsets[node.ID])
	p.add("health", health(shard, node))
	p.addIfSet("availability-zone", node.Contact.AvailabilityZone)
	w.MapOf(p...)
}

func health(shard *topology.Shard, node *topology.Node) string {
	switch {
	case gone(node):
		return "fail"
	case !shard.InSync.Has(node.Member()):
		return "loading"
	}
	return "online"
}

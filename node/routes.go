package node

import (
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/discovery"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	errClusterDown = resp.Error("CLUSTERDOWN The cluster is down")
	errNotServed   = resp.Error("CLUSTERDOWN Hash slot not served")
)

// routes says where the slots of one version of a cluster are.
type routes struct {
	own slots.Set
	// covered says that every slot has a shard that can serve it.
	covered bool
	// owner holds for each slot an index into masters. 0 is a slot without a shard.
	owner [slots.Count]uint16
	// masters holds addresses, or "" where there is none to send a client to.
	masters []string
	// foreign holds the slots of other shards, except those imported key by key.
	foreign   slots.Set
	migrating map[slots.Slot]error
	importing map[slots.Slot]bool
}

func newRoutes(group *topology.Group, self topology.NodeID) *routes {
	r := &routes{covered: discovery.Covered(group), masters: []string{""}}
	own := group.ShardOf(self)
	// A node that was removed still has clients, which must find the others.
	if own == nil && !group.Node(self).HadPlace() {
		return r
	}
	for i := range group.Shards {
		shard := &group.Shards[i]
		owned := slots.SetOf(shard.Slots...)
		for slot := range owned.All() {
			r.owner[slot] = uint16(len(r.masters))
		}
		if shard == own {
			r.own = owned
		} else {
			r.foreign = r.foreign.Union(owned)
		}
		var addr string
		if shard.Master.Node != self {
			addr = redirectAddr(group, shard)
		}
		r.masters = append(r.masters, addr)
	}
	if own != nil {
		r.openSlots(group, own)
	}
	return r
}

// redirectAddr returns where a shard's clients are sent, or "".
func redirectAddr(group *topology.Group, shard *topology.Shard) string {
	master := group.Node(shard.Master.Node)
	if master.Displaced || !discovery.Served(group, shard) {
		return ""
	}
	// Clients split this at its last colon, and expect no brackets around IPv6.
	return master.Host + ":" + strconv.Itoa(master.Port)
}

// redirect answers a command for a slot that this node does not serve.
func (r *routes) redirect(slot slots.Slot) error {
	switch owner := r.owner[slot]; {
	case owner == 0:
		return errNotServed
	case r.masters[owner] == "":
		return errClusterDown
	default:
		return resp.Errorf("MOVED %d %s", slot, r.masters[owner])
	}
}

// refuse answers every command while the cluster lacks the coverage that it requires.
func (r *routes) refuse(slot slots.Slot) error {
	if r.owner[slot] == 0 {
		return errNotServed
	}
	return errClusterDown
}

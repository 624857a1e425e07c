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
}

func newRoutes(group *topology.Group, self topology.NodeID) *routes {
	r := &routes{covered: discovery.Covered(group), masters: []string{""}}
	own := group.ShardOf(self)
	if own == nil {
		return r
	}
	r.own = slots.SetOf(own.Slots...)
	for i := range group.Shards {
		shard := &group.Shards[i]
		for slot := range slots.SetOf(shard.Slots...).All() {
			r.owner[slot] = uint16(len(r.masters))
		}
		var addr string
		if master := group.Node(shard.Master.Node); !master.Displaced && master.ID != self && discovery.Served(group, shard) {
			// Clients split this at its last colon, and expect no brackets around IPv6.
			addr = master.Host + ":" + strconv.Itoa(master.Port)
		}
		r.masters = append(r.masters, addr)
	}
	return r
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

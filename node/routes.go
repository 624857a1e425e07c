package node

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/discovery"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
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
	// masters holds nil where there is none to send a client to.
	masters []*topology.Node
	// foreign holds the slots of other shards, except those imported key by key.
	foreign   slots.Set
	migrating map[slots.Slot]error
	importing map[slots.Slot]bool
	awaited   []slots.Slot
}

func newRoutes(group *topology.Group, self topology.NodeID) *routes {
	r := &routes{covered: discovery.Covered(group), masters: []*topology.Node{nil}}
	own := group.ShardOf(self)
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
		var master *topology.Node
		if shard.Master.Node != self {
			master = redirectTarget(group, shard)
		}
		r.masters = append(r.masters, master)
	}
	if own != nil {
		r.openSlots(group, own)
	}
	return r
}

// redirectTarget returns where a shard's clients are sent, or nil.
func redirectTarget(group *topology.Group, shard *topology.Shard) *topology.Node {
	if shard == nil || group.Node(shard.Master.Node).Displaced || !discovery.Served(group, shard) {
		return nil
	}
	return group.Node(shard.Master.Node)
}

// sendTo returns a MOVED or an ASK. master may be nil.
func sendTo(code string, slot slots.Slot, master *topology.Node) error {
	if master == nil {
		return errClusterDown
	}
	return dispatch.Referral{Prefix: fmt.Sprint(code, " ", slot), To: master}
}

// redirect answers a command for a slot that this node does not serve.
func (r *routes) redirect(slot slots.Slot) error {
	if r.owner[slot] == 0 {
		return errNotServed
	}
	return sendTo("MOVED", slot, r.masters[r.owner[slot]])
}

// refuse answers every command while the cluster lacks the coverage that it requires.
func (r *routes) refuse(slot slots.Slot) error {
	if r.owner[slot] == 0 {
		return errNotServed
	}
	return errClusterDown
}

// letsGoOf reports whether another shard may now write keys that only this one could before.
func (r *routes) letsGoOf(old *routes) bool {
	for slot := range r.migrating {
		if old.migrating[slot] == nil {
			return true
		}
	}
	lost := old.own.Subtract(r.own)
	for slot := range old.migrating {
		lost.Remove(slot)
	}
	return lost.Len() > 0
}

package node

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

// toMaster returns the REDIRECT of a single shard's replica or spare, and nil for any other node.
func (p *place) toMaster() error {
	if p.Duty != role.Following && p.Duty != role.Spare || p.Group.Cluster || len(p.Group.Shards) == 0 {
		return nil
	}
	return redirectTo(p.Group.Node(p.Group.Shards[0].Master.Node))
}

func redirectTo(master *topology.Node) error {
	at := func(port int) error { return resp.Errorf("REDIRECT %s:%d", master.Host, port) }
	return dispatch.ByPort{Plain: at(master.Port), TLS: at(master.PortFor(true))}
}

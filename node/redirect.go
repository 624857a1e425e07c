package node

import (
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

// toMaster returns the REDIRECT of a single shard's replica or spare, and nil for any other node.
func (p *place) toMaster() error {
	if p.Duty != role.Following && p.Duty != role.Spare || p.Group.Cluster || len(p.Group.Shards) == 0 {
		return nil
	}
	return dispatch.Referral{Prefix: "REDIRECT", To: p.Group.Node(p.Group.Shards[0].Master.Node)}
}

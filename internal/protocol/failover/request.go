package failover

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// Request turns a request for a failover into the command that begins it. It
// returns nil if none is needed, and an error if none may be begun.
func (m *Monitor) Request(req message.FailoverRequest) (*authority.Begin, error) {
	shard := m.group.Shard(req.Shard)
	switch {
	case shard == nil:
		return nil, message.Errorf(message.Refused, "group %q has no shard %d", m.group.Name, req.Shard)
	case m.group.Dispute != nil:
		return nil, message.Errorf(message.Refused, "%s", m.group.Dispute.Explain())
	case m.witness() != nil:
		return nil, message.Errorf(message.Unavailable, "%s", m.witness().Explain())
	case shard.Epoch != req.Epoch, shard.Failover != nil && !req.AcceptDataLoss:
		return nil, nil
	case req.Target != "" && !shard.Has(req.Target):
		return nil, message.Errorf(message.Refused, "node %s is not in shard %d", req.Target, shard.ID)
	case m.isEarly(shard, req):
		return nil, message.Errorf(message.Refused, "group %q is becoming a cluster, and that node can take over only once the other replicas have reloaded", m.group.Name)
	}
	failover, err := m.electorate(shard, m.probeReport).consider(req, m.shards[shard.ID].failing)
	if err != nil {
		code := message.Refused
		if slices.ContainsFunc(shard.InSync.Members, m.reportIsOld) {
			code = message.Unavailable
		}
		return nil, message.Errorf(code, "shard %d: %v", shard.ID, err)
	}
	begin := &authority.Begin{Shard: shard.ID, InSync: shard.InSync.Version, Failover: failover}
	if shard.Failover != nil {
		begin.Replaces = shard.Failover.Epoch
	}
	return begin, nil
}

// reportIsOld holds for a node whose next report may well overturn a refusal.
func (m *Monitor) reportIsOld(member topology.Member) bool {
	watch := m.nodes[member.Node]
	return !watch.silent && (watch.report == nil || watch.report.Version < m.group.Version)
}

// consider prefers a safe failover even where the operator would accept a loss.
func (e electorate) consider(req message.FailoverRequest, masterFailing bool) (topology.Failover, error) {
	safe := func(r *message.Report) bool { return req.Target == "" || r.Member.Node == req.Target }
	if slices.ContainsFunc(e.candidates(automatic), safe) {
		return topology.Failover{Kind: topology.Planned, Target: req.Target}, nil
	}
	master := e.live(e.shard.Master)
	if master != nil && req.Target == master.Member.Node {
		return topology.Failover{}, fmt.Errorf("%s is master already", e.addr(req.Target))
	}
	if !req.AcceptDataLoss || req.Target == "" && !masterFailing {
		return topology.Failover{}, e.refusal(req.Target, masterFailing)
	}
	forced := topology.Failover{Kind: topology.Forced, Target: req.Target, OldMasterStopped: req.OldMasterStopped}
	if forced.Target == "" {
		best := e.longest()
		if best == nil {
			return forced, e.noCandidate()
		}
		forced.Target = best.Member.Node
	}
	_, err := e.force(forced)
	return forced, err
}

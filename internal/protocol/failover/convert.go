package failover

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// convert has the master of a single shard hand over once its replicas have reloaded, and then ends the conversion.
func (m *Monitor) convert(shard *topology.Shard) {
	switch group := m.group; {
	case !group.Conversion.Running() || !m.serves(shard):
	case group.Cluster:
		if !m.probeReport(shard.Master.Node).OwnLibraries {
			m.propose(subject{shard: shard.ID}, authority.Command{Convert: &topology.Conversion{Done: true}})
		}
	case group.NextToConvert(shard) != "" || group.Straggler(shard, "") != "":
	// Hand-overs that are called off must not follow each other without a break.
	case m.reached(m.shards[shard.ID].learnedAt.Add(group.DownAfter)) && len(m.electorate(shard, m.probeReport).candidates(automatic)) > 0:
		m.propose(subject{shard: shard.ID}, authority.Command{Begin: &authority.Begin{
			Shard: shard.ID, InSync: shard.InSync.Version, Failover: topology.Failover{Kind: topology.Planned},
		}})
	}
}

// unconvertedFirst keeps a failover from ending a conversion early, if it can. All who had yet to
// reload would do so at once, and the new master could lack the replicas that writes need.
func (e electorate) unconvertedFirst(candidates []*message.Report) []*message.Report {
	converted := func(r *message.Report) bool { return !e.group.Unconverted(r.Member.Node) }
	if e.group.Cluster || !slices.ContainsFunc(candidates, func(r *message.Report) bool { return !converted(r) }) {
		return candidates
	}
	return slices.DeleteFunc(candidates, converted)
}

// isEarly reports whether to promote a replica would end a conversion before the others have reloaded.
func (m *Monitor) isEarly(shard *topology.Shard, req message.FailoverRequest) bool {
	return req.Target != "" && !req.AcceptDataLoss && !m.group.Cluster && m.group.NextToConvert(shard) != "" && !m.group.Unconverted(req.Target)
}

package failover

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A subject is a shard, a node, a job or, with none, the group. Each has one proposal at a time.
type subject struct {
	shard topology.ShardID
	node  topology.NodeID
	job   topology.JobID
}

type proposal struct {
	// version is the group's when the proposal was made.
	version topology.Version
	// retryAt is Never until it has ended.
	retryAt clock.Instant
}

func (m *Monitor) propose(about subject, command authority.Command) {
	if last, ok := m.proposing[about]; ok && !m.reached(last.retryAt) {
		return
	}
	m.proposing[about] = proposal{version: m.group.Version, retryAt: clock.Never}
	command.Group = m.group.Name
	m.actions = append(m.actions, Propose{Command: command, subject: about})
}

func (m *Monitor) proposed(e Proposed) {
	about := e.Propose.subject
	if m.proposing[about].version < m.group.Version {
		delete(m.proposing, about)
	} else {
		m.proposing[about] = proposal{retryAt: m.now.Add(m.probeInterval())}
	}
}

// lead does what only the Raft leader may. It keeps nothing that the next leader
// would need: all of that is in the topology, or on the fenced nodes.
func (m *Monitor) lead() {
	if m.inDispute() {
		return
	}
	for i := range m.group.Shards {
		if shard := &m.group.Shards[i]; shard.Failover != nil {
			m.finish(shard)
		} else if m.shards[shard.ID].failed {
			m.begin(shard)
		} else {
			m.substitute(shard)
			m.relieve(shard)
			m.settle(shard)
			m.convert(shard)
		}
	}
	m.migrate()
	for _, node := range m.group.Nodes {
		// Only an answer clears the mark: a new leader has no opinions yet.
		watch := m.nodes[node.ID]
		if answers := watch.report != nil && !watch.silent; watch.down != node.Down && (watch.down || answers) {
			m.propose(subject{node: node.ID}, authority.Command{MarkDown: &authority.MarkDown{Member: node.Member(), Down: watch.down}})
		}
	}
	if m.group.DownAfter != m.policy.DownAfter {
		m.propose(subject{}, authority.Command{SetDownAfter: &authority.SetDownAfter{DownAfter: m.policy.DownAfter}})
	} else if len(m.sentinels) > 0 && !slices.Equal(m.group.Sentinels, m.sentinels) {
		m.propose(subject{}, authority.Command{SetSentinels: &authority.SetSentinels{Addrs: m.sentinels}})
	} else if level := m.supportedLevel(); level > m.group.Level {
		m.propose(subject{}, authority.Command{RaiseLevel: &authority.RaiseLevel{Level: level, Version: m.group.Version}})
	}
}

// begin starts a failover only if it looks able to end well. Fencing the replicas
// for nothing would stop a master that only the sentinels cannot reach.
func (m *Monitor) begin(shard *topology.Shard) {
	if choice, err := m.electorate(shard, m.probeReport).choose(automatic); err == nil && choice.Master != shard.Master {
		m.propose(subject{shard: shard.ID}, authority.Command{
			Begin: &authority.Begin{Shard: shard.ID, InSync: shard.InSync.Version, Failover: automatic},
		})
	}
}

// relieve moves the role of a master that cannot write to its disk to a replica that can.
func (m *Monitor) relieve(shard *topology.Shard) {
	master := m.probeReport(shard.Master.Node)
	if master == nil || master.DiskError == "" || !master.Serving || master.Epoch != shard.Epoch {
		return
	}
	candidates := m.electorate(shard, m.probeReport).candidates(automatic)
	if len(candidates) == 0 {
		return
	}
	if best := slices.MinFunc(candidates, byPreference); best.DiskError == "" {
		m.propose(subject{shard: shard.ID}, authority.Command{Begin: &authority.Begin{
			Shard: shard.ID, InSync: shard.InSync.Version, Failover: topology.Failover{Kind: topology.Planned, Target: best.Member.Node},
		}})
	}
}

var automatic = topology.Failover{Kind: topology.Automatic}

// finish fences the shard's nodes, and appoints a master from their answers.
func (m *Monitor) finish(shard *topology.Shard) {
	failover, watch := *shard.Failover, m.shards[shard.ID]
	m.fence(shard, shard.Master.Node)
	// In a handover the replicas must go on acknowledging until the master has stopped.
	if failover.Kind == topology.Planned && m.nodes[shard.Master.Node].fenceReport == nil && !watch.failed && watch.fencingEpoch != failover.Epoch {
		return
	}
	if watch.fencingEpoch != failover.Epoch {
		watch.fencingEpoch, watch.fencingSince = failover.Epoch, m.now
	}
	for _, id := range shard.Replicas {
		m.fence(shard, id)
	}
	choice, err := m.electorate(shard, m.fenceReport).choose(failover)
	if err != nil || m.awaitsBetter(shard, choice) {
		return
	}
	choice.Shard, choice.Epoch = shard.ID, failover.Epoch
	m.propose(subject{shard: shard.ID}, authority.Command{Appoint: &choice})
}

// awaitsBetter gives nodes that are up, and whose answer could change the
// choice, a moment to give it.
func (m *Monitor) awaitsBetter(shard *topology.Shard, choice authority.Appoint) bool {
	patience := m.group.DownAfter / 4
	if choice.Master == shard.Master {
		patience *= 2
	}
	if m.reached(m.shards[shard.ID].fencingSince.Add(patience)) {
		return false
	}
	for _, id := range shard.Replicas {
		watch := m.nodes[id]
		matters := shard.InSync.Has(watch.callee.Member) || !shard.InSync.Has(choice.Master)
		if matters && !watch.silent && watch.fenceReport == nil {
			return true
		}
	}
	return false
}

func (m *Monitor) fence(shard *topology.Shard, id topology.NodeID) {
	watch, epoch := m.nodes[id], shard.Failover.Epoch
	if watch.fenceEpoch != epoch {
		watch.fenceEpoch, watch.fenceAt, watch.fenceReport = epoch, m.now, nil
	}
	if m.group.Node(id).Displaced || !m.reached(watch.fenceAt) {
		return
	}
	watch.fenceAt = clock.Never
	fence := Fence{To: watch.callee, Epoch: epoch, Timeout: m.group.DownAfter}
	if shard.Failover.Kind == topology.Planned && id == shard.Master.Node {
		fence.CatchUp = m.group.DownAfter / 3
	}
	m.actions = append(m.actions, fence)
}

func (m *Monitor) fenced(e Fenced) {
	watch := m.nodes[e.Fence.To.Member.Node]
	if watch == nil || watch.callee != e.Fence.To || watch.fenceEpoch != e.Fence.Epoch {
		return
	}
	if r := e.Report; r != nil && r.Member == watch.callee.Member && r.Fence >= e.Fence.Epoch && !r.Loading {
		watch.fenceReport = r
	} else {
		watch.fenceAt = m.now.Add(m.probeInterval())
	}
}

// probeReport is a node's report if it is fit to foresee its answer to a fence.
func (m *Monitor) probeReport(id topology.NodeID) *message.Report {
	watch := m.nodes[id]
	if watch.silent || watch.report == nil || watch.report.Member != watch.callee.Member || watch.report.Loading {
		return nil
	}
	return watch.report
}

func (m *Monitor) serves(shard *topology.Shard) bool {
	report := m.probeReport(shard.Master.Node)
	return shard.Failover == nil && report != nil && report.Serves(shard)
}

// fenceReport passes over a replica whose address another node has taken, or it would count as live for ever.
func (m *Monitor) fenceReport(id topology.NodeID) *message.Report {
	if m.group.Node(id).Displaced && m.group.ShardOf(id).Master.Node != id {
		return nil
	}
	return m.nodes[id].fenceReport
}

func (m *Monitor) electorate(shard *topology.Shard, report func(topology.NodeID) *message.Report) electorate {
	manual := m.policy.ManualRestart
	if own, set := m.group.Shared.Settings[topology.RestartRecovery]; set {
		manual = own == "manual"
	}
	return electorate{group: m.group, shard: shard, report: report, manualRestart: manual}
}

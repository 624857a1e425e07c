package failover

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// usualProbeInterval is how much earlier than a crash a node was last heard from, at worst.
	usualProbeInterval = 100 * time.Millisecond
	// probeTimeEach lengthens that in a group of hundreds of nodes.
	probeTimeEach = 500 * time.Microsecond
	// probeRounds is how many ticks an interval has at most, each for the probes that are due.
	probeRounds = 10
)

// A nodeWatch is what is known of one run of a node at one address.
type nodeWatch struct {
	callee Callee
	// report is the latest valid answer to a probe, or nil.
	report *message.Report
	// repliedAt is when that came, or when watching began.
	repliedAt clock.Instant
	// probeAt is Never while a probe is under way.
	probeAt clock.Instant
	// urgent asks for another probe as soon as the present one ends.
	urgent bool
	// answered says that the last probe brought report.
	answered bool
	// asked and overdue are the group's versions at the last probe and the one before.
	asked, overdue topology.Version
	// silent is this sentinel's opinion, and down the quorum's.
	silent, down bool

	// fenceEpoch is the failover that fenceAt and fenceReport belong to.
	fenceEpoch topology.Epoch
	// fenceAt is Never while a fence is under way, and once it has succeeded.
	fenceAt     clock.Instant
	fenceReport *message.Report
}

// A shardWatch is what is known of one epoch of a shard.
type shardWatch struct {
	epoch     topology.Epoch
	learnedAt clock.Instant
	// servedAt is when the master last showed a lease, or when watching began.
	servedAt clock.Instant
	// failing is this sentinel's opinion of the master, and failed the quorum's.
	failing, failed bool
	// named is the master that clients are sent to. It lags an appointment until
	// the new master knows of it.
	named      topology.Node
	namedEpoch topology.Epoch

	// fencingSince is when this sentinel began to fence replicas for fencingEpoch.
	fencingEpoch topology.Epoch
	fencingSince clock.Instant
}

func (m *Monitor) learn(group *topology.Group) {
	group = group.Indexed()
	nodes := make(map[topology.NodeID]*nodeWatch, len(group.Nodes))
	for i := range group.Nodes {
		node := &group.Nodes[i]
		callee := Callee{Member: node.Member(), Addr: node.ControlAddr()}
		watch := m.nodes[node.ID]
		if watch == nil || watch.callee != callee {
			watch = &nodeWatch{callee: callee, repliedAt: m.now, probeAt: m.now}
		}
		// Whoever changed what the nodes share waits for their reports.
		watch.urgent = watch.urgent || m.group != nil && m.group.Shared.Version != group.Shared.Version
		nodes[node.ID] = watch
	}
	shards := make(map[topology.ShardID]*shardWatch, len(group.Shards))
	for i := range group.Shards {
		shard := &group.Shards[i]
		watch := m.shards[shard.ID]
		if watch == nil {
			watch = &shardWatch{named: *group.Node(shard.Master.Node), namedEpoch: shard.Epoch}
		}
		if watch.epoch != shard.Epoch {
			*watch = shardWatch{epoch: shard.Epoch, learnedAt: m.now, servedAt: m.now, named: watch.named, namedEpoch: watch.namedEpoch}
			// It has just answered a fence, though probes may still hang on a partition that has healed.
			nodes[shard.Master.Node].repliedAt = m.now
			// A probe carries the news, and the shard waits for it.
			for _, id := range shard.Nodes() {
				nodes[id].urgent = true
			}
		}
		shards[shard.ID] = watch
	}
	m.group, m.nodes, m.shards, m.spares, m.changed = group, nodes, shards, group.Spares(), true
}

// advance moves the time on. A sentinel that was itself paused holds the pause
// against nobody: it asked no questions meanwhile.
func (m *Monitor) advance(now clock.Instant) {
	if m.wake != clock.Never && now.Sub(m.wake) > m.group.DownAfter/4 {
		pause := now.Sub(m.now)
		for _, watch := range m.nodes {
			watch.repliedAt = watch.repliedAt.Add(pause)
		}
		for _, watch := range m.shards {
			watch.servedAt = watch.servedAt.Add(pause)
		}
	}
	m.now = now
}

func (m *Monitor) probeInterval() time.Duration {
	return min(max(usualProbeInterval, probeTimeEach*time.Duration(len(m.group.Nodes))), m.group.DownAfter/10)
}

func (m *Monitor) probe() {
	for i := range m.group.Nodes {
		node := &m.group.Nodes[i]
		watch := m.nodes[node.ID]
		if node.Displaced || watch.probeAt == clock.Never || !watch.urgent && !m.reached(watch.probeAt) {
			continue
		}
		probe := Probe{To: watch.callee, Timeout: m.group.DownAfter}
		if m.needsTopology(watch) {
			probe.Topology = m.group
		}
		watch.asked, watch.overdue = m.group.Version, watch.asked
		watch.probeAt, watch.urgent = clock.Never, false
		m.actions = append(m.actions, probe)
	}
}

// needsTopology spares a large group a whole topology for each node and version. There
// it goes only to a node whose role may have changed, or whose own watch has failed.
func (m *Monitor) needsTopology(watch *nodeWatch) bool {
	report := watch.report
	behind := report == nil || report.Version < m.group.Version
	if !behind || !m.group.IsLarge() {
		return behind
	}
	shard := m.group.ShardOf(watch.callee.Member.Node)
	return watch.answered && (report.Version < watch.overdue || shard != nil && report.Epoch < shard.Epoch)
}

// probed reports whether the outcome is routine: nothing follows from it that
// cannot wait for the node's next probe.
func (m *Monitor) probed(e Probed) (routine bool) {
	id := e.Probe.To.Member.Node
	watch := m.nodes[id]
	if watch == nil || watch.callee != e.Probe.To {
		return true
	}
	watch.probeAt = m.now.Add(m.probeInterval())
	watch.probeAt -= watch.probeAt % clock.Instant(m.probeInterval()/probeRounds)
	m.reached(watch.probeAt)
	if watch.answered = e.Report != nil && e.Report.Member.Node == id; !watch.answered {
		return !watch.urgent
	}
	routine = !watch.urgent && !watch.silent && m.group.Includes(e.Report.Knows()) && watch.report != nil && standing(*watch.report) == standing(*e.Report)
	watch.report, watch.repliedAt = e.Report, m.now
	// A fence freezes the data, but not the priority: an operator may raise it, or a stop may fail.
	if watch.fenceReport != nil && watch.fenceReport.Priority != e.Report.Priority {
		watch.fenceReport = new(*watch.fenceReport)
		watch.fenceReport.Priority = e.Report.Priority
	}
	if shard := m.group.ShardOf(id); shard != nil && e.Report.Serves(shard) {
		m.shards[shard.ID].servedAt = m.now
	}
	return routine
}

// standing is a report without the figures that change all the time.
func standing(r message.Report) message.Report {
	r.Version, r.SharedVersion, r.Position.Offset, r.Keys, r.MemoryBytes, r.Migration = 0, 0, 0, 0, 0, nil
	r.Stamp, r.Aside = topology.Stamp{}, nil
	return r
}

// name lets clients know of a master once it knows its own role, so that none
// finds a replica there. One that does not answer is named a little later.
func (m *Monitor) name() {
	for i := range m.group.Shards {
		shard := &m.group.Shards[i]
		watch, master := m.shards[shard.ID], m.group.Node(shard.Master.Node)
		if watch.named == *master && watch.namedEpoch == shard.Epoch {
			continue
		}
		report := m.nodes[master.ID].report
		knows := report != nil && report.Role == message.RoleMaster && report.Epoch == shard.Epoch
		if knows || watch.namedEpoch == shard.Epoch || m.reached(watch.learnedAt.Add(m.group.DownAfter/2)) {
			watch.named, watch.namedEpoch, m.changed = *master, shard.Epoch, true
		}
	}
}

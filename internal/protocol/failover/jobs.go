package failover

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// SlotsPerAttempt bounds the work that a failover undoes, and the data that is
	// on two shards at once.
	SlotsPerAttempt = 1024
	// backOff is the wait after an attempt was given up, for each that was in a row.
	backOff = 100 * time.Millisecond
)

// migrate starts the next attempt of the running job for which both shards are ready.
func (m *Monitor) migrate() {
	job := m.group.RunningJob()
	if job == nil {
		return
	}
	if job.Failures != m.failures {
		m.failures, m.attemptAt = job.Failures, m.now.Add(time.Duration(job.Failures)*backOff)
	}
	if !m.reached(m.attemptAt) {
		return
	}
	var movable slots.Set
	for i := range m.group.Shards {
		if source := &m.group.Shards[i]; m.mayMigrate(source) {
			for _, owned := range source.Slots {
				movable.AddRange(owned)
			}
		}
	}
	for _, move := range job.Moves {
		target := m.group.Shard(move.Target)
		if !m.mayMigrate(target) || m.awaitsReplica(target) {
			continue
		}
		wanted := slots.SetOf(authority.Pending(m.group, move)...).Subtract(slots.SetOf(target.Stale...)).Intersect(movable)
		for i := 0; i < len(m.group.Shards) && wanted.Len() > 0; i++ {
			source := &m.group.Shards[i]
			if batch := wanted.Intersect(slots.SetOf(source.Slots...)); batch.Len() > 0 && m.mayMigrate(source) {
				m.propose(subject{job: job.ID}, authority.Command{Attempt: &topology.Migration{
					Job: job.ID, Source: source.ID, SourceEpoch: source.Epoch, Target: target.ID, TargetEpoch: target.Epoch,
					Slots: batch.First(SlotsPerAttempt).Ranges(),
				}})
				return
			}
		}
	}
}

func (m *Monitor) mayMigrate(shard *topology.Shard) bool {
	return m.serves(shard) && m.group.MigrationOf(shard.ID) == nil
}

// awaitsReplica keeps data from moving to a single copy while a second is on its way.
func (m *Monitor) awaitsReplica(shard *topology.Shard) bool {
	return len(shard.InSync.Members) == 1 && slices.ContainsFunc(shard.Replicas, func(id topology.NodeID) bool { return !m.nodes[id].silent })
}

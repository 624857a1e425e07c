package cli

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A health is one word for a shard or a group.
type health string

const (
	healthOK          health = "ok"
	healthAtRisk      health = "at-risk"
	healthFailingOver health = "failing-over"
	healthDown        health = "down"
	healthNotCreated  health = "not-created"
)

func worse(a, b health) health {
	order := []health{healthOK, healthAtRisk, healthFailingOver, healthDown, healthNotCreated}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// A groupReport is the output of status --json. Its fields are a promise to scripts.
type groupReport struct {
	Group     string                   `json:"group"`
	ID        topology.GroupID         `json:"id"`
	Cluster   bool                     `json:"cluster"`
	Version   topology.Version         `json:"version"`
	State     health                   `json:"state"`
	Problem   string                   `json:"problem,omitempty"`
	Shards    []shardReport            `json:"shards"`
	Spares    []nodeReport             `json:"spares"`
	Sentinels []control.SentinelStatus `json:"sentinels"`
	// Job is the one that is running.
	Job *jobReport `json:"job,omitempty"`
}

type shardReport struct {
	ID         topology.ShardID    `json:"id"`
	Epoch      topology.Epoch      `json:"epoch"`
	Slots      string              `json:"slots"`
	SlotCount  int                 `json:"slot_count"`
	OneZone    bool                `json:"one_zone"`
	CommitMode topology.CommitMode `json:"commit_mode"`
	State      health              `json:"state"`
	Problem    string              `json:"problem,omitempty"`
	Warning    string              `json:"warning,omitempty"`
	Master     nodeReport          `json:"master"`
	Replicas   []nodeReport        `json:"replicas"`
}

type nodeReport struct {
	ID          topology.NodeID `json:"id"`
	Address     string          `json:"address"`
	Zone        string          `json:"zone"`
	Up          bool            `json:"up"`
	InSync      bool            `json:"in_sync"`
	Offset      int64           `json:"offset"`
	LagBytes    int64           `json:"lag_bytes"`
	Keys        int64           `json:"keys"`
	MemoryBytes int64           `json:"memory_bytes"`
	DiskError   string          `json:"disk_error,omitempty"`
}

func newGroupReport(status control.StatusReply) groupReport {
	group := status.Group
	report := groupReport{
		Group: group.Name, ID: group.ID, Cluster: group.Cluster, Version: group.Version, State: healthOK,
		Shards: []shardReport{}, Spares: []nodeReport{}, Sentinels: status.Sentinels,
	}
	if len(group.Shards) == 0 {
		report.State = healthNotCreated
	}
	if !slices.ContainsFunc(status.Sentinels, func(s control.SentinelStatus) bool { return s.Leader && !s.Down }) {
		report.State = worse(report.State, healthAtRisk)
		report.Problem = "the sentinels have no leader, so nothing can fail over and this view may be old\nBring back a majority of them or, if they are gone for good, run: holdfast recover"
	}
	for i := range group.Shards {
		shard := newShardReport(status, &group.Shards[i])
		report.Shards = append(report.Shards, shard)
		report.State = worse(report.State, shard.State)
	}
	for _, spare := range group.Spares() {
		if !spare.Retired {
			report.Spares = append(report.Spares, newNodeReport(status, spare.ID))
		}
	}
	if job := group.RunningJob(); job != nil {
		report.Job = new(newJobReport(status, job))
	}
	return report
}

func newShardReport(status control.StatusReply, shard *topology.Shard) shardReport {
	report := shardReport{
		ID: shard.ID, Epoch: shard.Epoch, Slots: slots.SetOf(shard.Slots...).String(), CommitMode: shard.CommitMode,
		State: healthOK, Warning: shard.Warning, Master: newNodeReport(status, shard.Master.Node), Replicas: []nodeReport{},
	}
	report.SlotCount = slots.SetOf(shard.Slots...).Len()
	for _, id := range shard.Replicas {
		replica := newNodeReport(status, id)
		if replica.Up {
			replica.LagBytes = max(report.Master.Offset-replica.Offset, 0)
		}
		report.Replicas = append(report.Replicas, replica)
	}
	report.OneZone = len(report.Replicas) > 0 && !slices.ContainsFunc(report.Replicas, func(r nodeReport) bool { return r.Zone != report.Master.Zone })
	troubled := slices.IndexFunc(report.Replicas, func(r nodeReport) bool { return r.DiskError != "" })
	switch problem := status.Problems[shard.ID]; {
	case problem != "":
		report.State, report.Problem = healthDown, problem
	case shard.Failover != nil:
		report.State = healthFailingOver
	case !serves(status, shard):
		report.State, report.Problem = healthDown, fmt.Sprintf("the master %s does not serve", report.Master.Address)
	case report.Master.DiskError != "":
		report.State, report.Problem = healthDown, fmt.Sprintf("the master %s refuses writes: %s", report.Master.Address, report.Master.DiskError)
	case troubled >= 0:
		replica := report.Replicas[troubled]
		report.State, report.Problem = healthAtRisk, fmt.Sprintf("the replica %s cannot write to its disk: %s", replica.Address, replica.DiskError)
	case report.SlotCount > 0 && !slices.ContainsFunc(report.Replicas, func(r nodeReport) bool { return r.Up && r.InSync }):
		report.State, report.Problem = healthAtRisk, fmt.Sprintf("no replica is in sync: %s has the only copy", report.Master.Address)
	}
	return report
}

func newNodeReport(status control.StatusReply, id topology.NodeID) nodeReport {
	node, shard := status.Group.Node(id), status.Group.ShardOf(id)
	report, up := status.Reports[id]
	return nodeReport{
		ID: id, Address: node.Addr(), Zone: node.FailureZone(), Up: up, InSync: shard != nil && shard.InSync.Has(node.Member()),
		Offset: report.Position.Offset, Keys: report.Keys, MemoryBytes: report.MemoryBytes, DiskError: report.DiskError,
	}
}

// Package health judges a group from a sentinel's status, so that the terminal, the
// status page and the metrics agree.
package health

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// A State is one word for a shard or a group.
type State string

// The states, from best to worst.
const (
	OK          State = "ok"
	AtRisk      State = "at-risk"
	FailingOver State = "failing-over"
	Down        State = "down"
	NotCreated  State = "not-created"
)

var bySeverity = []State{OK, AtRisk, FailingOver, Down, NotCreated}

// Severity is higher for a worse state.
func (s State) Severity() int { return slices.Index(bySeverity, s) }

func worse(a, b State) State { return bySeverity[max(a.Severity(), b.Severity())] }

// A Group is the output of status --json. Its fields are a promise to scripts.
type Group struct {
	Group     string                   `json:"group"`
	ID        topology.GroupID         `json:"id"`
	Cluster   bool                     `json:"cluster"`
	Version   topology.Version         `json:"version"`
	State     State                    `json:"state"`
	Problem   string                   `json:"problem,omitempty"`
	Shards    []Shard                  `json:"shards"`
	Spares    []Node                   `json:"spares"`
	Sentinels []message.SentinelStatus `json:"sentinels"`
	// Proxies have no bearing on State.
	Proxies []message.ProxyStatus `json:"proxies"`
	Archiving
	// Conversion says what a single shard that is becoming a cluster waits for.
	Conversion string `json:"conversion,omitempty"`
	// Job is the one that is running.
	Job          *Job           `json:"job,omitempty"`
	Losses       []Loss         `json:"losses"`
	SetAside     []CopyAside    `json:"set_aside"`
	FeatureLevel topology.Level `json:"feature_level"`
	// AwaitedUpgrades are the addresses of the members that keep FeatureLevel from rising.
	AwaitedUpgrades []string `json:"awaited_upgrades,omitempty"`
}

// A Shard is one master and its replicas.
type Shard struct {
	ID         topology.ShardID    `json:"id"`
	Epoch      topology.Epoch      `json:"epoch"`
	Slots      string              `json:"slots"`
	SlotCount  int                 `json:"slot_count"`
	OneZone    bool                `json:"one_zone"`
	CommitMode topology.CommitMode `json:"commit_mode"`
	State      State               `json:"state"`
	Problem    string              `json:"problem,omitempty"`
	Warning    string              `json:"warning,omitempty"`
	Master     Node                `json:"master"`
	Replicas   []Node              `json:"replicas"`
	// Reservation is set if one lasts. It has no bearing on State.
	Reservation *Reservation `json:"lasting_reservation,omitempty"`
}

// A Node has figures only if it is Up.
type Node struct {
	ID          topology.NodeID `json:"id"`
	Address     string          `json:"address"`
	Zone        string          `json:"zone"`
	Up          bool            `json:"up"`
	InSync      bool            `json:"in_sync"`
	Offset      int64           `json:"offset"`
	LagBytes    int64           `json:"lag_bytes"`
	Keys        int64           `json:"keys"`
	MemoryBytes int64           `json:"memory_bytes"`
	AsideError  string          `json:"aside_error,omitempty"`
	DiskError   string          `json:"disk_error,omitempty"`
	// MemoryProblem is set on a replica that is too small.
	MemoryProblem string `json:"memory_problem,omitempty"`
	// SyncError is set on a replica that cannot take its master's data for another cause.
	SyncError string `json:"sync_error,omitempty"`
}

// OfGroup judges the group of a status that has one.
func OfGroup(status message.StatusReply) Group {
	group := status.Group
	report := Group{
		Group: group.Name, ID: group.ID, Cluster: group.Cluster, Version: group.Version, State: OK, Conversion: Conversion(group),
		Shards: []Shard{}, Spares: []Node{}, Sentinels: status.Sentinels, Proxies: append([]message.ProxyStatus{}, status.Proxies...),
		Losses: Losses(group), SetAside: copiesAside(status), FeatureLevel: group.Level, AwaitedUpgrades: awaitedUpgrades(status),
		Archiving: archiving(status),
	}
	if len(group.Shards) == 0 {
		report.State = NotCreated
	}
	if !slices.ContainsFunc(status.Sentinels, func(s message.SentinelStatus) bool { return s.Leader && !s.Down }) {
		report.State = worse(report.State, AtRisk)
		report.Problem = "the sentinels have no leader, so nothing can fail over and this view may be old\nBring back a majority of them or, if they are gone for good, run: holdfast recover"
	} else if group.Dispute != nil {
		report.State, report.Problem = worse(report.State, AtRisk), group.Dispute.Explain()
	}
	for i := range group.Shards {
		shard := OfShard(status, &group.Shards[i])
		report.Shards = append(report.Shards, shard)
		report.State = worse(report.State, shard.State)
	}
	for _, spare := range group.Spares() {
		if !spare.Retired {
			report.Spares = append(report.Spares, ofNode(status, spare.ID))
		}
	}
	if job := group.RunningJob(); job != nil {
		report.Job = new(OfJob(status, job))
	}
	return report
}

// OfShard judges one shard of that group.
func OfShard(status message.StatusReply, shard *topology.Shard) Shard {
	report := Shard{
		ID: shard.ID, Epoch: shard.Epoch, Slots: slots.SetOf(shard.Slots...).String(), CommitMode: shard.CommitMode,
		State: OK, Warning: warningOf(status.Group, shard), Master: ofNode(status, shard.Master.Node), Replicas: []Node{},
	}
	report.SlotCount = slots.SetOf(shard.Slots...).Len()
	report.Reservation = lastingReservation(status, shard)
	for _, id := range shard.Replicas {
		replica := ofNode(status, id)
		if replica.Up {
			replica.LagBytes = max(report.Master.Offset-replica.Offset, 0)
			replica.SyncError = status.Reports[id].SyncError
			replica.MemoryProblem = TooSmall(status.Reports[id], status.Reports[shard.Master.Node])
		}
		report.Replicas = append(report.Replicas, replica)
	}
	report.OneZone = len(report.Replicas) > 0 && !slices.ContainsFunc(report.Replicas, func(r Node) bool { return r.Zone != report.Master.Zone })
	troubled := slices.IndexFunc(report.Replicas, func(r Node) bool { return r.DiskError != "" })
	unfit := slices.IndexFunc(report.Replicas, func(r Node) bool { return r.SyncError != "" })
	nodes := append([]Node{report.Master}, report.Replicas...)
	stuck := slices.IndexFunc(nodes, func(n Node) bool { return n.AsideError != "" })
	switch problem := status.Problems[shard.ID]; {
	case problem != "":
		report.State, report.Problem = Down, problem
	case shard.Failover != nil:
		report.State = FailingOver
	case !Serves(status, shard):
		report.State, report.Problem = Down, fmt.Sprintf("the master %s does not serve", report.Master.Address)
	case report.Master.DiskError != "":
		report.State, report.Problem = Down, fmt.Sprintf("the master %s refuses writes: %s", report.Master.Address, report.Master.DiskError)
	case report.SmallReplicas() > 0:
		report.State, report.Problem = AtRisk, memoryProblem(report)
	case unfit >= 0:
		replica := report.Replicas[unfit]
		report.State, report.Problem = AtRisk, fmt.Sprintf("the replica %s cannot take its master's data: %s", replica.Address, replica.SyncError)
	case troubled >= 0:
		replica := report.Replicas[troubled]
		report.State, report.Problem = AtRisk, fmt.Sprintf("the replica %s cannot write to its disk: %s", replica.Address, replica.DiskError)
	case stuck >= 0:
		report.State, report.Problem = AtRisk, fmt.Sprintf("%s %s\nMake room there: it keeps that data as it is until then.", nodes[stuck].Address, nodes[stuck].AsideError)
	case report.SlotCount > 0 && !slices.ContainsFunc(report.Replicas, func(r Node) bool { return r.Up && r.InSync }):
		report.State, report.Problem = AtRisk, fmt.Sprintf("no replica is in sync: %s has the only copy", report.Master.Address)
	}
	return report
}

// Serves reports whether a shard's appointed master holds its lease.
func Serves(status message.StatusReply, shard *topology.Shard) bool {
	return status.Reports[shard.Master.Node].Serves(shard)
}

func ofNode(status message.StatusReply, id topology.NodeID) Node {
	node, shard := status.Group.Node(id), status.Group.ShardOf(id)
	report, up := status.Reports[id]
	var asideError string
	if report.Aside != nil {
		asideError = report.Aside.Failure
	}
	return Node{
		AsideError: asideError,
		ID:         id, Address: node.Addr(), Zone: node.FailureZone(), Up: up, InSync: shard != nil && shard.InSync.Has(node.Member()),
		Offset: report.Position.Offset, Keys: report.Keys, MemoryBytes: report.MemoryBytes, DiskError: report.DiskError,
	}
}

// A Job moves slots.
type Job struct {
	ID         topology.JobID    `json:"id"`
	State      topology.JobState `json:"state"`
	Summary    string            `json:"summary"`
	Slots      int               `json:"slots"`
	SlotsMoved int               `json:"slots_moved"`
	// Problem says what holds it up, if anything.
	Problem string `json:"problem,omitempty"`
}

// OfJob describes one job of the status's group.
func OfJob(status message.StatusReply, job *topology.Job) Job {
	report := Job{ID: job.ID, State: job.State, Summary: job.Summary, Slots: job.Total, SlotsMoved: job.Moved, Problem: job.Problem}
	down := slices.IndexFunc(status.Group.Shards, func(shard topology.Shard) bool { return status.Problems[shard.ID] != "" })
	if down >= 0 && job.State == topology.JobRunning {
		report.Problem = fmt.Sprintf("shard %d is down; see holdfast status", status.Group.Shards[down].ID)
	}
	return report
}

package control

import (
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// The calls by which slots move. topology.Migration says when a node makes them.
// Those to the sentinels are made with Ask, and return the group as it is
// afterwards; the node acts on that as on any topology, and on nothing else.
var (
	// EndMigration commits an attempt, or gives it up. If the attempt is over
	// already, nothing changes.
	EndMigration = NewCall[EndMigrationRequest, *topology.Group]("end-migration")

	// Purged takes slots out of Shard.Stale, if Epoch is still the shard's and no
	// slot has become stale since Version, which the master saw before it began.
	Purged = NewCall[PurgedRequest, *topology.Group]("purged")

	// StartJob adds a job, which the caller finds in the reply by its Token. It is
	// refused while another job runs, or a slot to be moved is open.
	StartJob = NewCall[StartJobRequest, *topology.Group]("start-job")

	// CancelJob stops a job, and aborts its attempts.
	CancelJob = NewCall[CancelJobRequest, *topology.Group]("cancel-job")

	// SlotEmpty is asked of a slot's owner by the Raft leader, before SETSLOT NODE
	// takes the slot away. The node first acts on the topology in the request. It
	// answers false if it has a key in the slot, and true if it has none and its
	// in-sync set has the deletions, on disk too, in either commit mode. If it is
	// not its shard's serving master in that topology, it answers Unavailable.
	SlotEmpty = NewCall[SlotEmptyRequest, bool]("slot-empty")

	// Survey is asked of any node by the CLI. It describes each slot that has keys.
	Survey = NewCall[SurveyRequest, []SlotSurvey]("survey")
)

// EndMigrationRequest is the request of EndMigration.
type EndMigrationRequest struct {
	Group   string             `json:"group"`
	Attempt topology.AttemptID `json:"attempt"`
	Commit  bool               `json:"commit"`
	// Problem says, for the operator, why the source gives up.
	Problem string `json:"problem,omitempty"`
}

// PurgedRequest is the request of Purged.
type PurgedRequest struct {
	Group   string           `json:"group"`
	Shard   topology.ShardID `json:"shard"`
	Epoch   topology.Epoch   `json:"epoch"`
	Version topology.Version `json:"version"`
	Slots   []slots.Range    `json:"slots"`
}

// StartJobRequest is the request of StartJob. Its fields are those of topology.Job.
type StartJobRequest struct {
	Group          string           `json:"group"`
	Token          string           `json:"token"`
	Summary        string           `json:"summary"`
	Moves          []topology.Move  `json:"moves"`
	Dissolve       topology.ShardID `json:"dissolve,omitempty"`
	BytesPerSecond int64            `json:"bytes_per_second,omitempty"`
}

// CancelJobRequest is the request of CancelJob.
type CancelJobRequest struct {
	Group string         `json:"group"`
	Job   topology.JobID `json:"job"`
}

// SlotEmptyRequest is the request of SlotEmpty.
type SlotEmptyRequest struct {
	Topology *topology.Group `json:"topology"`
	Slot     slots.Slot      `json:"slot"`
	// Importer, if set, is the shard that is asked in place of the owner.
	Importer topology.ShardID `json:"importer,omitempty"`
}

// SurveyRequest is the request of Survey.
type SurveyRequest struct {
	// Deep asks for Bytes too, and with Digests for those. It takes a pass over all
	// the data, and is the only kind that a node outside a cluster answers.
	Deep    bool `json:"deep,omitempty"`
	Digests bool `json:"digests,omitempty"`
}

// A SlotSurvey describes the keys of one slot.
type SlotSurvey struct {
	Slot  slots.Slot `json:"slot"`
	Keys  int64      `json:"keys"`
	Bytes int64      `json:"bytes,omitempty"`
	// Digest is equal on nodes that have equal keys, values and deadlines.
	Digest string `json:"digest,omitempty"`
}

// MigrationProgress is a source's account of the attempt that it runs.
type MigrationProgress struct {
	Attempt topology.AttemptID `json:"attempt"`
	// Keys is how many the slots had at the start.
	Keys      int64 `json:"keys"`
	KeysSent  int64 `json:"keys_sent"`
	BytesSent int64 `json:"bytes_sent"`
}

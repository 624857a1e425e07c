package control

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// The calls by which slots move. topology.Migration says when a node makes them.
// Those to the sentinels are made with Ask, and return the group as it is
// afterwards; the node acts on that as on any topology, and on nothing else.
var (
	// EndMigration commits an attempt, or gives it up. If the attempt is over
	// already, nothing changes.
	EndMigration = NewCall[message.EndMigrationRequest, *topology.Group]("end-migration")

	// Purged takes slots out of Shard.Stale, if Epoch is still the shard's and no
	// slot has become stale since Version, which the master saw before it began.
	Purged = NewCall[message.PurgedRequest, *topology.Group]("purged")

	// StartJob adds a job, which the caller finds in the reply by its Token. It is
	// refused while another job runs, or a slot to be moved is open.
	StartJob = NewCall[message.StartJobRequest, *topology.Group]("start-job")

	// CancelJob stops a job, and aborts its attempts.
	CancelJob = NewCall[message.CancelJobRequest, *topology.Group]("cancel-job")

	// SlotEmpty is asked of a slot's owner by the Raft leader, before SETSLOT NODE
	// takes the slot away. The node first acts on the topology in the request. It
	// answers false if it has a key in the slot, and true if it has none and its
	// in-sync set has the deletions, on disk too, in either commit mode. If it is
	// not its shard's serving master in that topology, it answers Unavailable.
	SlotEmpty = NewCall[message.SlotEmptyRequest, bool]("slot-empty")

	// Tokens gives a master those of HOLDFAST ONCE in a slot that has moved key by key, before the
	// sender answers SlotEmpty. The last call is answered once its in-sync set has them, on disk too.
	Tokens = NewCall[message.TokensRequest, bool]("tokens")

	// Survey is asked of any node by the CLI. It describes each slot that has keys.
	Survey = NewCall[message.SurveyRequest, []message.SlotSurvey]("survey")
)

package control

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// The calls that change a group's members and what they share. They are made with
// Ask. A node acts on the group in the reply before it answers its client.
var (
	// Edit carries a CLUSTER subcommand from the node that got it, or the like from
	// the CLI. Repeating one succeeds. The message of a refusal is Redis's, where
	// Redis has one, without the "ERR ".
	Edit = NewCall[message.EditRequest, *topology.Group]("edit")

	// Share replaces topology.Shared, if its version is
	// still the request's. If not, Applied is false, and the caller works its
	// change out again from the group in the reply.
	Share = NewCall[message.ShareRequest, message.ShareReply]("share")

	// Convert begins to make a cluster of a single shard. Repeating it succeeds, and the caller watches for the end.
	Convert = NewCall[message.ConvertRequest, *topology.Group]("convert")
)

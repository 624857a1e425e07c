package control

import (
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// The calls by which nodes keep moving keys safe. Earlier releases answer neither.
var (
	// Persist is asked of a replica by its master. The replica puts its log on disk up to
	// Position, whatever its settings, and answers whether it keeps files at all. With a
	// zero Position it only answers.
	Persist = NewCall[Position, bool]("persist")

	// Settle is asked by the source of an open slot of the target's master. That takes no
	// Ticket up to this one again, deletes the keys in Drop, and answers once its shard
	// holds all that it has done, in memory and on disk.
	Settle = NewCall[SettleRequest, SettleReply]("settle")
)

// A Ticket orders what the sources of an open slot send to its target, so that nothing
// which arrives late takes effect.
type Ticket struct {
	Group topology.GroupID `json:"group"`
	// Target is the epoch of the only master that may take it.
	Target topology.Epoch `json:"target"`
	// Version is that of the sender's topology, and Number rises with each of its tickets.
	Version topology.Version `json:"version"`
	Number  uint64           `json:"number"`
}

// SettleRequest is the request of Settle.
type SettleRequest struct {
	Ticket Ticket     `json:"ticket"`
	Slot   slots.Slot `json:"slot"`
	Drop   [][]byte   `json:"drop,omitempty"`
}

// SettleReply is the reply of Settle.
type SettleReply struct {
	// Keys is how many the target has in the slot.
	Keys int `json:"keys"`
	// OnDisk says that some member of its in-sync set has them in its files.
	OnDisk bool `json:"on_disk"`
}

package message

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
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
	// Clock is the sender's timeline.Clock.
	Clock timeline.Time `json:"clock,omitempty"`
}

// SettleRequest is the request of control.Settle.
type SettleRequest struct {
	Ticket Ticket     `json:"ticket"`
	Slot   slots.Slot `json:"slot"`
	// Drop lists keys of database 0, and DropElsewhere those of the others.
	Drop          [][]byte         `json:"drop,omitempty"`
	DropElsewhere map[int][][]byte `json:"drop_elsewhere,omitempty"`
}

// SettleReply is the reply of control.Settle.
type SettleReply struct {
	// Keys is how many the target has in the slot.
	Keys int `json:"keys"`
	// OnDisk says that some member of its in-sync set has them in its files.
	OnDisk bool `json:"on_disk"`
	// Databases is how many the target has. Zero stands for one.
	Databases int `json:"databases,omitempty"`
	// Clock is the target's timeline.Clock.
	Clock timeline.Time `json:"clock,omitempty"`
}

// TokensRequest is the request of control.Tokens.
type TokensRequest struct {
	Group topology.GroupID `json:"group"`
	// Version is that of the sender's topology, and Target the epoch of the only master that may take it.
	Version topology.Version `json:"version"`
	Target  topology.Epoch   `json:"target"`
	// Page is one of tokens.Pages, or empty after the last.
	Page []byte `json:"page,omitempty"`
}

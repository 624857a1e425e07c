package control

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// The calls that the CLI makes to the sentinels, beside Failover.
var (
	// Create gives a group its first shards, and divides the slots evenly among
	// them. Every node named must be a spare.
	Create = NewCall[message.CreateRequest, *topology.Group]("create")

	// Status returns a group, and what the sentinel that answers sees of it.
	Status = NewCall[message.StatusRequest, message.StatusReply]("status")

	// Events returns a group's history, and what else the leader has lately seen happen to it, oldest first.
	Events = NewCall[message.EventsRequest, []message.Event]("events")

	// AddSentinel makes the sentinel at an address a voter.
	AddSentinel = NewCall[string, Nothing]("add-sentinel")

	// RemoveSentinel takes away the vote of the sentinel with an id. It is refused
	// if no majority of the rest would be up.
	RemoveSentinel = NewCall[string, Nothing]("remove-sentinel")

	// Holdings asks one sentinel, leader or not, for all the topology that it has.
	Holdings = NewCall[Nothing, message.HoldingsReply]("holdings")

	// LeaderHoldings is Holdings, asked of a leader that a majority still follows.
	LeaderHoldings = NewCall[Nothing, message.HoldingsReply]("leader-holdings")

	// StartOver makes the sentinel with an id take another list of sentinels and,
	// with Reset, set its Raft state aside and wait under a new id to form a quorum.
	StartOver = NewCall[message.StartOverRequest, Nothing]("start-over")

	// Restore brings a group from a lost quorum into the present one, or ends its dispute.
	Restore = NewCall[message.RestoreRequest, *topology.Group]("restore")

	// Settings asks a node for the values of the settings that match some patterns.
	Settings = NewCall[[]string, map[string]string]("settings")

	// TopKeys asks a node for its largest or most used keys.
	TopKeys = NewCall[message.TopKeysRequest, []message.TopKey]("top-keys")

	// WideScripts asks a node which scripts have lately used keys of several slots there. One of 0.1.0 does not answer.
	WideScripts = NewCall[Nothing, message.WideScriptsReply]("wide-scripts")
)

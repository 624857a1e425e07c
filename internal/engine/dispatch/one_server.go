package dispatch

import (
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file holds what lets a session take its group for one standalone server.

// ShowsCluster reports whether the client takes this node for one of a cluster.
func (c *Call) ShowsCluster() bool { return c.settings.ClusterEnabled && !c.Proxied() }

// Epoch returns that of the master that runs the command.
func (c *Call) Epoch() topology.Epoch { return c.state.Epoch }

// HasEveryKey reports whether the command can reach all keys of the group: no other shard has any,
// and it holds all stripes.
func (c *Call) HasEveryKey() bool { return c.held == keyspace.AllStripes && c.state.hasAllSlots() }

func (s *State) hasAllSlots() bool {
	if s.Slots == nil {
		return true
	}
	t := s.Transit
	return s.Owned != nil && s.Owned.Len() == slots.Count && (t == nil || t.Held == nil && len(t.Migrating) == 0)
}

// CheckCoversGroup refuses a command on all keys where a session would get only one shard's
// share of it. Its proxy takes such a command to every shard, but not from a script, nor SCAN from a transaction.
func (c *Call) CheckCoversGroup() error {
	merged := c.inShare && c.script == nil && !c.Spec.Flags.Has(Roving)
	if c.nested && c.Proxied() && !merged && !c.state.hasAllSlots() {
		return resp.Errorf("CROSSSLOT %s covers several shards, so it cannot run here. Send it by itself.", c.Spec.spoken())
	}
	return nil
}

// TryLater returns the error by which a session's command, which has changed nothing and is not
// nested, goes back to its proxy until its slots have stopped moving.
func (c *Call) TryLater() error { return errElsewhere }

func (s *Spec) spoken() string { return strings.ToUpper(strings.ReplaceAll(s.fullName, "|", " ")) }

// refusingSessions returns the handler of a command that has an Instead.
func refusingSessions(run func(*Call) error) func(*Call) error {
	return func(c *Call) error {
		if c.Proxied() {
			return resp.Errorf("ERR %s is not available through a proxy. %s", c.Spec.spoken(), strings.ReplaceAll(c.Spec.Instead, "`", "'"))
		}
		return run(c)
	}
}

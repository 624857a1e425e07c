package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file says, before slots move, which scripts would find their keys on different shards.

const (
	// recallPatience keeps a node that has just frozen from holding up a plan.
	recallPatience = 2 * time.Second
	recallsAtOnce  = 32
	// maxNamedScripts keeps a plan readable. The JSON has them all.
	maxNamedScripts = 10
)

// A split is what a plan does to the keys of a script. A later one is worse.
type split int

const (
	noSplit split = iota
	// duringJob is for keys that go to one shard, but perhaps in different attempts.
	duringJob
	// possibleSplit is for slots of which the node no longer knows which were used together.
	possibleSplit
	certainSplit
)

func (s split) MarshalText() ([]byte, error) {
	return []byte([...]string{"none", "during-job", "possible", "certain"}[s]), nil
}

// A splitScript is part of an outcome.
type splitScript struct {
	// Script is a SHA-1. Neither it nor Function is set for the scripts that a node does not tell apart.
	Script     string     `json:"script,omitempty"`
	Function   string     `json:"function,omitempty"`
	Split      split      `json:"split"`
	SecondsAgo int64      `json:"seconds_ago"`
	Keys       []splitKey `json:"keys"`
}

// A splitKey is an example, with the shard that is to have it.
type splitKey struct {
	Key   string           `json:"key"`
	Slot  slots.Slot       `json:"slot"`
	Shard topology.ShardID `json:"shard"`
}

// planScripts adds to the plan which scripts the moves would split, and what cannot be known of that.
func planScripts(ctx context.Context, c *change, group *topology.Group, moves []topology.Move) {
	routes, memories := routesOf(group, moves), c.recallScripts(ctx, group)
	found := routes.splitScripts(memories)
	c.outcome.SplitScripts = found
	for _, script := range found[:min(len(found), maxNamedScripts)] {
		c.plan("%s", script)
	}
	if more := len(found) - maxNamedScripts; more > 0 {
		c.plan("The same goes for %s, which --json lists.", plural(more, "other script"))
	}
	if len(found) > 0 {
		c.plan("A script whose keys are on several shards is refused, or fails halfway if it has not declared them.")
		c.plan("To keep its keys together, first give them one hash tag, as in {user1}:name and {user1}:cart.")
	}
	for _, shard := range group.Shards {
		if !routes.leave(shard.ID) {
			continue
		}
		switch memory := memories[shard.Master.Node]; {
		case memory == nil:
			c.plan("The master of shard %d does not say which scripts it has run, so this may split their keys. It may be of an earlier release.", shard.ID)
		case memory.SinceAppointed < message.ScriptMemory && c.hasProxies(ctx):
			c.plan("Shard %d has had its master for only %s, so scripts that last ran before that may be unknown.", shard.ID, memory.SinceAppointed.Round(time.Second))
		}
	}
}

// hasProxies spares a warning to groups whose clients all know that they use a cluster.
func (g *remoteGroup) hasProxies(ctx context.Context) bool {
	asker := g.Group
	asker.WithProxies = true
	status, err := asker.Status(ctx, g.Timeout)
	return err != nil || len(status.Proxies) > 0
}

// recallScripts asks every node, since any may have been the master of these slots. One that does not answer gives nil.
func (g *remoteGroup) recallScripts(ctx context.Context, group *topology.Group) map[topology.NodeID]*message.WideScriptsReply {
	replies := make([]*message.WideScriptsReply, len(group.Nodes))
	var asking errgroup.Group
	asking.SetLimit(recallsAtOnce)
	for i, node := range group.Nodes {
		if node.Down || node.Displaced {
			continue
		}
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, recallPatience)
			defer cancel()
			if reply, err := control.WideScripts.Do(ctx, g.Client, node.ControlAddr(), control.Nothing{}); err == nil {
				replies[i] = &reply
			}
			return nil
		})
	}
	_ = asking.Wait() // None fails.
	memories := map[topology.NodeID]*message.WideScriptsReply{}
	for i, node := range group.Nodes {
		memories[node.ID] = replies[i]
	}
	return memories
}

// A route is a slot's owner before and after a plan.
type route struct{ from, to topology.ShardID }

type routes struct {
	of [slots.Count]route
	// moving counts the slots on each route that leads to another shard.
	moving map[route]int
}

func routesOf(group *topology.Group, moves []topology.Move) *routes {
	r := &routes{moving: map[route]int{}}
	for _, shard := range group.Shards {
		for slot := range slots.SetOf(shard.Slots...).All() {
			r.of[slot] = route{shard.ID, shard.ID}
		}
	}
	for _, move := range moves {
		for slot := range slots.SetOf(move.Slots...).All() {
			if r.of[slot].to = move.Target; r.of[slot].from != move.Target {
				r.moving[r.of[slot]]++
			}
		}
	}
	return r
}

func (r *routes) leave(shard topology.ShardID) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.moving)), func(way route) bool { return way.from == shard })
}

// between does not blame the plan for slots that are apart already.
func (r *routes) between(a, b slots.Slot) split {
	switch one, other := r.of[a%slots.Count], r.of[b%slots.Count]; {
	case one.from != other.from:
		return noSplit
	case one.to != other.to:
		return certainSplit
	case r.moving[one] > failover.SlotsPerAttempt:
		return duringJob
	}
	return noSplit
}

// judge returns the worst that happens to a script, with keys that show it if there are any.
func (r *routes) judge(script *message.WideScript) (worst split, example []splitKey) {
	for _, pair := range script.Pairs {
		if found := r.between(pair[0].Slot, pair[1].Slot); found > worst {
			worst, example = found, []splitKey{r.place(pair[0]), r.place(pair[1])}
		}
	}
	firstOfShard := map[topology.ShardID]slots.Slot{}
	for slot := range script.Unpaired.All() {
		if first, seen := firstOfShard[r.of[slot].from]; !seen {
			firstOfShard[r.of[slot].from] = slot
		} else if found := min(r.between(first, slot), possibleSplit); found > worst {
			worst, example = found, []splitKey{}
		}
	}
	return worst, example
}

func (r *routes) place(key message.ScriptKey) splitKey {
	return splitKey{Key: string(key.Name), Slot: key.Slot, Shard: r.of[key.Slot%slots.Count].to}
}

// splitScripts returns each script once, the worst first and then the latest.
func (r *routes) splitScripts(memories map[topology.NodeID]*message.WideScriptsReply) []splitScript {
	found := map[message.ScriptID]splitScript{}
	for _, memory := range memories {
		for i := 0; memory != nil && i < len(memory.Scripts); i++ {
			script := &memory.Scripts[i]
			s := splitScript{Script: script.Name, SecondsAgo: int64(script.SinceRun / time.Second)}
			if script.IsFunction {
				s.Script, s.Function = "", script.Name
			}
			if s.Split, s.Keys = r.judge(script); s.Split != noSplit && s.compare(found[script.ScriptID]) < 0 {
				found[script.ScriptID] = s
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), splitScript.compare)
}

func (s splitScript) compare(other splitScript) int {
	return cmp.Or(cmp.Compare(other.Split, s.Split), cmp.Compare(s.SecondsAgo, other.SecondsAgo),
		cmp.Compare(s.Script, other.Script), cmp.Compare(s.Function, other.Function))
}

// String returns the script's line of a plan.
func (s splitScript) String() string {
	name := "one of many other scripts"
	if s.Function != "" {
		name = fmt.Sprintf("function %q", s.Function)
	} else if s.Script != "" {
		name = "script " + s.Script
	}
	name += fmt.Sprintf(", which ran %s ago", time.Duration(s.SecondsAgo)*time.Second)
	switch {
	case len(s.Keys) == 0 && s.Split == duringJob:
		return fmt.Sprintf("Until the job ends, this may split the keys of %s.", name)
	case len(s.Keys) == 0:
		return fmt.Sprintf("This may split the keys of %s: it has used many slots, which will be on different shards.", name)
	case s.Split == duringJob:
		return fmt.Sprintf("Until the job ends, this may split the keys of %s: %q and %q may not move at the same time.", name, s.Keys[0].Key, s.Keys[1].Key)
	}
	return fmt.Sprintf("This splits the keys of %s: %q will be on shard %d, and %q on shard %d.", name, s.Keys[0].Key, s.Keys[0].Shard, s.Keys[1].Key, s.Keys[1].Shard)
}

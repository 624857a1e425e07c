package cli

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file holds what backup, restore and import share.

// steady returns a group whose slots are all owned and at rest, and how many keys it has.
func (g *remoteGroup) steady(ctx context.Context) (group transfer.Group, keys int64, err error) {
	return g.steadyFor(ctx, transfer.Everything().Slots)
}

// steadyFor is steady that needs, and counts, only the shards that have some of the slots.
func (g *remoteGroup) steadyFor(ctx context.Context, needed slots.Set) (group transfer.Group, keys int64, err error) {
	shardsOf := func(group *topology.Group) []topology.Shard {
		if needed.Len() == slots.Count {
			return group.Shards // Those without slots too, which an import also reaches.
		}
		return transfer.ShardsOf(group, needed)
	}
	if _, err := g.created(ctx); err != nil {
		return group, 0, err
	}
	status, err := g.Await(ctx, func(status message.StatusReply) error {
		for _, shard := range shardsOf(status.Group) {
			if !health.Serves(status, &shard) {
				return operate.NotYet("shard %d has no master that serves\nSee: holdfast status", shard.ID)
			}
		}
		return nil
	})
	if err != nil {
		return group, 0, err
	}
	group = transfer.Group{Group: status.Group, Dialer: g.dialer, Databases: math.MaxInt}
	for _, shard := range shardsOf(group.Group) {
		report, err := g.Probe(ctx, group.Node(shard.Master.Node).ControlAddr())
		if err != nil {
			return group, 0, err
		}
		keys, group.Databases = keys+report.Keys, min(group.Databases, report.Databases)
	}
	return group, keys, group.Steady()
}

// latest returns the present topology.
func (g *remoteGroup) latest(ctx context.Context) (*topology.Group, error) {
	status, err := g.known(ctx)
	return status.Group, err
}

// A mergeFlag lets data go into a group that has keys.
type mergeFlag bool

func (m *mergeFlag) addTo(command *cobra.Command) {
	command.Flags().BoolVar((*bool)(m), "merge", false, "write into a group that has keys, and overwrite those of the same name")
}

func (m mergeFlag) plan(c *change, keys int64) error {
	if keys > 0 && !m {
		return fmt.Errorf("group %q has %s already\nUse an empty group or, to overwrite the keys of the same names, add --merge", c.Name, plural(int(keys), "key"))
	}
	if keys > 0 {
		c.plan("Of the group's own %s, those with the same names are overwritten.", plural(int(keys), "key"))
	}
	return nil
}

// errPartial says what a failed restore or import has left. The group may have keys that are
// nowhere else by now, so the way out is never to empty it.
func errPartial(cause error, wrote bool) error {
	if !wrote {
		return fmt.Errorf("%w\nNo key was written", cause)
	}
	return fmt.Errorf("%w\nThe group holds only a part of the data, so keep the source\n"+
		"Start again in a new group, or here with --merge, which leaves keys that the source has deleted meanwhile", cause)
}

func (g *remoteGroup) addLibraries(ctx context.Context, group transfer.Group, sources [][]byte) error {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	return group.AddLibraries(ctx, g.Sentinels, sources)
}

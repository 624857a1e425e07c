package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

// preparePart asks nothing of a shard that is not going to change.
func (r *restoreRun) preparePart(ctx context.Context) error {
	if _, _, err := r.steadyAndOpen(ctx, slots.Set{}); err != nil {
		return err
	}
	if _, err := r.source.Verify(ctx); err != nil {
		return errUnchanged(err)
	}
	measure, err := transfer.MeasureImage(ctx, r.source, r.options)
	if err != nil {
		return errUnchanged(err)
	}
	touched := measure.Slots
	if r.options.Exact {
		touched = r.options.Slots
	}
	if r.group, _, err = r.steadyFor(ctx, touched); err != nil {
		return err
	} else if err := r.group.CheckDB(measure.LastDB); err != nil {
		return errUnchanged(err)
	}
	shards := transfer.ShardsOf(r.group.Group, touched)
	freed, own := map[topology.ShardID]int64{}, int64(0)
	for _, shard := range shards {
		holding, err := r.group.Count(ctx, shard, r.options.Selection)
		if err != nil {
			return errUnchanged(err)
		}
		if own += holding.Keys; r.options.Exact {
			freed[shard.ID] = holding.Bytes
		}
	}
	if r.keys = measure.Keys; r.keys == 0 && !r.options.Exact {
		r.source.warnings = append(r.source.warnings, "It has no key in that part, so nothing changes.")
	}
	r.planRestore(len(shards))
	r.planPart(own, len(shards) < len(transfer.ShardsOf(r.group.Group, r.options.Slots)))
	return r.checkRoom(ctx, r.group, func(owned slots.Set, group transfer.Group) int64 {
		bytes := measure.Of(owned, group)
		for _, shard := range transfer.ShardsOf(group.Group, owned) {
			bytes -= freed[shard.ID]
		}
		return bytes
	})
}

// planPart takes how many keys the group has in the part, and whether that leaves out shards which get nothing.
func (r *restoreRun) planPart(own int64, someShards bool) {
	var limits []string
	if r.flags.slots != "" {
		limits = append(limits, "are in slots "+r.options.Slots.String())
	}
	if r.flags.match != "" {
		limits = append(limits, fmt.Sprintf("match %q", r.flags.match))
	}
	r.plan("Only keys that %s change.", strings.Join(limits, " and "))
	has := "The group has " + plural(int(own), "such key")
	if someShards {
		has += " on the shards that get any"
	}
	switch {
	case own == 0:
		r.plan("%s.", has)
	case r.options.Exact:
		r.plan("%s. They are all deleted first.", has)
	default:
		r.plan("%s. Those that the source has too are overwritten, and the others stay.", has)
	}
}

package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// An inheritance is the users and settings that a group takes from an archive.
type inheritance struct {
	users, settings map[string]string
	// leftOut has the settings that would not suit the group.
	leftOut []string
}

// inherit takes what the group has no value for. With follows, the archive's users also replace the group's.
func (g *remoteGroup) inherit(ctx context.Context, group *topology.Group, from topology.Shared, follows bool) (in inheritance) {
	in.users, in.settings = maps.Clone(from.Users), maps.Clone(from.Settings)
	maps.DeleteFunc(in.users, func(name, rules string) bool {
		own, has := group.Shared.Users[name]
		return has && (own == rules || !follows)
	})
	for _, name := range slices.Sorted(maps.Keys(in.settings)) {
		if _, has := group.Shared.Settings[name]; has {
			delete(in.settings, name)
		} else if !g.suits(ctx, group, config.Pair{Name: name, Value: in.settings[name]}) {
			delete(in.settings, name)
			in.leftOut = append(in.leftOut, name)
		}
	}
	return in
}

// suits is false for a setting that belongs to other machines, or would stop this group's writes or evict its keys.
func (g *remoteGroup) suits(ctx context.Context, group *topology.Group, setting config.Pair) bool {
	trial := config.NewLive(config.Default[config.Node]())
	switch name := setting.Name; {
	case name == topology.RestartRecovery:
		return true
	case strings.HasPrefix(name, "tls-"), name == "memory-ceiling", config.SetGroupWide(trial, setting) != nil:
		return false
	case name == "min-replicas-to-write":
		needed, _ := strconv.Atoi(setting.Value)
		return !slices.ContainsFunc(group.Shards, func(shard topology.Shard) bool { return len(shard.Replicas) < needed })
	case name == "maxmemory":
		limit, _ := config.ParseSize(setting.Value)
		return limit == 0 || !slices.ContainsFunc(group.Shards, func(shard topology.Shard) bool {
			report, err := g.Probe(ctx, group.Node(shard.Master.Node).ControlAddr())
			return err != nil || report.MemoryBytes > limit || report.MemoryRoomBytes > 0 && limit > report.MemoryRoomBytes
		})
	}
	return true
}

func (in inheritance) describe() (lines []string) {
	users := slices.DeleteFunc(slices.Sorted(maps.Keys(in.users)), func(name string) bool { return in.users[name] == "" }) // Those were deleted.
	for _, list := range []struct {
		format string
		names  []string
	}{
		{"The group gets these users of the archive: %s.", users},
		{"The group gets these settings of the archive: %s.", slices.Sorted(maps.Keys(in.settings))},
		{"These settings of the archive do not suit the group, and are left out: %s.", in.leftOut},
	} {
		if len(list.names) > 0 {
			lines = append(lines, fmt.Sprintf(list.format, strings.Join(list.names, ", ")))
		}
	}
	return lines
}

// bequeath comes after the keys, since it may have to judge their memory.
func (g *remoteGroup) bequeath(ctx context.Context, from topology.Shared, follows bool) (inheritance, error) {
	group, err := g.latest(ctx)
	if err != nil {
		return inheritance{}, err
	}
	in := g.inherit(ctx, group, from, follows)
	if len(in.users)+len(in.settings) > 0 {
		_, err = g.share(ctx, group, func(shared *topology.Shared) error {
			maps.Copy(shared.Users, in.users)
			maps.Copy(shared.Settings, in.settings)
			return nil
		})
	}
	return in, err
}

// planInheritance is for a whole restore from an archive.
func (r *restoreRun) planInheritance(ctx context.Context) {
	if r.inherits() {
		for _, line := range r.inherit(ctx, r.group.Group, r.image.Shared, false).describe() {
			r.plan("%s", line)
		}
	}
}

func (r *restoreRun) inherits() bool { return r.image != nil && !r.options.Live && !r.flags.keysOnly }

func (r *restoreRun) takeInheritance(ctx context.Context) error {
	if !r.inherits() {
		return nil
	}
	in, err := r.bequeath(ctx, r.image.Shared, false)
	if err != nil {
		return fmt.Errorf("the keys are restored, but not the users and settings: %w", err)
	}
	for _, line := range (inheritance{leftOut: in.leftOut}).describe() {
		if !slices.Contains(r.outcome.Plan, line) {
			r.printf("%s\n", line)
		}
	}
	return nil
}

package archive

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// StoreShared stores a group's users, functions and settings as they are at a time. It leaves out the settings
// that tie the group to archives, and all secrets but the clients' password in an archive that is encrypted.
func (a *Archive) StoreShared(ctx context.Context, group *topology.Group, at timeline.Time) (*SharedAt, error) {
	shared := group.Shared
	shared.Settings = maps.Clone(shared.Settings)
	maps.DeleteFunc(shared.Settings, func(name, _ string) bool {
		return name == config.ArchiveBacklogSetting || name == config.StandbySetting || config.IsSecret(name) && !(name == config.ClientPassword && a.Encrypted())
	})
	stored := &SharedAt{At: at, Object: newName(sharedFolder, a.Catalog().Seq), Version: shared.Version, HasFunctions: sharesFunctions(group)}
	return stored, a.storeJSON(ctx, stored.Object, shared)
}

func sharesFunctions(group *topology.Group) bool { return group.Cluster && !group.Conversion.Running() }

// Describes reports whether the group still has what was stored.
func (s SharedAt) Describes(group *topology.Group) bool {
	return s.Object != "" && s.Version >= group.Shared.Version && (s.HasFunctions || !sharesFunctions(group))
}

// SharedBefore returns the last that an archiver saw before a time, or else its first. That has no Object if there is none.
func (c *Catalog) SharedBefore(at timeline.Time) SharedAt {
	if len(c.Shared) == 0 {
		return SharedAt{}
	}
	return fromLastBefore(c.Shared, at, func(s SharedAt) timeline.Time { return s.At })[0]
}

// SharedAt returns the group's users and settings, and the sources of its function libraries, at a time that the catalog Covers.
func (a *Archive) SharedAt(ctx context.Context, c *Catalog, at timeline.Time) (shared topology.Shared, libraries [][]byte, err error) {
	stored := c.SharedBefore(at)
	if stored.Object != "" {
		if err := a.fetchJSON(ctx, stored.Object, &shared); err != nil {
			return shared, nil, err
		}
	}
	if shares, _ := c.Shares(at, Whole); !stored.HasFunctions && len(shares) > 0 {
		libraries, err = a.replayFunctions(ctx, c, shares[0].Chain, at)
		return shared, libraries, err
	}
	for _, name := range slices.Sorted(maps.Keys(shared.Functions)) {
		if source := shared.Functions[name]; source != "" {
			libraries = append(libraries, []byte(source))
		}
	}
	return shared, libraries, nil
}

// replayFunctions is for a single shard, which has them in its snapshots and its log.
func (a *Archive) replayFunctions(ctx context.Context, c *Catalog, chain *Chain, at timeline.Time) ([][]byte, error) {
	base, scripts := chain.baseBefore(at), new(script.Engine)
	var head rdb.Extras
	if base.Snapshot != "" {
		err := a.readSnapshot(ctx, base, func(r *bufio.Reader) (err error) {
			head.Functions, err = rdb.Functions(r)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	stretch, err := a.Stretch(ctx, c, chain, base.At, at)
	if err != nil || stretch.Functions == 0 {
		return head.Functions, err
	}
	adopt, err := scripts.Restore(head)
	if err != nil {
		return nil, err
	}
	adopt()
	engine := admin.NewBareReplica(1, scripts)
	defer engine.Close()
	applier := engine.NewApplier(0)
	stretch.sections = slices.DeleteFunc(stretch.sections, func(s *Section) bool { return s.Functions == 0 })
	err = a.Writes(ctx, stretch, func(w Write) error {
		return w.Each(func(_ int, command resp.Command) error {
			if kindOf(command.Args) != changesFunctions {
				return nil
			}
			return applier.Apply([]resp.Command{command})
		})
	})
	if err != nil {
		return nil, fmt.Errorf("the functions of shard %d: %w", chain.Shard, err)
	}
	return scripts.Libraries().Sources(), nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// An archive whose last entry is older than liveArchive has no archiver.
const liveArchive = 6 * time.Second

// openArchive chooses the time to restore to.
func (r *restoreRun) openArchive(ctx context.Context, a *archive.Archive) (restoreSource, error) {
	var source restoreSource
	var at timeline.Time
	var err error
	if r.flags.at.IsZero() {
		limit, loss := r.beforeLoss(ctx, a)
		if at, err = latestTime(ctx, a, a.Catalog(), limit, r.options.Slots); loss != "" {
			source.warnings = []string{loss}
		}
	} else {
		at = timeline.At(r.flags.at)
		if err = awaitTime(ctx, a, at, r.options.Slots, r.Timeout); err == nil {
			err = checkTime(ctx, a, at, r.options.Slots)
		}
	}
	if err != nil {
		return source, errUnchanged(err)
	}
	r.image = a.Image(a.Catalog(), at, r.options.Slots)
	source.Image, source.origin = r.image, fmt.Sprintf("group %q, as it was at %v", a.Group, at)
	return source, nil
}

// beforeLoss keeps a restore of a lost shard from taking what the shard has held since: nothing.
func (r *restoreRun) beforeLoss(ctx context.Context, a *archive.Archive) (limit timeline.Time, why string) {
	limit = archive.Never
	group, err := r.latest(ctx)
	if err != nil || group.ID != a.GroupID || r.flags.slots == "" {
		return limit, "" // The restore fails by itself without a group.
	}
	for _, loss := range group.OpenLosses() {
		if shard := group.Shard(loss.Shard); shard == nil || slots.SetOf(shard.Slots...).Intersect(r.options.Slots).Len() == 0 {
			continue
		}
		for _, chain := range slices.Backward(a.Catalog().Chains) {
			if chain.Shard == loss.Shard && chain.End.Epoch < loss.Epoch {
				limit, why = min(limit, chain.End.At), fmt.Sprintf("That is the last time before the loss of shard %d. Choose another with --at.", loss.Shard)
				break
			}
		}
	}
	return limit, why
}

func latestTime(ctx context.Context, a *archive.Archive, c *archive.Catalog, limit timeline.Time, wanted slots.Set) (timeline.Time, error) {
	if c.Damage != nil {
		return 0, fmt.Errorf("%w\nThe times before that can still be restored with --at. See: holdfast archive list", c.Damage)
	}
	at, err := a.LatestSettled(ctx, c, limit, wanted)
	if err == nil && at == 0 {
		err = fmt.Errorf("%s has no time yet at which it holds those slots\nIts archiver has to finish a snapshot of each shard first", a)
	}
	return at, err
}

// awaitTime gives an archiver that is running the moment that it needs to reach a time.
func awaitTime(ctx context.Context, a *archive.Archive, at timeline.Time, wanted slots.Set, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for at.UTC().Before(deadline) && time.Now().Before(deadline) {
		c := a.Catalog()
		if latest, err := a.LatestSettled(ctx, c, archive.Never, wanted); err != nil || latest >= at || time.Since(c.Written) > liveArchive {
			return err
		}
		wakeup.Sleep(ctx, 5*pollInterval)
		if err := a.Refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkTime names the nearest times to one that cannot be restored.
func checkTime(ctx context.Context, a *archive.Archive, at timeline.Time, wanted slots.Set) error {
	c := a.Catalog()
	before, err := a.LatestSettled(ctx, c, at, wanted)
	if err != nil || before == at && at > 0 {
		return err
	}
	lines := []string{fmt.Sprintf("%s cannot be restored to %s", a, at.UTC().Format(time.RFC3339Nano))}
	if _, missing := c.Shares(at, archive.Whole); missing.Intersect(wanted).Len() < wanted.Len() && missing.Intersect(wanted).Len() > 0 {
		lines[0] += fmt.Sprintf(": it lacks slots %s then", missing.Intersect(wanted))
	}
	if before != 0 {
		lines = append(lines, fmt.Sprintf("The last time before that is %v", before))
	}
	windows := c.Windows(wanted)
	if i := slices.IndexFunc(windows, func(w archive.Window) bool { return w.From > at }); i >= 0 {
		lines = append(lines, fmt.Sprintf("The first time after that is %v", windows[i].From))
	} else if c.Damage != nil {
		lines = append(lines, c.Damage.Error())
	}
	return errors.New(strings.Join(append(lines, "See: holdfast archive list"), "\n"))
}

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
	for _, list := range []struct {
		format string
		names  []string
	}{
		{"The group gets these users of the archive: %s.", slices.Sorted(maps.Keys(in.users))},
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
		_, err = g.share(ctx, group, func(shared *topology.Shared) {
			maps.Copy(shared.Users, in.users)
			maps.Copy(shared.Settings, in.settings)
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

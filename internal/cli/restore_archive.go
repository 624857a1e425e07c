package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// An archive whose last entry is older than liveArchive has no archiver.
const liveArchive = 6 * time.Second

// straggling is how far the shards' logs may differ in their ends when a site is lost all at once.
const straggling = 2 * time.Second

// openArchive chooses the time to restore to.
func (r *restoreRun) openArchive(ctx context.Context, a *archive.Archive) (source restoreSource, err error) {
	if r.flags.at.IsZero() {
		r.at, source.warnings, err = r.chooseTime(ctx, a)
	} else {
		r.at = timeline.At(r.flags.at)
		if err = awaitTime(ctx, a, r.at, r.options.Slots, r.Timeout); err == nil {
			err = checkTime(ctx, a, r.at, r.options.Slots)
		}
	}
	if err != nil {
		return source, errUnchanged(err)
	}
	r.archive, r.image = a, a.Image(a.Catalog(), r.at, r.options.Slots)
	source.Image, source.origin = r.image, fmt.Sprintf("group %q, as it was at %v", a.Group, r.at)
	return source, nil
}

// recheck comes after the question, which may have been open for so long that the time has grown too old.
func (r *restoreRun) recheck(ctx context.Context) error {
	if r.archive == nil {
		return nil
	}
	err := r.archive.Refresh(ctx)
	if c := r.archive.Catalog(); err == nil && !c.Covers(r.at, r.options.Slots, archive.Whole) {
		err = fmt.Errorf("%s no longer has the time %v, which may have grown older than its --keep\n%s", r.archive, r.at, seeList(r.archive))
	}
	if err != nil {
		return errUnchanged(err)
	}
	return nil
}

func seeList(a *archive.Archive) string { return fmt.Sprint("See: holdfast archive list ", a) }

// chooseTime is for a restore without --at. Its remarks say what that time lacks.
func (r *restoreRun) chooseTime(ctx context.Context, a *archive.Archive) (at timeline.Time, remarks []string, err error) {
	c := a.Catalog()
	lost, err := r.lostChain(ctx, a)
	if err != nil {
		return 0, nil, err
	} else if lost != nil {
		at, err = latestTime(ctx, a, c, lost.End.At, r.options.Slots)
		return at, []string{fmt.Sprintf("That is the last time before the loss of shard %d. Choose another with --at.", lost.Shard)}, err
	}
	if at, err = latestTime(ctx, a, c, archive.Never, r.options.Slots); err != nil || r.flags.slots == "" {
		if err == nil {
			remarks, err = describeStragglers(ctx, a, at)
		}
		return at, remarks, err
	}
	for _, gap := range slices.Backward(gapsOf(c)) {
		if gap.Slots.Intersect(r.options.Slots).Len() > 0 {
			return at, []string{fmt.Sprintf("Shard %d had a gap before that: %s. For what it held until then, add --at %v.", gap.Shard, gap.Cause, timeline.At(gap.After))}, nil
		}
	}
	return at, nil, nil
}

// describeStragglers tells of writes that are lacking at the archive's last time, because that must suit all shards.
func describeStragglers(ctx context.Context, a *archive.Archive, last timeline.Time) ([]string, error) {
	chain, err := a.WritesBeyond(ctx, a.Catalog(), last, straggling)
	if err != nil || chain == nil {
		return nil, err
	} else if chain.End.At <= chain.Floor {
		return []string{fmt.Sprintf("The clock of shard %d was set back. Its writes since cannot be restored until that is past %v again.", chain.Shard, chain.Floor)}, nil
	}
	return []string{fmt.Sprintf("The archive has writes of shard %d up to %v, and no time after %v for all shards. A restore with --slots %v can go further.",
		chain.Shard, chain.End.At, last, chain.Unfinished())}, nil
}

// lostChain keeps a restore of a lost shard from taking what the shard has held since: nothing. It returns
// the chain that ended with the loss, or nil.
func (r *restoreRun) lostChain(ctx context.Context, a *archive.Archive) (lost *archive.Chain, _ error) {
	group, err := r.latest(ctx)
	if err != nil || group.ID != a.GroupID || r.flags.slots == "" {
		return nil, nil // The restore fails by itself without a group.
	}
	for _, loss := range group.OpenLosses() {
		chain := a.Catalog().EndedBefore(loss.Shard, loss.Epoch)
		if chain == nil {
			continue
		}
		switch its := chain.Unfinished().Intersect(r.options.Slots); {
		case its.Len() == 0:
		case its != r.options.Slots:
			return nil, fmt.Errorf("the loss of shard %d concerns only some of those slots, and the others would go back to its time too\n"+
				"Restore it by itself with --slots %v, or give a time with --at", loss.Shard, its)
		case lost == nil || chain.End.At < lost.End.At:
			lost = chain
		}
	}
	return lost, nil
}

func latestTime(ctx context.Context, a *archive.Archive, c *archive.Catalog, limit timeline.Time, wanted slots.Set) (timeline.Time, error) {
	if c.Damage != nil {
		return 0, fmt.Errorf("%w\nThe times before that can still be restored with --at. %s", c.Damage, seeList(a))
	}
	at, err := a.LatestSettled(ctx, c, limit, wanted)
	if err == nil && at == 0 {
		err = fmt.Errorf("%s has no time yet to restore to\nIts archiver has to finish a snapshot of each shard first", a)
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
	return errors.New(strings.Join(append(lines, seeList(a)), "\n"))
}

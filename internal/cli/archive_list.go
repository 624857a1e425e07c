package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/backup"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// archiveCommand is for a subcommand that reads an archive, and needs no group.
func archiveCommand(std streams, command *cobra.Command, run func(ctx context.Context, out streams, a *archive.Archive) (report any, err error)) *cobra.Command {
	var key keyFlag
	var asJSON bool
	key.addTo(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Args = cobra.ExactArgs(1)
	command.RunE = interruptible(func(ctx context.Context, args []string) error {
		a, err := key.open(ctx, args[0])
		if errors.Is(err, archive.ErrNoArchive) && !strings.Contains(args[0], "://") && backup.IsNamedBy(args[0]) {
			return fmt.Errorf("%w\nIt is a backup. See: holdfast check-file %s", err, args[0])
		} else if err != nil {
			return err
		}
		text := std
		if asJSON {
			text.out = io.Discard
		}
		report, err := run(ctx, text, a)
		if asJSON && report != nil {
			return cmp.Or(std.printJSON(report), err)
		}
		return err
	})
	return command
}

// An archiveListing is what archive list prints with --json. Its fields are a promise to scripts.
type archiveListing struct {
	Group     string           `json:"group"`
	Encrypted bool             `json:"encrypted"`
	Windows   []listedWindow   `json:"restorable"`
	Verified  time.Time        `json:"verified,omitzero"`
	Flushes   []listedFlush    `json:"flushes"`
	Gaps      []listedGap      `json:"gaps"`
	Snapshots []listedSnapshot `json:"snapshots"`
}

type listedWindow struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

type listedFlush struct {
	At     time.Time          `json:"at"`
	What   string             `json:"what"`
	Shards []topology.ShardID `json:"shards"`
	More   int                `json:"more,omitempty"`
}

// A listedGap begins after the last time to which its slots can be restored.
type listedGap struct {
	After time.Time        `json:"after"`
	Shard topology.ShardID `json:"shard"`
	Slots slots.Set        `json:"slots"`
	Cause string           `json:"cause"`
}

type listedSnapshot struct {
	At    time.Time        `json:"at"`
	Shard topology.ShardID `json:"shard"`
	Keys  int64            `json:"keys"`
	Bytes int64            `json:"bytes"`
}

func newArchiveList(std streams) *cobra.Command {
	command := &cobra.Command{
		Use:     "list DEST",
		Short:   "Show the times to which an archive can be restored, and its flushes and gaps",
		Example: "  holdfast archive list s3://backups/shop",
	}
	return archiveCommand(std, command, func(ctx context.Context, out streams, a *archive.Archive) (any, error) {
		c := a.Catalog()
		listing := archiveListing{
			Group: a.Group, Encrypted: a.Encrypted(), Verified: c.Checked.At.UTC(),
			Windows: []listedWindow{}, Flushes: flushesOf(c), Gaps: gapsOf(c), Snapshots: snapshotsOf(c),
		}
		for _, window := range c.Windows(archive.AllSlots()) {
			last, err := a.LatestSettled(ctx, c, window.To, archive.AllSlots())
			if err != nil {
				return nil, err
			} else if last >= window.From {
				listing.Windows = append(listing.Windows, listedWindow{window.From.UTC(), last.UTC()})
			}
		}
		var remarks []string
		if last := len(listing.Windows) - 1; last >= 0 {
			var err error
			if remarks, err = describeStragglers(ctx, a, timeline.At(listing.Windows[last].To)); err != nil && !archive.IsDamage(err) {
				return nil, err
			}
		}
		return listing, cmp.Or(listing.print(out, remarks), c.Damage)
	})
}

// flushesOf makes one of those that the shards have each run at about the same time.
func flushesOf(c *archive.Catalog) []listedFlush {
	flushes := []listedFlush{}
	for _, event := range slices.SortedStableFunc(slices.Values(c.Events), func(a, b archive.Event) int { return cmp.Compare(a.At, b.At) }) {
		if last := len(flushes) - 1; last >= 0 && flushes[last].What == event.What && !slices.Contains(flushes[last].Shards, event.Shard) &&
			event.At.UTC().Sub(flushes[last].At) < time.Second {
			flushes[last].Shards, flushes[last].More = append(flushes[last].Shards, event.Shard), max(flushes[last].More, event.More)
			slices.Sort(flushes[last].Shards)
		} else {
			flushes = append(flushes, listedFlush{event.At.UTC(), event.What, []topology.ShardID{event.Shard}, event.More})
		}
	}
	return flushes
}

func gapsOf(c *archive.Catalog) []listedGap {
	gaps := []listedGap{}
	latest := c.Latest(archive.Never, archive.AllSlots(), archive.LogOnly)
	for i, chain := range c.Chains {
		gap := listedGap{chain.End.At.UTC(), chain.Shard, chain.Unfinished(), "the shard was removed before the archive had the rest of its log"}
		next := slices.IndexFunc(c.Chains[i+1:], func(later *archive.Chain) bool { return later.Shard == chain.Shard })
		if next >= 0 {
			gap.Cause = c.Chains[i+1+next].Cause
		}
		if gap.Slots.Len() > 0 && (next >= 0 || max(chain.End.At, chain.Floor) < latest) {
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

func snapshotsOf(c *archive.Catalog) []listedSnapshot {
	snapshots := []listedSnapshot{}
	for _, chain := range c.Chains {
		for _, base := range chain.Bases {
			if base.Snapshot != "" {
				snapshots = append(snapshots, listedSnapshot{base.At.UTC(), chain.Shard, base.Keys, base.StoredBytes})
			}
		}
	}
	slices.SortStableFunc(snapshots, func(a, b listedSnapshot) int { return a.At.Compare(b.At) })
	return snapshots
}

func (l *archiveListing) print(out streams, remarks []string) error {
	at := func(t time.Time) string { return timeline.At(t).String() }
	if len(l.Windows) == 0 {
		out.printf("The archive of group %q cannot be restored to any time yet.\n", l.Group)
	} else {
		out.printf("The archive of group %q can be restored to any time:\n", l.Group)
	}
	rows, flush := out.table()
	for _, window := range l.Windows {
		rows.printf("  from %s to %s\n", at(window.From), at(window.To))
	}
	for _, remark := range remarks {
		rows.printf("%s\n", remark)
	}
	if !l.Verified.IsZero() {
		rows.printf("Its archiver has read it back up to %s.\n", at(l.Verified))
	}
	if len(l.Flushes) > 0 {
		rows.printf("\nFlushes. A restore --at the time of one has everything before it.\n")
	}
	for _, f := range l.Flushes {
		more := ""
		if f.More > 0 {
			more = fmt.Sprintf(", and %d more soon after", f.More)
		}
		rows.printf("  %s\t%s\ton shard %s%s\n", at(f.At), f.What, strings.ReplaceAll(strings.Trim(fmt.Sprint(f.Shards), "[]"), " ", ", "), more)
	}
	if len(l.Gaps) > 0 {
		rows.printf("\nGaps. A restore of those --slots can go up to the time at which one begins.\n")
	}
	for _, gap := range l.Gaps {
		rows.printf("  %s\tshard %d\tslots %s\t%s\n", at(gap.After), gap.Shard, gap.Slots, gap.Cause)
	}
	if len(l.Snapshots) > 0 {
		rows.printf("\nSnapshots:\n")
	}
	for _, s := range l.Snapshots {
		rows.printf("  %s\tshard %d\t%s\t%s\n", at(s.At), s.Shard, plural(int(s.Keys), "key"), health.ByteSize(s.Bytes))
	}
	return flush()
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/backup"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

type restoreFlags struct {
	slots, match string
	exact        bool
	merge        mergeFlag
	// These are for an archive.
	atText           string
	at               time.Time
	follow, keysOnly bool
	key              keyFlag
}

func newRestore(std streams) *cobra.Command {
	var flags restoreFlags
	command := &cobra.Command{
		Use:   "restore SOURCE…",
		Short: "Load a backup or an archive, or a part of one, into a group of any number of shards",
		Long: "Load a backup or an archive, or a part of one, into a group of any number of shards.\n" +
			"SOURCE is its directory or s3://bucket/prefix. It may also be RDB files, or a directory or prefix of them.\n" +
			"It reads all files before it writes anything, and returns when every in-sync replica has the data.\n" +
			"With --slots or --match it restores only those keys, into a group that may be in use, and changes nothing else.",
		Example: "  holdfast restore /var/backups/holdfast/monday\n" +
			"  holdfast restore export-0001.rdb export-0002.rdb\n" +
			"  holdfast restore s3://backups/shop --at 2027-01-02T15:04:05Z\n" +
			"  holdfast restore /var/backups/holdfast/monday --slots 5461-10922\n" +
			"  holdfast restore /var/backups/holdfast/monday --match 'cart:*' --exact",
		Args: cobra.MinimumNArgs(1),
	}
	command.Flags().StringVar(&flags.slots, "slots", "", "restore only the keys of these slots, as in 0-99,200")
	command.Flags().StringVar(&flags.match, "match", "", "restore only the keys that match this pattern, as KEYS takes it")
	command.Flags().BoolVar(&flags.exact, "exact", false, "with --slots or --match, first delete the group's own keys in that part")
	command.Flags().StringVar(&flags.atText, "at", "", "restore an archive to this `time`, as in 2027-01-02T15:04:05Z, and not to its last")
	command.Flags().BoolVar(&flags.follow, "follow", false, "keep the group a standby of the archive, closed to writes until holdfast promote")
	command.Flags().BoolVar(&flags.keysOnly, "keys-only", false, "take no users and no settings from an archive")
	flags.key.addTo(command)
	flags.merge.addTo(command)
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		options, err := flags.options(command.Flags().Changed)
		if err != nil {
			return err
		}
		options.Latest = c.latest
		run := restoreRun{change: c, flags: flags, options: options}
		switch a, absent := flags.key.open(ctx, c.args[0]); {
		case absent == nil && len(c.args) > 1:
			return usagef("%s is an archive, which is restored by itself", a)
		case absent == nil && flags.follow:
			return run.follow(ctx, a)
		case absent == nil:
			run.source, err = run.openArchive(ctx, a)
		case !errors.Is(absent, archive.ErrNoArchive):
			return errUnchanged(absent)
		case flags.follow || !flags.at.IsZero():
			return fmt.Errorf("%w\n--at and --follow need one, as holdfast archive keeps it", absent)
		default:
			run.source, err = run.openFiles(ctx)
		}
		if err != nil {
			return err
		}
		if err := run.prepare(ctx); err != nil {
			return err
		}
		if err := c.approve(ctx); err != nil {
			return err
		}
		if err := run.recheck(ctx); err != nil {
			return err
		}
		if err := run.carryOut(ctx); err != nil {
			return err
		}
		if err := run.takeInheritance(ctx); err != nil {
			return err
		}
		return c.done("Restored %s; %d had expired.", plural(int(run.progress.Restored.Load()), "key"), run.progress.Expired.Load())
	})
}

// options are Live exactly if a part is asked for. An empty value, as from a variable that is not set, selects no part.
func (f *restoreFlags) options(given func(flag string) bool) (transfer.RestoreOptions, error) {
	options := transfer.RestoreOptions{Selection: transfer.Everything(), Exact: f.exact, Live: given("slots") || given("match")}
	if options.Match = []byte(f.match); given("match") && f.match == "" {
		return options, usagef("--match needs a pattern")
	}
	if given("slots") {
		if err := options.Slots.UnmarshalText([]byte(f.slots)); err != nil {
			return options, usagef("--slots: %w", err)
		} else if options.Slots.Len() == 0 {
			return options, usagef("--slots needs ranges, as in 0-99,200")
		}
	}
	if f.follow && (options.Live || bool(f.merge) || given("at")) {
		return options, usagef("--follow takes the whole archive into an empty group, so it goes with none of --at, --slots, --match and --merge")
	}
	if given("at") {
		var err error
		if f.at, err = time.Parse(time.RFC3339Nano, f.atText); err != nil || f.at.Unix() <= 0 {
			return options, usagef("--at needs a time after 1970 with its zone, as in 2027-01-02T15:04:05Z or 2027-01-02T16:04:05.250+01:00, and not %q", f.atText)
		}
	}
	if f.exact && !options.Live {
		return options, usagef("--exact needs --slots or --match. To replace every key, add --match '*'")
	}
	return options, nil
}

// A restoreSource is what a restore reads.
type restoreSource struct {
	transfer.Image
	// origin goes into the plan, as in "Restore 5 keys of ORIGIN, into 2 shards".
	origin string
	// warnings follow that line.
	warnings []string
}

type restoreRun struct {
	*change
	flags   restoreFlags
	options transfer.RestoreOptions
	source  restoreSource
	// image is that source, if it is an archive at a time.
	image   *archive.Image
	archive *archive.Archive
	at      timeline.Time
	// prepare sets group, and keys to about how many will be written.
	group    transfer.Group
	keys     int64
	progress transfer.Progress
}

// openFiles takes a backup, or RDB files. The Image may leave out what is not in the options' slots.
func (r *restoreRun) openFiles(ctx context.Context) (restoreSource, error) {
	files, err := backup.Open(ctx, r.args...)
	if err != nil {
		return restoreSource{}, err
	}
	source := restoreSource{Image: files, origin: plural(len(files.Paths()), "RDB file")}
	if manifest := files.Manifest; manifest != nil {
		source.origin = fmt.Sprintf("group %q, saved at %s", manifest.Group, manifest.Created.Format(time.RFC3339))
		source.warnings = manifest.Warnings
	}
	return source, files.Narrow(r.options.Slots)
}

// prepare verifies the source, states the plan, and refuses what would not fit.
func (r *restoreRun) prepare(ctx context.Context) error {
	if r.options.Live {
		return r.preparePart(ctx)
	}
	group, own, err := r.steadyAndOpen(ctx, r.options.Slots)
	if err != nil {
		return err
	} else if own > 0 && !r.flags.merge {
		return fmt.Errorf("%w\nTo bring back only a lost shard or some keys, use --slots or --match", r.flags.merge.plan(r.change, own))
	}
	facts, err := r.source.Verify(ctx)
	if err != nil {
		return errUnchanged(err)
	}
	r.group, r.keys = group, facts.Keys
	r.planRestore(len(group.Shards))
	r.planInheritance(ctx)
	if err := r.flags.merge.plan(r.change, own); err != nil {
		return err
	}
	// The facts are bounds. Only if those leave a doubt is the source read once more.
	if err := r.checkRoom(ctx, group, facts.Of); !errors.Is(err, errNoRoom) && group.CheckDB(facts.LastDB) == nil {
		return err
	}
	measure, err := transfer.MeasureImage(ctx, r.source, r.options)
	if err == nil {
		err = group.CheckDB(measure.LastDB)
	}
	if err != nil {
		return errUnchanged(err)
	}
	return r.checkRoom(ctx, group, measure.Of)
}

func errUnchanged(cause error) error { return fmt.Errorf("nothing was changed: %w", cause) }

func (r *restoreRun) planRestore(shards int) {
	what := plural(int(r.keys), "key")
	if r.image != nil && !r.options.Live {
		what = "all keys" // Only a replay could count them.
	}
	r.plan("Restore %s of %s, into %s of group %q.", what, r.source.origin, plural(shards, "shard"), r.group.Name)
	for _, warning := range r.source.warnings {
		r.plan("%s", warning)
	}
}

// carryOut returns once the group has the keys and, unless they are only a part, the function libraries.
func (r *restoreRun) carryOut(ctx context.Context) error {
	stop := countKeys(r.streams, "Restored", r.keys, &r.progress.Restored)
	libraries, err := r.group.Restore(ctx, r.source, r.options, &r.progress)
	if stop(); err == nil && !r.options.Live && len(libraries) > 0 {
		// Masters may have changed meanwhile.
		if r.group.Group, err = r.latest(ctx); err == nil {
			err = r.addLibraries(ctx, r.group, libraries)
		}
	}
	switch changed := r.progress.Changed.Load(); {
	case err == nil:
		return nil
	case r.options.Live && changed:
		return fmt.Errorf("%w\nOnly some of the part is restored. To finish, run the same command again", err)
	default:
		return errPartial(err, changed)
	}
}

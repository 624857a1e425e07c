package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/backup"
	"github.com/holdfast-kv/holdfast/internal/persist/aof"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// mostDatabases is the most that a node can be given.
const mostDatabases = 1024

func newCheckFile(std streams) *cobra.Command {
	var r repair
	command := &cobra.Command{
		Use:   "check-file PATH",
		Short: "Verify a snapshot, an append-only file or a backup",
		Long: "Verify a snapshot or an append-only file, and on request cut off a damaged end or accept an edit.\n" +
			"PATH is an RDB file, a manifest, its directory, or a single append-only file.\n" +
			"For a backup it is the directory, its manifest.json, or s3://bucket/prefix.\n" +
			"It loads snapshots into memory, and checks the form of commands without running them.\n" +
			"Stop the node before you use --fix or --accept-edit.",
		Example: "  holdfast check-file dump.rdb\n  holdfast check-file appendonlydir --fix\n  holdfast check-file appendonlydir --accept-edit",
		Args:    cobra.ExactArgs(1),
		RunE: interruptible(func(ctx context.Context, args []string) error {
			if _, err := os.Stat(filepath.Join(args[0], archive.ManifestName)); err == nil {
				return usagef("%s is an archive. Check it with: holdfast archive verify %[1]s", args[0])
			} else if !backup.IsNamedBy(args[0]) {
				return r.run(ctx, std, args[0])
			} else if r.fix || r.acceptEdit {
				return usagef("--fix and --accept-edit are for an append-only file, and %s is a backup", args[0])
			}
			return checkBackup(ctx, std, args[0])
		}),
	}
	command.Flags().BoolVar(&r.fix, "fix", false, "cut an append-only file where its damage or its padding begins")
	command.Flags().BoolVar(&r.acceptEdit, "accept-edit", false, "take an append-only file that was changed on purpose as it is now")
	command.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask before changing a file")
	return command
}

// checkFile returns what is in a file that is sound. If unverified, it need only be well formed.
func checkFile(ctx context.Context, parts []aof.Part, unverified bool) (content string, paddingBytes int64, err error) {
	keys := 0
	// A snapshot is an append-only file with a base and no commands.
	loaded, err := aof.Load(parts, aof.Sink{
		Unverified: unverified,
		Snapshot: func(r *bufio.Reader) (log.Point, error) {
			data := keyspace.New(mostDatabases, false)
			defer data.Close()
			_, err := rdb.Load(r, data, rdb.Options{Encoding: &config.Default[config.Node]().Encoding})
			keys += data.Size(keyspace.AllStripes)
			return log.Point{}, err
		},
		Apply:    func(db int, _ []resp.Command) (int, error) { return db, nil },
		Progress: func(int) error { return ctx.Err() },
	})
	if err == nil && len(parts) == 1 && aof.Size(parts) == 0 && strings.HasSuffix(parts[0].Path, ".rdb") {
		err = fmt.Errorf("%s is empty", parts[0].Path)
	}
	return fmt.Sprintf("%s and %s in %s", plural(keys, "key"), plural(int(loaded.Commands), "command"), plural(len(parts), "file")), loaded.PaddingBytes, err
}

// partsAt also returns the manifest, if there is one. An increment stands for all that is listed with it.
func partsAt(path string) (parts []aof.Part, manifest string, err error) {
	manifests, err := manifestsIn(path)
	switch {
	case err == nil && len(manifests) != 1:
		return nil, "", usagef("%s holds %s: name a file", path, plural(len(manifests), "manifest"))
	case err == nil:
		path = manifests[0]
	case strings.HasSuffix(path, ".aof"):
		manifests, _ = manifestsIn(filepath.Dir(path)) // Without one, the file stands alone.
		for _, manifest := range manifests {
			parts, _ := aof.ReadManifest(manifest)
			if slices.ContainsFunc(parts, func(part aof.Part) bool { return part.Path == filepath.Clean(path) }) {
				return parts, manifest, nil
			}
		}
	}
	if !strings.HasSuffix(path, aof.ManifestSuffix) {
		return []aof.Part{{Path: path}}, "", nil
	}
	parts, err = aof.ReadManifest(path)
	return parts, path, err
}

func manifestsIn(dir string) (manifests []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, aof.ManifestSuffix) && !strings.HasPrefix(name, disk.TempPrefix) {
			manifests = append(manifests, filepath.Join(dir, name))
		}
	}
	return manifests, err
}

// A repair is what check-file may do to an append-only file.
type repair struct {
	fix, acceptEdit, yes bool
}

func (r repair) run(ctx context.Context, std streams, path string) error {
	parts, manifest, err := partsAt(path)
	if err != nil {
		return err
	}
	content, paddingBytes, err := checkFile(ctx, parts, false)
	damage, damaged := errors.AsType[*aof.Damage](err)
	switch {
	case err == nil:
		std.printf("%s is sound: %s\n", path, content)
		// An end that was cut by hand after a kill, or an edit of an older release's file, leaves no trace.
		if !r.acceptEdit {
			return r.cutPadding(ctx, std, parts[len(parts)-1], paddingBytes)
		}
	case !damaged:
		return err
	case r.acceptEdit:
		std.printf("%v\n", damage)
		_, _, err = checkFile(ctx, parts, true)
		if damage, damaged = errors.AsType[*aof.Damage](err); err != nil && !damaged {
			return err
		}
	}
	if r.acceptEdit && manifest == "" {
		return usagef("--accept-edit needs the manifest of an append-only file, or its directory")
	}
	if damage != nil {
		if err := r.offerCut(std, damage); err != nil {
			return err
		}
	}
	disown := r.acceptEdit || !damage.Torn
	if disown {
		std.printf("The data will count as no replica's or master's history, so the next sync is a full one.\n")
	}
	if err := std.confirm(ctx, r.yes); err != nil {
		return err
	}
	if disown && manifest != "" {
		kept, err := aof.Repair(disk.OS{}, manifest, damage)
		if err == nil {
			std.printf("%s is sound now. The increments as they were are in %s.\n", path, kept)
		}
		return err
	}
	if err = (disk.OS{}).Truncate(damage.Path, damage.Good); err == nil && disown {
		err = aof.Disown(disk.OS{}, damage.Path)
	}
	if err == nil {
		std.printf("%s was cut to %s.\n", damage.Path, plural(int(damage.Good), "byte"))
	}
	return err
}

// cutPadding makes the sound files of a node that was killed fit for other servers, if that was asked for.
func (r repair) cutPadding(ctx context.Context, std streams, last aof.Part, paddingBytes int64) error {
	if paddingBytes == 0 {
		return nil
	}
	std.printf("It ends in %s of padding, which Redis and Valkey refuse.\n", plural(int(paddingBytes), "byte"))
	if !r.fix {
		std.printf("To cut that off, make sure that the node has stopped, and add --fix.\n")
		return nil
	}
	size := aof.Size([]aof.Part{last}) - paddingBytes
	err := std.confirm(ctx, r.yes)
	if err == nil {
		err = disk.OS{}.Truncate(last.Path, size)
	}
	if err == nil {
		std.printf("%s was cut to %s.\n", last.Path, plural(int(size), "byte"))
	}
	return err
}

// offerCut returns nil if the damage can be cut off, and that was asked for.
func (r repair) offerCut(std streams, damage *aof.Damage) error {
	loss := plural(int(damage.Size-damage.Good), "byte")
	if !damage.Torn {
		loss += ", which may hold acknowledged writes"
	}
	var err error = damage
	if errors.Is(damage, aof.ErrAltered) {
		err = fmt.Errorf("%w\nIf it was changed on purpose, add --accept-edit", damage)
	}
	switch {
	case !damage.Last:
		return fmt.Errorf("%w\nLater files build on it, so cutting it would not help. Keep these files, and start the node on another directory: from its master, or from a backup.", err)
	case damage.Good == damage.Size:
		return err
	case damage.Good == 0 && !damage.Torn && !errors.Is(damage, aof.ErrAltered):
		return fmt.Errorf("%w\nIt does not start like a snapshot or an append-only file, so nothing was cut. Check that it is the file you meant.", err)
	case !r.fix:
		return fmt.Errorf("%w\nTo cut off the last %s, keep a copy of the file, and add --fix", err, loss)
	}
	std.printf("%v\nCut off the last %s.\n", damage, loss)
	return nil
}

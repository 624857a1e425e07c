package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/aof"
	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/disk"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/rdb"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

// mostDatabases is the most that a node can be given.
const mostDatabases = 1024

func newCheckFile(std streams) *cobra.Command {
	var fix, yes bool
	command := &cobra.Command{
		Use:   "check-file PATH",
		Short: "Verify a snapshot or an append-only file",
		Long: "Verify a snapshot or an append-only file, and on request cut off a damaged end.\n" +
			"PATH is an RDB file, a manifest, its directory, or a single append-only file.\n" +
			"It loads snapshots into memory, and checks the form of commands without running them.\n" +
			"Stop the node before you use --fix.",
		Example: "  holdfast check-file dump.rdb\n  holdfast check-file appendonlydir --fix",
		Args:    cobra.ExactArgs(1),
		RunE: interruptible(func(ctx context.Context, args []string) error {
			err := checkFile(ctx, std, args[0])
			if damage, ok := errors.AsType[*aof.Damage](err); ok {
				return offerCut(ctx, std, damage, fix, yes)
			}
			return err
		}),
	}
	command.Flags().BoolVar(&fix, "fix", false, "cut an append-only file where its damage begins")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before cutting")
	return command
}

func checkFile(ctx context.Context, std streams, path string) error {
	parts, err := partsAt(path)
	if err != nil {
		return err
	}
	keys := 0
	// A snapshot is an append-only file with a base and no commands.
	loaded, err := aof.Load(parts, aof.Sink{
		Snapshot: func(r *bufio.Reader) (log.Point, error) {
			data := keyspace.New(mostDatabases, false)
			defer data.Close()
			_, err := rdb.Load(r, data, rdb.Options{Encoding: &config.Default[config.Node]().Encoding})
			for db := range data.Databases() {
				keys += data.Count(db, keyspace.AllStripes).Keys
			}
			return log.Point{}, err
		},
		Apply:    func(db int, _ []resp.Command) (int, error) { return db, nil },
		Progress: func(int) error { return ctx.Err() },
	})
	if err == nil && len(parts) == 1 && aof.Size(parts) == 0 && strings.HasSuffix(path, ".rdb") {
		err = fmt.Errorf("%s is empty", path)
	}
	if err == nil {
		std.printf("%s is sound: %s and %s in %s\n", path, plural(keys, "key"), plural(int(loaded.Commands), "command"), plural(len(parts), "file"))
	}
	return err
}

func partsAt(path string) ([]aof.Part, error) {
	entries, err := os.ReadDir(path)
	switch {
	case err != nil && strings.HasSuffix(path, aof.ManifestSuffix):
		return aof.ReadManifest(path)
	case err != nil:
		return []aof.Part{{Path: path}}, nil
	}
	var manifests []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, aof.ManifestSuffix) && !strings.HasPrefix(name, disk.TempPrefix) {
			manifests = append(manifests, filepath.Join(path, name))
		}
	}
	if len(manifests) != 1 {
		return nil, usagef("%s holds %s: name a file", path, plural(len(manifests), "manifest"))
	}
	return aof.ReadManifest(manifests[0])
}

func offerCut(ctx context.Context, std streams, damage *aof.Damage, fix, yes bool) error {
	loss := plural(int(damage.Size-damage.Good), "byte")
	if !damage.Torn {
		loss += ", which may hold acknowledged writes"
	}
	switch {
	case !damage.Last:
		return fmt.Errorf("%w\nLater files build on it, so cutting it would not help. Restore it from a backup.", damage)
	case damage.Good == 0 && !damage.Torn:
		return fmt.Errorf("%w\nIt does not start like a snapshot or an append-only file, so there is nothing to keep.", damage)
	case !fix:
		return fmt.Errorf("%w\nTo cut off the last %s, add --fix", damage, loss)
	}
	std.printf("%v\nCut off the last %s.\n", damage, loss)
	if err := std.confirm(ctx, yes); err != nil {
		return err
	}
	if err := (disk.OS{}).Truncate(damage.Path, damage.Good); err != nil {
		return err
	}
	std.printf("%s now has %s.\n", damage.Path, plural(int(damage.Good), "byte"))
	return nil
}

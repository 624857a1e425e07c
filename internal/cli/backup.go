package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/move/backup"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
)

func newBackup(std streams) *cobra.Command {
	var nodes []string
	command := &cobra.Command{
		Use:   "backup DEST",
		Short: "Save every shard to a directory or a bucket, while clients go on",
		Long: "Save every shard to a directory or a bucket, while clients go on.\n" +
			"DEST is a directory or s3://bucket/prefix, and must be empty or absent. It gets an RDB file for each shard, and a manifest.\n" +
			"It needs no quorum. If a shard has no master within --timeout, it saves what it can, says what is missing, and exits with 3.",
		Example:     "  holdfast backup /var/backups/holdfast/monday\n  holdfast backup s3://backups/holdfast/monday",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{nodesSuffice: "yes"},
	}
	command.Flags().StringSliceVar(&nodes, "nodes", nil, "any of the group's nodes, as host:port, in case no sentinel answers")
	return viewCommand(std, command, func(ctx context.Context, v *view) error {
		store, err := destination.Open(v.args[0])
		if err != nil {
			return err
		} else if err := backup.CheckEmpty(ctx, store); err != nil {
			return err
		}
		saver := backup.Saver{Store: store, Dialer: v.dialer, Look: newLookout(v, nodes).look}
		manifest, err := saver.Save(ctx)
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		if !v.asJSON {
			v.printf("Saved %s in %s.\n", plural(int(manifest.Keys()), "key"), v.args[0])
		} else if err := v.printJSON(manifest); err != nil {
			return err
		}
		return reportShortfall(manifest)
	})
}

// reportShortfall returns nil for a backup that keeps every promise.
func reportShortfall(manifest *backup.Manifest) error {
	lines := manifest.Warnings
	if err := manifest.Lacks(transfer.Everything().Slots); err != nil {
		lines = append([]string{err.Error()}, lines...)
	} else if len(lines) > 0 {
		lines = append([]string{"the backup has every slot, with these warnings:"}, lines...)
	} else {
		return nil
	}
	printError(errors.New(strings.Join(lines, "\n")))
	return exitCode(exitIncomplete)
}

// checkBackup is check-file for a backup, and for RDB files in a bucket.
func checkBackup(ctx context.Context, std streams, address string) error {
	files, err := backup.Open(ctx, address)
	if err != nil {
		return err
	}
	facts, err := files.Verify(ctx)
	if err != nil {
		return err
	}
	std.printf("%s is sound: %s in %s\n", address, plural(int(facts.Keys), "key"), plural(len(files.Paths()), "file"))
	if files.Manifest == nil {
		return nil
	}
	return reportShortfall(files.Manifest)
}

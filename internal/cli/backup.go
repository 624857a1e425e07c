package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/backup"
)

func newBackup(std streams) *cobra.Command {
	command := &cobra.Command{
		Use:   "backup DIR",
		Short: "Save every shard to a directory, while clients go on",
		Long: "Save every shard to a directory, while clients go on.\n" +
			"DIR must be empty or absent. It gets an RDB file for each shard, and a manifest.",
		Example: "  holdfast backup /var/backups/holdfast/monday",
		Args:    cobra.ExactArgs(1),
	}
	return viewCommand(std, command, func(ctx context.Context, v *view) error {
		dir := v.args[0]
		if err := backup.CheckEmpty(dir); err != nil {
			return err
		}
		group, keys, err := v.steady(ctx)
		if err != nil {
			return err
		}
		if !v.asJSON {
			v.printf("Saving %s, with about %s.\n", plural(len(group.Shards), "shard"), plural(int(keys), "key"))
		}
		saved, err := backup.Group{Group: group}.BackUp(ctx, dir, func() (*topology.Group, error) { return v.latest(ctx) })
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		if v.asJSON {
			return v.printJSON(saved)
		}
		v.printf("Saved %s in %s.\n", plural(int(saved.Keys()), "key"), dir)
		return nil
	})
}

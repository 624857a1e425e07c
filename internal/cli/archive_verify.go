package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
)

// maxNamedDamage bounds the objects that an error names.
const maxNamedDamage = 100

// An archiveVerdict is what archive verify prints with --json. Its fields are a promise to scripts.
type archiveVerdict struct {
	Objects int `json:"objects"`
	// Damaged counts the objects that are damaged or missing, and Damage names the first of them.
	Damaged int      `json:"damaged"`
	Damage  []string `json:"damage"`
	// At is the latest time, which has been replayed, and Keys how many a restore to it would bring.
	At   time.Time `json:"at,omitzero"`
	Keys int64     `json:"keys"`
}

func newArchiveVerify(std streams) *cobra.Command {
	command := &cobra.Command{
		Use:     "verify DEST",
		Short:   "Read every object of an archive, and replay it to its latest time",
		Example: "  holdfast archive verify s3://backups/shop",
	}
	return archiveCommand(std, command, func(ctx context.Context, out streams, a *archive.Archive) (any, error) {
		for {
			c, verdict := a.Catalog(), archiveVerdict{Damage: []string{}}
			if err := verdict.reach(ctx, a, c); err != nil {
				return nil, err
			} else if verdict.Damaged == 0 {
				out.printf("All %s are sound. A restore to %s brings %s.\n", plural(verdict.Objects, "object"), verdict.At.Format(time.RFC3339Nano), plural(int(verdict.Keys), "key"))
				return verdict, nil
			}
			// An archiver may have deleted what had grown too old meanwhile.
			if err := a.Refresh(ctx); err != nil || a.Catalog().Horizon == c.Horizon {
				return verdict, errors.Join(fmt.Errorf("%s has %s:\n%s", a, plural(verdict.Damaged, "bad object"), strings.Join(verdict.Damage, "\n")), err)
			}
		}
	})
}

func (v *archiveVerdict) note(damage error) {
	if damage == nil || slices.Contains(v.Damage, damage.Error()) {
		return
	}
	if v.Damaged++; len(v.Damage) < maxNamedDamage {
		v.Damage = append(v.Damage, damage.Error())
	}
}

func (v *archiveVerdict) reach(ctx context.Context, a *archive.Archive, c *archive.Catalog) (err error) {
	v.note(c.Damage)
	if v.Objects, err = a.CheckAll(ctx, c, v.note); err != nil || v.Damaged > 0 {
		return err
	}
	if err = v.replay(ctx, a, c); archive.IsDamage(err) {
		v.note(err)
		return nil
	}
	return err
}

func (v *archiveVerdict) replay(ctx context.Context, a *archive.Archive, c *archive.Catalog) error {
	at, err := latestTime(ctx, a, c, archive.Never, archive.AllSlots())
	if err != nil {
		return err
	}
	image := a.Image(c, at, archive.AllSlots())
	if _, err := image.Verify(ctx); err != nil {
		return err
	}
	measure, err := transfer.MeasureImage(ctx, image, transfer.RestoreOptions{Selection: transfer.Everything()})
	if err == nil {
		v.At, v.Keys = at.UTC(), measure.Keys
	}
	return err
}

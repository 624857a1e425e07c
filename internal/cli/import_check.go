package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/move/importer"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file has what an import checks before and after it copies.

// chooseMethod turns to a scan if the source refuses PSYNC.
func (r *importRun) chooseMethod(ctx context.Context) error {
	if !r.scan {
		err := r.source.CheckSync(ctx)
		switch {
		case err != nil && !importer.IsRefusal(err):
			return err
		case err != nil && r.follow:
			return fmt.Errorf("%w\nWithout PSYNC there is no log to follow. Stop the source's writers, and leave out --follow", err)
		case err != nil:
			r.plan("The source gives no log: %v.", err)
			r.scan = true
		}
	}
	if r.scan {
		r.plan("Copy by SCAN and DUMP. That shows no single moment, may miss the writes made meanwhile, and cannot --follow, so stop the source's writers first.")
	} else if !r.verify {
		return nil
	}
	if err := r.source.CheckScan(ctx); err != nil {
		return fmt.Errorf("%w\nA scan, and --verify, need SCAN, DUMP and PTTL\nNo key was written", err)
	}
	return nil
}

// survey returns all that is sure to stop the import and, in a dry run, what is likely to.
// With resumes, the group has been found fit before, and holds a part of the data.
func (r *importRun) survey(ctx context.Context, resumes, keepsOthers bool) error {
	dry := r.outcome.DryRun
	var obstacles, otherTypes []string
	if err := r.source.FitsDatabases(r.group); err != nil {
		obstacles = append(obstacles, err.Error())
	}
	// A snapshot shows what no key's type does, such as the data that a module keeps for itself.
	readsSnapshot := dry && !r.scan && r.source.HasModules()
	if dry || !resumes && r.source.MayHaveOtherTypes() {
		var err error
		if otherTypes, err = r.source.OtherTypes(ctx); importer.IsRefusal(err) {
			r.plan("The types of the keys cannot be listed: %v.", err)
			readsSnapshot = dry && !r.scan
		} else if err != nil {
			return err
		}
		obstacles = append(obstacles, otherTypes...)
	}
	if !r.scan {
		commands, err := r.source.OtherCommands(ctx, keepsOthers)
		if importer.IsRefusal(err) {
			r.plan("The source's commands cannot be listed: %v.", err)
		} else if err != nil {
			return err
		}
		for _, line := range commands {
			if dry {
				obstacles = append(obstacles, line)
			} else {
				r.plan("%s The import stops if it comes again.", line)
			}
		}
	}
	if !resumes && (dry || len(obstacles) == 0) {
		if err := r.checkSize(ctx, r.scan || len(otherTypes) > 0, readsSnapshot && len(otherTypes) == 0); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			obstacles = append(obstacles, err.Error())
		}
	}
	if len(obstacles) == 0 {
		return nil
	}
	return fmt.Errorf("the import would not finish\n%s\nNo key was written", strings.Join(obstacles, "\n"))
}

// checkSize measures the source's keys if it must, or if the source's own account of its memory leaves doubt.
func (r *importRun) checkSize(ctx context.Context, scan, must bool) error {
	err := r.checkRoom(ctx, r.group, func(slots.Set, transfer.Group) int64 { return r.source.MostBytes() })
	if !errors.Is(err, errNoRoom) && (err != nil || !must) {
		return err
	}
	r.printf("Reading the source's keys, to see whether they fit.\n")
	sizes, err := r.source.Measure(ctx, scan)
	if err != nil {
		return err
	}
	return r.checkRoom(ctx, r.group, sizes.Of)
}

// compare returns how many keys of the source it has found in the group.
func (r *importRun) compare(ctx context.Context, source *importer.Source, group transfer.Group, bothWays bool) (string, error) {
	var outcome importer.Comparison
	stop := countKeys(r.streams, "Compared", source.Keys(), &outcome.Compared)
	err := source.Compare(ctx, group, bothWays, &outcome)
	switch stop(); {
	case err != nil:
		return "", fmt.Errorf("comparing the group with the source: %w\nTo compare again, use --verify-only", err)
	case outcome.Differences > 0:
		return "", fmt.Errorf("the group differs from the source in %s\n%s\nWrites to either side since the import count as differences too",
			plural(int(outcome.Differences), "key"), strings.Join(outcome.First, "\n"))
	case bothWays:
		return fmt.Sprintf("Verified %s: the group has the same, and no others.", plural(int(outcome.Compared.Load()), "key")), nil
	}
	return fmt.Sprintf("Verified %s: the group has the same.", plural(int(outcome.Compared.Load()), "key")), nil
}

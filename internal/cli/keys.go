package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// A keyReport is a key in JSON. Its fields are a promise to scripts.
type keyReport struct {
	Key       string           `json:"key"`
	DB        int              `json:"db"`
	Shard     topology.ShardID `json:"shard"`
	Type      string           `json:"type"`
	Bytes     int64            `json:"bytes"`
	Frequency int              `json:"frequency,omitempty"`
}

func newKeys(std streams) *cobra.Command {
	var big bool
	var req message.TopKeysRequest
	command := &cobra.Command{
		Use:   "keys --big|--hot",
		Short: "List the largest or the most used keys",
		Long: "List the largest or the most used keys of all masters.\n" +
			"--hot counts the uses of keys for two seconds or, under an LFU maxmemory-policy, reads the counters of eviction.",
		Example: "  holdfast keys --big\n  holdfast keys --hot --count 50",
		Args:    cobra.NoArgs,
	}
	command.Flags().BoolVar(&big, "big", false, "by the memory that they take")
	command.Flags().BoolVar(&req.Hot, "hot", false, "by how often they are used")
	command.Flags().IntVar(&req.Count, "count", 20, "how many to list")
	return viewCommand(std, command, func(ctx context.Context, v *view) error {
		if big == req.Hot || req.Count < 1 || req.Count > message.MaxTopKeys {
			return usagef("give one of --big and --hot, and a --count from 1 to %d", message.MaxTopKeys)
		}
		reports, err := topKeys(ctx, v.remoteGroup, req)
		if err != nil {
			return err
		}
		if v.asJSON {
			return v.printJSON(reports)
		}
		rows, flush := v.table()
		rows.printf("MEMORY\tFREQUENCY\tTYPE\tSHARD\tDB\tKEY\n")
		for _, key := range reports {
			frequency := "-"
			if req.Hot {
				frequency = fmt.Sprint(key.Frequency)
			}
			rows.printf("%s\t%s\t%s\t%d\t%d\t%q\n", health.ByteSize(key.Bytes), frequency, key.Type, key.Shard, key.DB, key.Key)
		}
		return flush()
	})
}

func topKeys(ctx context.Context, g *remoteGroup, req message.TopKeysRequest) ([]keyReport, error) {
	status, err := g.created(ctx)
	if err != nil {
		return nil, err
	}
	found := make([][]message.TopKey, len(status.Group.Shards))
	asking, ctx := errgroup.WithContext(ctx)
	for i, shard := range status.Group.Shards {
		asking.Go(func() (err error) {
			if !health.Serves(status, &shard) {
				return fmt.Errorf("the master of shard %d does not serve\nSee: holdfast status", shard.ID)
			}
			addr := status.Group.Node(shard.Master.Node).ControlAddr()
			if found[i], err = control.TopKeys.Do(ctx, g.Client, addr, req); err != nil {
				return fmt.Errorf("%s: %w", addr, err)
			}
			return nil
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	reports := []keyReport{}
	for i, shard := range status.Group.Shards {
		owned := slots.SetOf(shard.Slots...)
		for _, key := range found[i] {
			if owned.Has(key.Slot) {
				reports = append(reports, keyReport{Key: string(key.Name), DB: key.DB, Shard: shard.ID, Type: key.Type, Bytes: key.Bytes, Frequency: key.Frequency})
			}
		}
	}
	slices.SortStableFunc(reports, func(a, b keyReport) int {
		return cmp.Or(cmp.Compare(b.Frequency, a.Frequency), cmp.Compare(b.Bytes, a.Bytes))
	})
	return reports[:min(len(reports), req.Count)], nil
}

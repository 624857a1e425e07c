package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// tolerance is how far above the mean a shard's keys or memory may be, and count as even.
const tolerance = 0.02

// A rateFlag is in bytes a second.
type rateFlag int64

func (r *rateFlag) addTo(command *cobra.Command) {
	command.Flags().Var(r, "rate", "the most that each shard sends in a second, such as 50mb (default: no limit)")
}

func (r *rateFlag) String() string { return strconv.FormatInt(int64(*r), 10) }

func (*rateFlag) Type() string { return "bytes" }

func (r *rateFlag) Set(text string) error {
	text = strings.ToLower(text)
	digits := strings.TrimRight(text, "kmgb")
	unit, known := map[string]int64{"": 1, "b": 1, "k": 1e3, "m": 1e6, "g": 1e9, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30}[text[len(digits):]]
	count, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || !known {
		return fmt.Errorf("want a whole number of bytes, kb, mb or gb")
	}
	*r = rateFlag(int64(count) * unit)
	return nil
}

func (g *remoteGroup) cluster(ctx context.Context) (control.StatusReply, error) {
	status, err := g.created(ctx)
	if err == nil && !status.Group.Cluster {
		err = fmt.Errorf("group %q is no cluster, so its slots cannot move", g.name)
	}
	return status, err
}

func newReshard(std streams) *cobra.Command {
	var slotsText, to string
	var rate rateFlag
	command := &cobra.Command{
		Use:     "reshard --slots RANGES --to NODE",
		Short:   "Move slots to a shard, while clients go on",
		Example: "  holdfast reshard --slots 0-4095 --to 10.0.0.4:7000\n  holdfast reshard --slots 12,100-199 --to 3fa9 --rate 20mb",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&slotsText, "slots", "", "the slots to move, such as 0-4095,5000")
	command.Flags().StringVar(&to, "to", "", "a node of the shard that is to own them")
	rate.addTo(command)
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		var wanted slots.Set
		if err := wanted.UnmarshalText([]byte(slotsText)); err != nil {
			return usagef("--slots: %w", err)
		}
		if wanted.Len() == 0 || to == "" {
			return usagef("say what to move where, with --slots and --to")
		}
		status, err := c.cluster(ctx)
		if err != nil {
			return err
		}
		target, err := findShard(status.Group, to)
		if err != nil {
			return err
		}
		move := topology.Move{Slots: wanted.Subtract(slots.SetOf(target.Slots...)).Ranges(), Target: target.ID}
		if len(move.Slots) == 0 {
			return c.done("Shard %d has those slots already.", target.ID)
		}
		return runJob(ctx, c, status.Group, control.StartJobRequest{
			Summary: fmt.Sprintf("reshard %s to shard %d", plural(wanted.Len(), "slot"), target.ID), Moves: []topology.Move{move}, BytesPerSecond: int64(rate),
		})
	})
}

func newRebalance(std streams) *cobra.Command {
	var by string
	var rate rateFlag
	command := &cobra.Command{
		Use:     "rebalance",
		Short:   "Even out the shards, new ones included",
		Example: "  holdfast rebalance\n  holdfast rebalance --by memory --dry-run",
		Args:    cobra.NoArgs,
	}
	measures := []string{"slots", "keys", "memory"}
	command.Flags().StringVar(&by, "by", "slots", "what to even out: slots, keys or memory")
	_ = command.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(measures, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	rate.addTo(command)
	return changeCommand(std, command, func(ctx context.Context, c *change) error {
		if !slices.Contains(measures, by) {
			return usagef("--by must be slots, keys or memory")
		}
		status, err := c.cluster(ctx)
		if err != nil {
			return err
		}
		weights, err := weigh(ctx, c.remoteGroup, status.Group, by)
		if err != nil {
			return err
		}
		moves := balance(status.Group.Shards, slots.Set{}, func(slot slots.Slot) int64 { return weights[slot] })
		if len(moves) == 0 || by != "slots" && isEven(status.Group, weights) {
			return c.done("The shards are as even by %s as their slots allow.", by)
		}
		return runJob(ctx, c, status.Group, control.StartJobRequest{Summary: "rebalance by " + by, Moves: moves, BytesPerSecond: int64(rate)})
	})
}

// weigh gives an empty slot a little weight too, so that those are spread as well.
func weigh(ctx context.Context, g *remoteGroup, group *topology.Group, by string) ([]int64, error) {
	weights := slices.Repeat([]int64{1}, slots.Count)
	for i := 0; i < len(group.Shards) && by != "slots"; i++ {
		shard := &group.Shards[i]
		surveyed, err := g.survey(ctx, group.Node(shard.Master.Node), control.SurveyRequest{Deep: by == "memory"})
		if err != nil {
			return nil, err
		}
		for slot := range slots.SetOf(shard.Slots...).All() {
			amount := surveyed[slot].Keys
			if by == "memory" {
				amount = surveyed[slot].Bytes
			}
			weights[slot] += amount * slots.Count
		}
	}
	return weights, nil
}

func isEven(group *topology.Group, weights []int64) bool {
	var total, heaviest int64
	for _, shard := range group.Shards {
		var load int64
		for slot := range slots.SetOf(shard.Slots...).All() {
			load += weights[slot]
		}
		total, heaviest = total+load, max(heaviest, load)
	}
	return float64(heaviest) <= (1+tolerance)*float64(total)/float64(len(group.Shards))
}

func balance(shards []topology.Shard, homeless slots.Set, weight func(slots.Slot) int64) (moves []topology.Move) {
	owners := make([]slots.Set, len(shards))
	for i, shard := range shards {
		owners[i] = slots.SetOf(shard.Slots...)
	}
	for i, gain := range slots.Balance(owners, homeless, weight) {
		if gain.Len() > 0 {
			moves = append(moves, topology.Move{Slots: gain.Ranges(), Target: shards[i].ID})
		}
	}
	return moves
}

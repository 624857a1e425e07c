package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file starts and follows the job of reshard, rebalance or remove-node.

// moveFlags say how slots move.
type moveFlags struct {
	rate     rateFlag
	mayEvict bool
}

func (f *moveFlags) addTo(command *cobra.Command) {
	command.Flags().Var(&f.rate, "rate", "the most that each shard sends in a second, such as 50mb (default: no limit)")
	command.Flags().BoolVar(&f.mayEvict, "allow-eviction", false, "let a shard whose maxmemory-policy evicts take more than fits, and lose keys")
}

// A rateFlag is in bytes a second.
type rateFlag int64

func (r *rateFlag) String() string { return strconv.FormatInt(int64(*r), 10) }

func (*rateFlag) Type() string { return "bytes" }

func (r *rateFlag) Set(text string) error {
	bytes, ok := config.ParseSize(text)
	if !ok {
		return errors.New("want a whole number of bytes, kb, mb or gb")
	}
	*r = rateFlag(bytes)
	return nil
}

// maxRangesText keeps a line of a plan readable.
const maxRangesText = 60

// runJob prints the moves, asks, and returns when the job has ended.
func runJob(ctx context.Context, c *change, group *topology.Group, req message.StartJobRequest, flags moveFlags) error {
	req.Group, req.Token, req.BytesPerSecond = c.Name, rand.Text(), int64(flags.rate)
	// A trial on a copy refuses what the sentinels would, before the question and in a dry run too.
	trial := authority.State{Groups: map[string]*topology.Group{c.Name: group}}
	if _, err := trial.Apply(authority.Command{Group: c.Name, StartJob: &req}); err != nil {
		return err
	}
	for _, move := range req.Moves {
		planMove(c, group, move)
	}
	if err := checkMoves(ctx, c, group, req.Moves, flags.mayEvict); err != nil {
		return err
	}
	planScripts(ctx, c, group, req.Moves)
	if err := c.approve(ctx); err != nil {
		return err
	}
	job, err := c.StartJob(ctx, req)
	if err != nil {
		return err
	}
	c.outcome.Job = job.ID
	c.printf("Job %d has started.\n", job.ID)
	return awaitJob(ctx, c, job)
}

func planMove(c *change, group *topology.Group, move topology.Move) {
	target := group.Shard(move.Target)
	for _, source := range group.Shards {
		moving := slots.SetOf(move.Slots...).Intersect(slots.SetOf(source.Slots...))
		if moving.Len() == 0 {
			continue
		}
		ranges := moving.String()
		if len(ranges) > maxRangesText {
			ranges = plural(len(moving.Ranges()), "range")
		}
		c.plan("Move %s (%s) from shard %d at %s to shard %d at %s.", plural(moving.Len(), "slot"), ranges,
			source.ID, group.Node(source.Master.Node).Addr(), target.ID, group.Node(target.Master.Node).Addr())
	}
	if len(target.Replicas) == 0 {
		c.plan("Shard %d has no replica, so it will have the only copy of them.", target.ID)
	}
}

func awaitJob(ctx context.Context, c *change, job *topology.Job) error {
	id, meter := job.ID, newMeter(c.streams, "Moved", "slot", job.Total)
	status, err := c.follow(ctx, func(status message.StatusReply) error {
		if job = status.Group.Job(id); job == nil {
			return fmt.Errorf("the sentinels no longer know job %d", id)
		}
		meter.show(job.Moved, inFlight(status), health.OfJob(status, job).Problem)
		if job.State == topology.JobRunning {
			return operate.ErrNotYet
		}
		return nil
	})
	meter.close()
	switch {
	case err != nil:
		return fmt.Errorf("%w\nJob %d goes on without this command. See it with: holdfast jobs", err, id)
	case job.State != topology.JobDone:
		return fmt.Errorf("job %d has ended as %s, with %d of %s moved\n%s", id, job.State, job.Moved, plural(job.Total, "slot"), job.Problem)
	}
	if err := c.AwaitSpread(ctx, status.Group.Version); err != nil {
		return err
	}
	return c.done("Job %d is done: %s moved.", id, plural(job.Moved, "slot"))
}

// inFlight estimates how many slots' worth the running attempts have sent.
func inFlight(status message.StatusReply) (sent int) {
	for _, m := range status.Group.Migrations {
		progress := status.Reports[status.Group.Shard(m.Source).Master.Node].Migration
		if progress != nil && progress.Attempt == m.ID && progress.Keys > 0 {
			sent += int(int64(slots.SetOf(m.Slots...).Len()-1) * min(progress.KeysSent, progress.Keys) / progress.Keys)
		}
	}
	return sent
}

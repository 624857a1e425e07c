package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/authority"
	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/health"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxRangesText keeps a line of a plan readable.
const maxRangesText = 60

// runJob prints the moves, asks, and returns when the job has ended.
func runJob(ctx context.Context, c *change, group *topology.Group, req control.StartJobRequest) error {
	req.Group, req.Token = c.name, rand.Text()
	// A trial on a copy refuses what the sentinels would, before the question and in a dry run too.
	trial := authority.State{Groups: map[string]*topology.Group{c.name: group}}
	if _, err := trial.Apply(authority.Command{Group: c.name, StartJob: &req}); err != nil {
		return err
	}
	for _, move := range req.Moves {
		planMove(c, group, move)
	}
	if err := c.approve(ctx); err != nil {
		return err
	}
	group, err := ask(ctx, c.remoteGroup, c.timeout, control.StartJob, req)
	if err != nil {
		return err
	}
	job := &group.Jobs[slices.IndexFunc(group.Jobs, func(j topology.Job) bool { return j.Token == req.Token })]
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
	status, err := c.follow(ctx, func(status control.StatusReply) error {
		if job = status.Group.Job(id); job == nil {
			return fmt.Errorf("the sentinels no longer know job %d", id)
		}
		meter.show(job.Moved, inFlight(status), health.OfJob(status, job).Problem)
		if job.State == topology.JobRunning {
			return errNotYet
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
	if err := c.awaitSpread(ctx, status.Group.Version); err != nil {
		return err
	}
	return c.done("Job %d is done: %s moved.", id, plural(job.Moved, "slot"))
}

// inFlight estimates how many slots' worth the running attempts have sent.
func inFlight(status control.StatusReply) (sent int) {
	for _, m := range status.Group.Migrations {
		progress := status.Reports[status.Group.Shard(m.Source).Master.Node].Migration
		if progress != nil && progress.Attempt == m.ID && progress.Keys > 0 {
			sent += int(int64(slots.SetOf(m.Slots...).Len()-1) * min(progress.KeysSent, progress.Keys) / progress.Keys)
		}
	}
	return sent
}

func newJobs(std streams) *cobra.Command {
	command := viewCommand(std, &cobra.Command{
		Use: "jobs", Short: "List the latest jobs that move slots", Example: "  holdfast jobs\n  holdfast jobs cancel 7", Args: cobra.NoArgs,
	}, listJobs)
	command.AddCommand(changeCommand(std, &cobra.Command{
		Use: "cancel ID", Short: "Stop a job, leaving the slots that it has moved where they are", Example: "  holdfast jobs cancel 7", Args: cobra.ExactArgs(1),
	}, cancelJob))
	return command
}

func listJobs(ctx context.Context, v *view) error {
	status, err := v.known(ctx)
	if err != nil {
		return err
	}
	reports := []health.Job{}
	for i := range status.Group.Jobs {
		reports = append(reports, health.OfJob(status, &status.Group.Jobs[i]))
	}
	if v.asJSON {
		return v.printJSON(reports)
	}
	table := tabwriter.NewWriter(v.out, 0, 0, 2, ' ', 0)
	rows := streams{out: table}
	rows.printf("JOB\tSTATE\tSLOTS\tWHAT\n")
	for _, job := range reports {
		rows.printf("%d\t%s\t%d/%d\t%s\n", job.ID, job.State, job.SlotsMoved, job.Slots, job.Summary)
		if job.Problem != "" {
			rows.printf("\t\t\t%q\n", job.Problem)
		}
	}
	return table.Flush()
}

func cancelJob(ctx context.Context, c *change) error {
	id, err := strconv.ParseUint(c.args[0], 10, 64)
	if err != nil {
		return usagef("%q is no job's number", c.args[0])
	}
	status, err := c.known(ctx)
	if err != nil {
		return err
	}
	job := status.Group.RunningJob()
	if job == nil || job.ID != topology.JobID(id) {
		return fmt.Errorf("job %d is not running\nSee: holdfast jobs", id)
	}
	c.plan("Job %d (%s) is to stop. The slots that it has moved stay where they are.", job.ID, job.Summary)
	if err := c.approve(ctx); err != nil {
		return err
	}
	group, err := ask(ctx, c.remoteGroup, c.timeout, control.CancelJob, control.CancelJobRequest{Group: c.name, Job: job.ID})
	if err != nil {
		return err
	}
	c.outcome.Job = job.ID
	return c.done("Job %d is cancelled, with %d of %s moved.", job.ID, group.Job(job.ID).Moved, plural(job.Total, "slot"))
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// compareRounds is how often the digests of a slot that is being written are taken.
const compareRounds = 4

// A checkReport is the output of check --json. Its fields are a promise to scripts.
type checkReport struct {
	OK       bool     `json:"ok"`
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
}

func (r *checkReport) problem(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

func (r *checkReport) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func newCheck(std streams) *cobra.Command {
	var data bool
	command := &cobra.Command{
		Use:     "check",
		Short:   "Check that every slot is served, that all nodes agree, and that no write was lost",
		Example: "  holdfast check\n  holdfast check --data",
		Args:    cobra.NoArgs,
	}
	command.Flags().BoolVar(&data, "data", false, "also compare each replica's data with its master's")
	return viewCommand(std, command, func(ctx context.Context, v *view) error {
		report, err := runCheck(ctx, v.remoteGroup, data)
		if err != nil {
			return err
		}
		if v.asJSON {
			err = v.printJSON(report)
		} else {
			printCheck(v.streams, report, data)
		}
		if err == nil && !report.OK {
			return exitCode(exitFailed)
		}
		return err
	})
}

func printCheck(std streams, report checkReport, data bool) {
	for _, note := range report.Notes {
		std.printf("Note: %s\n", indent(note, "  "))
	}
	for _, problem := range report.Problems {
		std.printf("PROBLEM: %s\n", indent(problem, "  "))
	}
	if report.OK {
		std.printf("OK: all %d slots are served, and all nodes agree on the topology.\n", slots.Count)
	}
	if report.OK && data {
		std.printf("OK: no replica's data differs from its master's.\n")
	}
}

func runCheck(ctx context.Context, g *remoteGroup, data bool) (checkReport, error) {
	report := checkReport{Problems: []string{}, Notes: []string{}}
	status, err := g.created(ctx)
	if err != nil {
		return report, err
	}
	brief := *g
	brief.Timeout = min(g.Timeout, leaderPatience)
	if err := brief.AwaitSpread(ctx, status.Group.Version); errors.Is(err, operate.ErrNotYet) {
		report.problem("not all nodes have the newest topology: %v", err)
	}
	if status, err = g.created(ctx); err != nil {
		return report, err
	}
	checkLosses(&report, status)
	unowned := slots.SetOf(slots.Range{Last: slots.Count - 1})
	for i := range status.Group.Shards {
		shard := &status.Group.Shards[i]
		unowned = unowned.Subtract(slots.SetOf(shard.Slots...))
		if !checkShard(&report, status, shard) {
			continue
		}
		checkRuns(ctx, &brief, &report, status, shard)
		if err := checkKeys(ctx, g, &report, status, shard, data); err != nil {
			report.problem("%v", err)
		}
	}
	if unowned.Len() > 0 {
		report.problem("slots %s have no owner\nGive them one with: redis-cli --cluster fix", unowned)
	}
	noteDatabases(&report, status)
	noteArchives(&report, health.OfGroup(status).Archiving)
	report.OK = len(report.Problems) == 0
	return report, ctx.Err()
}

func checkLosses(report *checkReport, status message.StatusReply) {
	if dispute := status.Group.Dispute; dispute != nil {
		report.problem("%s", dispute.Explain())
	}
	seen := health.OfGroup(status)
	for _, loss := range seen.Losses {
		// Until the upgrade is over, a loss cannot be acknowledged, and must not hold it up.
		if status.Group.LossOf(loss.Shard) == nil {
			report.note("shard %d: %s", loss.Shard, loss.Reason)
		} else {
			report.problem("shard %d: %s", loss.Shard, loss.Advice())
		}
	}
	for _, kept := range seen.SetAside {
		report.note("%s has set a copy aside: %s", kept.Address, quoted.Printable(kept.Path))
	}
}

// noteArchives finds no problems: an upgrade or a repair must be able to go on while an archiver is away.
func noteArchives(report *checkReport, seen health.Archiving) {
	if note := seen.StandbyNote(); note != "" {
		report.note("%s", note)
	}
	report.Notes = append(report.Notes, seen.ArchiveWarnings...)
}

// checkShard reports whether the master serves.
func checkShard(report *checkReport, status message.StatusReply, shard *topology.Shard) bool {
	for _, open := range slices.Concat(shard.Importing, shard.Migrating) {
		report.problem("slot %d is open in shard %d\nIf no tool is moving it, run: redis-cli --cluster fix", open.Slot, shard.ID)
	}
	seen := health.OfShard(status, shard)
	for _, replica := range seen.Replicas {
		if !replica.Up {
			report.problem("the replica %s does not answer", replica.Address)
		} else if replica.MemoryProblem != "" {
			report.problem("the replica %s is too small: %s\n%s", replica.Address, replica.MemoryProblem, health.MemoryAdvice)
		} else if !replica.InSync {
			report.problem("the replica %s is not in sync", replica.Address)
		}
	}
	if seen.Reservation != nil {
		report.problem("shard %d: %s", shard.ID, seen.Reservation.Problem)
	}
	if !health.Serves(status, shard) {
		report.problem("shard %d is %s\n%s", shard.ID, seen.State, seen.Problem)
	} else if seen.Problem != "" && seen.SmallReplicas() == 0 {
		report.note("shard %d: %s", shard.ID, seen.Problem)
	}
	return health.Serves(status, shard)
}

// checkRuns asks the in-sync set itself, as the sentinels take a while to notice a stop or a restart.
func checkRuns(ctx context.Context, g *remoteGroup, report *checkReport, status message.StatusReply, shard *topology.Shard) {
	for _, member := range shard.InSync.Members {
		if _, up := status.Reports[member.Node]; !up {
			continue // checkShard has said so.
		}
		addr := status.Group.Node(member.Node).ControlAddr()
		if answer, err := g.Probe(ctx, addr); err != nil {
			report.problem("%v", err)
		} else if answer.Member != member {
			report.problem("%s has restarted, and is not in sync yet", addr)
		}
	}
}

func checkKeys(ctx context.Context, g *remoteGroup, report *checkReport, status message.StatusReply, shard *topology.Shard, data bool) error {
	group := status.Group
	master := group.Node(shard.Master.Node)
	if group.Cluster && group.RunningJob() == nil {
		surveyed, err := g.survey(ctx, master, message.SurveyRequest{})
		if err != nil {
			return err
		}
		var stray slots.Set
		for slot := range surveyed {
			if shard.Importing.Peer(slot) == 0 {
				stray.Add(slot)
			}
		}
		if stray = stray.Subtract(slots.SetOf(slices.Concat(shard.Slots, shard.Stale)...)); stray.Len() > 0 {
			report.problem("%s has keys in slots that are not its own: %s", master.Addr(), stray)
		}
	}
	for _, member := range shard.InSync.Members {
		if _, up := status.Reports[member.Node]; !data || !up || member == shard.Master {
			continue
		}
		replica := group.Node(member.Node)
		digests := func(node *topology.Node) func() (slotSurveys, error) {
			return func() (slotSurveys, error) {
				return g.survey(ctx, node, message.SurveyRequest{Deep: true, Digests: true})
			}
		}
		differ, busy, err := compare(digests(master), digests(replica))
		if err != nil {
			return err
		}
		if differ.Len() > 0 {
			report.problem("the data of %s differs from its master's in slots %s\nKeep a copy of its files, which may hold what the master lacks; then restart it with another, empty --dir", replica.Addr(), differ)
		}
		if busy.Len() > 0 {
			report.note("%s of %s changed too often to be compared", plural(busy.Len(), "slot"), replica.Addr())
		}
	}
	return nil
}

type slotSurveys map[slots.Slot]message.SlotSurvey

// survey has no time limit if it is deep, since that takes as long as the data is large.
func (g *remoteGroup) survey(ctx context.Context, node *topology.Node, req message.SurveyRequest) (slotSurveys, error) {
	if !req.Deep {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, g.Timeout)
		defer cancel()
	}
	list, err := control.Survey.Do(ctx, g.Client, node.ControlAddr(), req)
	if err != nil {
		return nil, fmt.Errorf("asking %s about its keys: %w", node.Addr(), err)
	}
	bySlot := slotSurveys{}
	for _, one := range list {
		bySlot[one.Slot] = one
	}
	return bySlot, nil
}

// compare clears a slot once its digests have been equal. One that never is
// differs if it stood still on both sides throughout, and is busy if not.
func compare(master, replica func() (slotSurveys, error)) (differ, busy slots.Set, err error) {
	differ = slots.SetOf(slots.Range{Last: slots.Count - 1})
	var firstOurs, firstTheirs slotSurveys
	for round := 0; round < compareRounds && differ.Len() > 0; round++ {
		ours, err := master()
		if err != nil {
			return differ, busy, err
		}
		theirs, err := replica()
		if err != nil {
			return differ, busy, err
		}
		if round == 0 {
			firstOurs, firstTheirs = ours, theirs
		}
		for slot := range differ.All() {
			if ours[slot].Digest == theirs[slot].Digest {
				differ.Remove(slot)
			} else if ours[slot].Digest != firstOurs[slot].Digest || theirs[slot].Digest != firstTheirs[slot].Digest {
				busy.Add(slot)
			}
		}
	}
	return differ.Subtract(busy), differ.Intersect(busy), nil
}

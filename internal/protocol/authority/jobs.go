package authority

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	keptJobs = 10
	// maxFailures is how many attempts in a row sources may give up before the job fails.
	maxFailures     = 20
	maxProblemBytes = 1000
)

// jobSlots returns all the slots that a job names.
func jobSlots(job *topology.Job) (all []slots.Range) {
	for _, move := range job.Moves {
		all = append(all, move.Slots...)
	}
	return all
}

// Pending returns the slots of a move that its target does not own yet.
func Pending(group *topology.Group, move topology.Move) []slots.Range {
	return without(move.Slots, group.Shard(move.Target).Slots)
}

func pendingCount(group *topology.Group, job *topology.Job) (count int) {
	for _, move := range job.Moves {
		count += setOf(Pending(group, move)).Len()
	}
	return count
}

func startJob(group *topology.Group, req *message.StartJobRequest) error {
	if slices.ContainsFunc(group.Jobs, func(j topology.Job) bool { return j.Token == req.Token }) {
		return errNoChange
	}
	if err := checkJob(group, req); err != nil {
		return err
	}
	job := topology.Job{
		ID: 1, Token: req.Token, Summary: req.Summary, State: topology.JobRunning,
		Moves: req.Moves, Dissolve: req.Dissolve, BytesPerSecond: req.BytesPerSecond,
	}
	if n := len(group.Jobs); n > 0 {
		job.ID = group.Jobs[n-1].ID + 1
	}
	job.Total = pendingCount(group, &job)
	group.Jobs = append(group.Jobs[max(0, len(group.Jobs)-keptJobs+1):], job)
	return nil
}

func checkJob(group *topology.Group, req *message.StartJobRequest) error {
	if err := mayGrow(group); err != nil {
		return err
	}
	if job := group.RunningJob(); job != nil {
		return refuse("job %d is running: %s\nWait for it, or run: holdfast jobs cancel %[1]d", job.ID, job.Summary)
	}
	var named slots.Set
	for _, move := range req.Moves {
		if err := checkRanges(move.Slots); err != nil {
			return err
		}
		if group.Shard(move.Target) == nil || move.Target == req.Dissolve {
			return refuse("shard %d cannot take slots", move.Target)
		}
		if twice := named.Intersect(setOf(move.Slots)); twice.Len() > 0 {
			return refuse("slots %s are named twice", twice)
		}
		named = named.Union(setOf(move.Slots))
	}
	unowned := named
	for _, shard := range group.Shards {
		unowned = unowned.Subtract(setOf(shard.Slots))
		for _, open := range slices.Concat(shard.Importing, shard.Migrating) {
			if named.Has(open.Slot) {
				return refuse("slot %d is being moved key by key\nFinish that first, with: redis-cli --cluster fix", open.Slot)
			}
		}
	}
	if unowned.Len() > 0 {
		return refuse("slots %s have no owner\nGive them one with: redis-cli --cluster fix", unowned)
	}
	if shard := group.Shard(req.Dissolve); req.Dissolve != 0 && (shard == nil || len(without(shard.Slots, named.Ranges())) > 0) {
		return refuse("the plan does not empty shard %d: try again", req.Dissolve)
	}
	return nil
}

func cancelJob(group *topology.Group, req *message.CancelJobRequest) error {
	job := group.Job(req.Job)
	switch {
	case job == nil:
		return refuse("there is no job %d", req.Job)
	case job.State == topology.JobCancelled:
		return errNoChange
	case job.State != topology.JobRunning:
		return refuse("job %d has ended already: %s", job.ID, job.State)
	}
	endJob(group, job, topology.JobCancelled)
	return nil
}

func endJob(group *topology.Group, job *topology.Job, state topology.JobState) {
	job.State = state
	for len(group.Migrations) > 0 {
		abort(group, group.Migrations[0])
	}
}

// attempt starts a migration. The command's ID is ignored.
func attempt(group *topology.Group, m topology.Migration) error {
	job := group.RunningJob()
	if job == nil || job.ID != m.Job || !isFree(group, m.Source, m.SourceEpoch) || !isFree(group, m.Target, m.TargetEpoch) || m.Source == m.Target {
		return ErrStale
	}
	asked := func(move topology.Move) bool {
		return move.Target == m.Target && len(without(m.Slots, move.Slots)) == 0
	}
	if len(m.Slots) == 0 || !slices.ContainsFunc(job.Moves, asked) || len(without(m.Slots, group.Shard(m.Source).Slots)) > 0 || len(common(m.Slots, group.Shard(m.Target).Stale)) > 0 {
		return ErrStale
	}
	group.LastAttempt++
	m.ID, m.BytesPerSecond = group.LastAttempt, job.BytesPerSecond
	group.Migrations = append(group.Migrations, m)
	return nil
}

func isFree(group *topology.Group, id topology.ShardID, epoch topology.Epoch) bool {
	shard := group.Shard(id)
	return shard != nil && shard.Epoch == epoch && shard.Failover == nil && group.MigrationOf(id) == nil
}

// endMigration need not compare epochs: an attempt is aborted before either can change.
func endMigration(group *topology.Group, req *message.EndMigrationRequest) error {
	i := slices.IndexFunc(group.Migrations, func(m topology.Migration) bool { return m.ID == req.Attempt })
	if i < 0 {
		return errNoChange
	}
	m, job := group.Migrations[i], group.RunningJob()
	if !req.Commit {
		abort(group, m)
		job.Problem = fmt.Sprintf("shard %d gave up moving slots to shard %d: %.*s", m.Source, m.Target, maxProblemBytes, req.Problem)
		if job.Failures++; job.Failures >= maxFailures {
			endJob(group, job, topology.JobFailed)
		}
		return nil
	}
	source, target := group.Shard(m.Source), group.Shard(m.Target)
	source.Slots = without(source.Slots, m.Slots)
	markStale(group, source, m.Slots)
	target.Slots = union(target.Slots, m.Slots)
	group.Migrations = slices.Delete(group.Migrations, i, i+1)
	job.Moved, job.Failures, job.Problem = job.Moved+setOf(m.Slots).Len(), 0, ""
	return nil
}

func markStale(group *topology.Group, shard *topology.Shard, stale []slots.Range) {
	shard.Stale, shard.StaleAt = union(shard.Stale, stale), group.Version+1
}

func abort(group *topology.Group, m topology.Migration) {
	markStale(group, group.Shard(m.Target), m.Slots)
	group.Migrations = slices.DeleteFunc(group.Migrations, func(other topology.Migration) bool { return other.ID == m.ID })
}

func purged(group *topology.Group, req *message.PurgedRequest) error {
	if err := checkRanges(req.Slots); err != nil {
		return err
	}
	shard := group.Shard(req.Shard)
	if shard == nil || shard.Epoch != req.Epoch || shard.StaleAt > req.Version || len(common(shard.Stale, req.Slots)) == 0 {
		return errNoChange
	}
	shard.Stale = without(shard.Stale, req.Slots)
	shard.KeepStale = shard.KeepStale && len(shard.Stale) > 0
	return nil
}

// settleJob ends the running job once its slots have moved and their old copies are gone.
func settleJob(group *topology.Group) {
	job := group.RunningJob()
	if job == nil || pendingCount(group, job) > 0 {
		return
	}
	named := jobSlots(job)
	if slices.ContainsFunc(group.Shards, func(s topology.Shard) bool { return len(common(s.Stale, named)) > 0 }) {
		return
	}
	shard := group.Shard(job.Dissolve)
	if shard != nil && len(shard.Stale) > 0 {
		return
	}
	job.State = topology.JobDone
	if shard != nil && len(shard.Slots) == 0 && len(shard.Importing) == 0 {
		group.Node(shard.Master.Node).Retired = true
		dissolve(group, shard)
	}
}

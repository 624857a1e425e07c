package authority

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/topology"
)

const (
	// maxSharedBytes bounds what goes to every node with every version of the topology.
	maxSharedBytes = 8 << 20
	// recoveryLeap is more than any counter can have risen by, unknown to every node.
	recoveryLeap = 1_000_000
)

func share(group *topology.Group, next topology.Shared) error {
	if next.Version != group.Shared.Version {
		return ErrStale
	}
	size := 0
	for _, texts := range []map[string]string{next.Users, next.Functions, next.Settings} {
		for name, text := range texts {
			size += len(name) + len(text)
		}
	}
	if size > maxSharedBytes {
		return refuse("the group's users, functions and settings would take %d bytes, and the limit is %d", size, maxSharedBytes)
	}
	next.Version++
	group.Shared = next
	if mode := sharedCommitMode(group); mode != "" {
		for i := range group.Shards {
			group.Shards[i].CommitMode = mode
		}
	}
	return nil
}

// sharedCommitMode is empty unless the group has one for all of its shards.
func sharedCommitMode(group *topology.Group) topology.CommitMode {
	if mode := topology.CommitMode(group.Shared.Settings["commit-mode"]); mode == topology.Sync || mode == topology.Async {
		return mode
	}
	return ""
}

// SetSentinels tells a group's nodes where the sentinels are now.
type SetSentinels struct {
	Addrs []string `json:"addresses"`
}

func (s *SetSentinels) apply(group *topology.Group) error {
	if slices.Equal(group.Sentinels, s.Addrs) {
		return errNoChange
	}
	group.Sentinels = s.Addrs
	return nil
}

// restored returns a group from a lost quorum, fit to go on under a new one. Its
// counters leap, and each master is appointed again, so that nothing which the old
// sentinels did or may still do can pass for current.
func restored(old *topology.Group) (*topology.Group, error) {
	if !isConsistent(old) {
		return nil, refuse("the topology of group %q is damaged, or of a later release", old.Name)
	}
	group := old.Clone()
	group.Version += recoveryLeap
	group.Epoch += recoveryLeap
	group.LastAttempt += recoveryLeap
	group.Shared.Version += recoveryLeap
	group.Sentinels = nil
	for i := range group.Shards {
		group.Shards[i].InSync.Version += recoveryLeap
		renewEpoch(group, &group.Shards[i])
	}
	return group, nil
}

// isConsistent checks the references that the commands rely on.
func isConsistent(group *topology.Group) bool {
	consistent := group.Format == topology.Format && isWord(group.Name) && group.DownAfter > 0
	for _, shard := range group.Shards {
		consistent = consistent && checkRanges(slices.Concat(shard.Slots, shard.Stale)) == nil &&
			!slices.ContainsFunc(shard.Nodes(), func(id topology.NodeID) bool { return group.Node(id) == nil }) &&
			!slices.ContainsFunc(shard.InSync.Members, func(m topology.Member) bool { return !shard.Has(m.Node) })
	}
	job := group.RunningJob()
	for _, m := range group.Migrations {
		consistent = consistent && job != nil && group.Shard(m.Source) != nil && group.Shard(m.Target) != nil && checkRanges(m.Slots) == nil
	}
	return consistent && (job == nil || !slices.ContainsFunc(job.Moves, func(move topology.Move) bool {
		return group.Shard(move.Target) == nil || checkRanges(move.Slots) != nil
	}))
}

package authority

import "github.com/holdfast-kv/holdfast/internal/base/topology"

// RaiseLevel says that every member of the group supports a level.
type RaiseLevel struct {
	Level topology.Level `json:"level"`
	// Version is the one in which the author found that, lest an older node registered since.
	Version topology.Version `json:"version"`
}

func (r *RaiseLevel) apply(group *topology.Group) error {
	if r.Level <= group.Level {
		return errNoChange
	}
	if r.Version != group.Version {
		return ErrStale
	}
	if group.Level < topology.LevelLosses {
		adoptWarnings(group)
	}
	group.Level = r.Level
	return nil
}

// adoptWarnings records the losses that, at level 0, lasted only as long as their epochs.
func adoptWarnings(group *topology.Group) {
	for i := range group.Shards {
		if shard := &group.Shards[i]; shard.Warning != "" {
			shard.Outsider = true
			recordLoss(group, shard, topology.Loss{Epoch: shard.Epoch, Reason: shard.Warning})
		}
	}
}

// Level returns what every sentinel must support before the command may be proposed.
// One that does not would apply it differently.
func (c Command) Level() topology.Level {
	switch {
	case c.RaiseLevel != nil:
		return c.RaiseLevel.Level
	case c.Register != nil:
		return c.Register.Level
	case c.Convert != nil:
		return topology.LevelConversion
	case c.Restore != nil && len(c.Doubts)+len(c.History) == 0:
		return levelOf(c.Restore)
	case c.Restore != nil, c.Dispute != nil, c.AcknowledgeLoss != nil, c.ReplaceShard != nil, c.Flushed != nil, c.Amend != nil, c.Settle != nil:
		return topology.LevelLosses
	}
	return 0
}

// Level returns what a sentinel must support to hold the state.
func (s State) Level() (level topology.Level) {
	for _, group := range s.Groups {
		level = max(level, levelOf(group))
	}
	return level
}

// levelOf allows for what sentinels may record before the group's nodes are upgraded.
func levelOf(group *topology.Group) topology.Level {
	if group.Dispute != nil || len(group.Losses) > 0 {
		return max(group.Level, topology.LevelLosses)
	}
	return group.Level
}

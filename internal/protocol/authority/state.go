// Package authority is the state machine behind the sentinels' Raft log: the
// groups, and the commands that change them. It is deterministic: it reads no
// clock, draws no random number and does no I/O.
package authority

import (
	"errors"
	"maps"
	"reflect"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// ErrStale rejects a command whose author saw an epoch or version that has passed.
var ErrStale = errors.New("the shard has changed meanwhile")

// errNoChange accepts a command that has nothing left to do.
var errNoChange = errors.New("no change")

// A State is immutable. The zero State has no groups.
type State struct {
	Groups map[string]*topology.Group `json:"groups"`
	// History has each group's latest records, oldest first.
	History map[string][]message.Record `json:"history,omitempty"`
}

// A Command changes one group. Exactly one of its pointers is set.
type Command struct {
	Group        string                       `json:"group"`
	Register     *Register                    `json:"register,omitempty"`
	Create       *Create                      `json:"create,omitempty"`
	SetInSync    *message.SetInSyncRequest    `json:"set_in_sync,omitempty"`
	Begin        *Begin                       `json:"begin,omitempty"`
	Appoint      *Appoint                     `json:"appoint,omitempty"`
	MarkDown     *MarkDown                    `json:"mark_down,omitempty"`
	SetDownAfter *SetDownAfter                `json:"set_down_after,omitempty"`
	SetSentinels *SetSentinels                `json:"set_sentinels,omitempty"`
	Edit         *Edit                        `json:"edit,omitempty"`
	Substitute   *Substitute                  `json:"substitute,omitempty"`
	Share        *topology.Shared             `json:"share,omitempty"`
	StartJob     *message.StartJobRequest     `json:"start_job,omitempty"`
	CancelJob    *message.CancelJobRequest    `json:"cancel_job,omitempty"`
	Attempt      *topology.Migration          `json:"attempt,omitempty"`
	EndMigration *message.EndMigrationRequest `json:"end_migration,omitempty"`
	Purged       *message.PurgedRequest       `json:"purged,omitempty"`

	// These need topology.LevelLosses.
	RaiseLevel      *RaiseLevel                     `json:"raise_level,omitempty"`
	Settle          *Settle                         `json:"settle,omitempty"`
	Amend           *Amend                          `json:"amend,omitempty"`
	Dispute         *topology.Dispute               `json:"dispute,omitempty"`
	AcknowledgeLoss *message.AcknowledgeLossRequest `json:"acknowledge_loss,omitempty"`
	ReplaceShard    *message.ReplaceShardRequest    `json:"replace_shard,omitempty"`
	Flushed         *message.FlushedRequest         `json:"flushed,omitempty"`

	// Convert needs topology.LevelConversion.
	Convert *topology.Conversion `json:"convert,omitempty"`

	// Restore brings in a group from a quorum that was lost, or replaces one in dispute.
	// Doubts and History go with it.
	Restore *topology.Group  `json:"restore,omitempty"`
	Doubts  []message.Doubt  `json:"doubts,omitempty"`
	History []message.Record `json:"history,omitempty"`

	// Era and At are the leader's, which sets them on every command.
	Era topology.EraID `json:"era,omitempty"`
	At  time.Time      `json:"at,omitzero"`
}

// Apply returns the state after a command. With an error, that is s itself.
func (s State) Apply(command Command) (State, error) {
	if err := s.Frozen(command); err != nil {
		return s, err
	}
	if command.Flushed != nil {
		return s.noteFlush(command), nil
	}
	before := s.Groups[command.Group]
	group, err := s.draft(command)
	if err == nil {
		err = command.change(group)
	}
	if errors.Is(err, errNoChange) || err == nil && reflect.DeepEqual(group, before) {
		return s, nil
	}
	if err != nil {
		return s, err
	}
	settleJob(group)
	forgetDeparted(group)
	forgetLosses(group)
	group.Version++
	next := State{Groups: make(map[string]*topology.Group, len(s.Groups)+1), History: s.History}
	if group.Level >= topology.LevelLosses {
		sign(before, group, command)
		next.History = s.noteChanges(command, before, group)
	}
	maps.Copy(next.Groups, s.Groups)
	next.Groups[group.Name] = group
	return next, nil
}

// draft returns a private copy of the command's group.
func (s State) draft(command Command) (*topology.Group, error) {
	group, restore := s.Groups[command.Group], command.Restore
	switch {
	case group == nil && len(s.Groups) >= maxGroups:
		return nil, refuse("the sentinels already hold %d groups, which is the limit", maxGroups)
	// A new node may have founded a namesake meanwhile, which is no loss while it has no shards.
	case restore != nil && (group == nil || group.ID != restore.ID && len(group.Shards) == 0),
		restore != nil && group.ID == restore.ID && group.Dispute != nil:
		return restored(restore, command.Doubts)
	case restore != nil && group.ID != restore.ID:
		return nil, refuse("the sentinels hold another group named %q", group.Name)
	case restore != nil:
		return nil, errNoChange
	case group != nil:
		return group.Clone(), nil
	case command.Register == nil:
		return nil, refuse("no node has registered in a group named %q", command.Group)
	case command.Register.Request.GroupID != "":
		return nil, message.Errorf(message.Unavailable, "the sentinels do not know this node's group: if they lost their data, run holdfast recover")
	}
	return command.Register.found(command.Group)
}

func (c Command) change(group *topology.Group) error {
	switch {
	case c.Register != nil:
		return c.Register.apply(group)
	case c.Create != nil:
		return c.Create.apply(group)
	case c.SetInSync != nil:
		return setInSync(group, c.SetInSync)
	case c.Begin != nil:
		return c.Begin.apply(group)
	case c.Appoint != nil:
		return c.Appoint.apply(group)
	case c.MarkDown != nil:
		return c.MarkDown.apply(group)
	case c.SetDownAfter != nil:
		return c.SetDownAfter.apply(group)
	case c.SetSentinels != nil:
		return c.SetSentinels.apply(group)
	case c.Edit != nil:
		return c.Edit.apply(group)
	case c.Substitute != nil:
		return c.Substitute.apply(group)
	case c.Share != nil:
		return share(group, *c.Share)
	case c.StartJob != nil:
		return startJob(group, c.StartJob)
	case c.CancelJob != nil:
		return cancelJob(group, c.CancelJob)
	case c.Attempt != nil:
		return attempt(group, *c.Attempt)
	case c.EndMigration != nil:
		return endMigration(group, c.EndMigration)
	case c.Purged != nil:
		return purged(group, c.Purged)
	case c.RaiseLevel != nil:
		return c.RaiseLevel.apply(group)
	case c.Settle != nil:
		return c.Settle.apply(group)
	case c.Amend != nil:
		return c.Amend.apply(group)
	case c.Dispute != nil:
		return dispute(group, *c.Dispute)
	case c.AcknowledgeLoss != nil:
		return acknowledgeLoss(group, c.AcknowledgeLoss)
	case c.ReplaceShard != nil:
		return replaceShard(group, c.ReplaceShard)
	case c.Convert != nil:
		return convert(group, *c.Convert)
	case c.Restore != nil:
		return nil
	}
	return refuse("empty command")
}

func refuse(format string, args ...any) error {
	return message.Errorf(message.Refused, format, args...)
}

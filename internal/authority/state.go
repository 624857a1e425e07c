// Package authority is the state machine behind the sentinels' Raft log: the
// groups, and the commands that change them. It is deterministic: it reads no
// clock, draws no random number and does no I/O.
package authority

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/topology"
)

// Format versions commands and snapshots. It must rise whenever an older
// sentinel would apply a command differently, so that it stops instead.
const Format = 1

// ErrStale rejects a command whose author saw an epoch or version that has passed.
var ErrStale = errors.New("the shard has changed meanwhile")

// errNoChange accepts a command that has nothing left to do.
var errNoChange = errors.New("no change")

// A State is immutable. The zero State has no groups.
type State struct {
	Groups map[string]*topology.Group `json:"groups"`
}

// A Command changes one group. Exactly one of its pointers is set.
type Command struct {
	Group        string                    `json:"group"`
	Register     *Register                 `json:"register,omitempty"`
	Create       *Create                   `json:"create,omitempty"`
	SetInSync    *control.SetInSyncRequest `json:"set_in_sync,omitempty"`
	Begin        *Begin                    `json:"begin,omitempty"`
	Appoint      *Appoint                  `json:"appoint,omitempty"`
	MarkDown     *MarkDown                 `json:"mark_down,omitempty"`
	SetDownAfter *SetDownAfter             `json:"set_down_after,omitempty"`
}

// Apply returns the state after a command. With an error, that is s itself.
func (s State) Apply(command Command) (State, error) {
	group, err := s.draft(command)
	if err == nil {
		err = command.change(group)
	}
	if errors.Is(err, errNoChange) {
		return s, nil
	}
	if err != nil {
		return s, err
	}
	forgetReplaced(group)
	group.Version++
	next := State{Groups: make(map[string]*topology.Group, len(s.Groups)+1)}
	maps.Copy(next.Groups, s.Groups)
	next.Groups[group.Name] = group
	return next, nil
}

// draft returns a private copy of the command's group.
func (s State) draft(command Command) (*topology.Group, error) {
	if group := s.Groups[command.Group]; group != nil {
		return group.Clone(), nil
	}
	if command.Register == nil {
		return nil, refuse("no node has registered in a group named %q", command.Group)
	}
	if len(s.Groups) >= maxGroups {
		return nil, refuse("the sentinels already hold %d groups, which is the limit", maxGroups)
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
	}
	return refuse("empty command")
}

func refuse(format string, args ...any) error {
	return control.Errorf(control.Refused, format, args...)
}

type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// Encode returns the stored form of a command or a state.
func Encode[T Command | State](value T) ([]byte, error) {
	return json.Marshal(envelope[T]{Format: Format, Value: value})
}

// Decode reads what Encode wrote, in this release or an earlier one.
func Decode[T Command | State](data []byte) (T, error) {
	var value T
	var stored envelope[json.RawMessage]
	if err := json.Unmarshal(data, &stored); err != nil {
		return value, fmt.Errorf("damaged Raft data: %w", err)
	}
	if stored.Format < 1 || stored.Format > Format {
		return value, fmt.Errorf("the Raft data has format %d, and this release reads up to %d: upgrade this sentinel", stored.Format, Format)
	}
	if err := json.Unmarshal(stored.Value, &value); err != nil {
		return value, fmt.Errorf("damaged Raft data: %w", err)
	}
	return value, nil
}

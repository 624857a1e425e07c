package admin

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
)

// shareTimeout covers an election among the sentinels.
const shareTimeout = 10 * time.Second

// A Sharer is a managed node's way to what its group has alike.
type Sharer interface {
	// Shared returns the newest that the node knows.
	Shared() topology.Shared
	// Level returns the group's feature level.
	Level() topology.Level
	// Converting reports whether the group is a single shard that is becoming a cluster.
	Converting() bool
	// Share has the sentinels commit an edit, and returns once the nodes have put it
	// into effect. The edit may run more than once.
	Share(ctx context.Context, edit func(*topology.Shared) error) error
}

// groupWide holds the handlers that take the place of a node's own.
type groupWide struct {
	Sharer
	scripts *script.Engine
}

// rewire returns a copy of a family, with the subcommands of its containers changed.
func rewire(family Family, change func(*Spec)) Family {
	family.Commands = slices.Clone(family.Commands)
	for i := range family.Commands {
		subcommands := slices.Clone(family.Commands[i].Subcommands)
		for j := range subcommands {
			change(&subcommands[j])
		}
		family.Commands[i].Subcommands = subcommands
	}
	return family
}

func (g groupWide) share(c *Call, edit func(*topology.Shared) error) (err error) {
	if !c.CanBlock() {
		return resp.Errorf("ERR '%s' changes the whole group, so it cannot be part of a transaction", c.Spec.FullName())
	}
	var own error
	c.Wait(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, shareTimeout)
		defer cancel()
		err = g.Share(ctx, func(shared *topology.Shared) error {
			own = edit(shared)
			return own
		})
	})
	if err != nil && own == nil {
		return resp.Errorf("ERR the sentinels did not confirm the change: %v", err)
	}
	return err
}

func okUnless(c *Call, err error) error {
	if err == nil {
		c.Reply.OK()
	}
	return err
}

// Package admin declares and handles the commands that are about a connection, the node or its
// group, a file to a family. Those on data are in package command.
package admin

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/engine/command"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// These are the dispatcher's types, under the names that a table reads best with.
type (
	// A Call is a running command.
	Call = dispatch.AdminCall
	// A Spec describes a command.
	Spec = dispatch.Spec
	// A Family is commands of one group.
	Family = dispatch.Family
)

// A Node is what the commands about the process itself need to know of it.
type Node struct {
	Server *server.Server
	// Dialer is for MIGRATE.
	Dialer control.Dialer
	// Scripts holds the scripts and functions, which the node also saves and loads.
	Scripts *script.Engine
	// Roles is set by Roles.Extend.
	Roles *Roles
	// Group is set on a managed node.
	Group Sharer
	// RunID returns the 40 hex digits that name this run of the process.
	RunID func() string
	// Info adds the node's fields to the sections of INFO, by lower-case name. The
	// functions may run with or without the stripes.
	Info map[string]func(*Info)
	// ResetStats, if set, zeroes the node's own counters.
	ResetStats func()
	// Families holds the node's own commands.
	Families []Family
}

// host holds the handlers that need more than a Call.
type host struct {
	Node
	engine  *dispatch.Engine
	started time.Time
	gauges  gauges
}

// Install declares every command, package command's too, to an engine that has not
// started, and loads the users.
func Install(engine *dispatch.Engine, node Node) error {
	h := &host{Node: node, engine: engine, started: time.Now()}
	if h.Scripts == nil {
		h.Scripts = new(script.Engine)
	}
	command.Install(engine, h.Scripts)
	families := []Family{
		h.migrateFamily(),
		scripting{h.Scripts}.scriptFamily(),
		h.functionFamily(),
		pubSubFamily,
		connectionFamily,
		clientFamily,
		trackingFamily,
		h.aclFamily(),
		diagnosticFamily,
		slowlogFamily,
		h.hotKeysFamily(),
		latencyFamily,
		debugFamily,
		h.memoryFamily(),
		commandFamily(),
		h.infoFamily(),
		h.configFamily(),
	}
	engine.Table.Add(append(families, node.Families...)...)
	if h.Roles != nil {
		engine.Table.Add(h.slotStatsFamily())
		engine.Table.AddOnce()
	}
	addHelp(&engine.Table)
	if err := engine.Table.Rename(engine.Settings.Get().Renames); err != nil {
		return err
	}
	engine.Hooks.Tick = h.tick
	if err := engine.LoadUsers(); err != nil || h.Group == nil {
		return err
	}
	// A user that this release cannot read must not keep it from starting. The node logs it later.
	_ = ApplyUsers(engine, h.Group.Shared())
	return nil
}

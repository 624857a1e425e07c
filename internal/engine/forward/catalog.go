package forward

import (
	"iter"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/merge"
	"github.com/holdfast-kv/holdfast/internal/engine/span"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// A catalog is the nodes' table of commands, and what follows from it for a proxy. It never changes.
type catalog struct {
	renames   [][]string
	databases int
	// engine has no data.
	engine *dispatch.Engine
	table  *dispatch.Table
	// kinds goes by the commands' numbers.
	kinds []kind
}

type kind struct {
	session.Command
	script scriptUse
	// showsID is set for CLIENT ID.
	showsID bool
}

// once returns the kind of a HOLDFAST ONCE that wraps a command of this kind. It goes by its slots,
// and a master refuses one that would change the connection.
func (k kind) once() kind {
	wrapped := kind{Command: session.Command{Writes: true}}
	if k.Role == session.Waits || k.Role == session.Executes {
		wrapped.Role = k.Role
	}
	if k.script == evaluates || k.script == calls {
		wrapped.script = k.script
	}
	return wrapped
}

// unknownKind goes to any master, which refuses it unless it is of a later release.
var unknownKind = kind{Command: session.Command{Writes: true}}

// newCatalog takes the rename-command lines that a node has accepted, and the number of its databases.
func newCatalog(renames [][]string, databases int) *catalog {
	engine := admin.NewBareEngine(databases)
	defer engine.Close()
	c := &catalog{renames: renames, databases: databases, engine: engine, table: &engine.Table}
	// It fails if the node, being of a later release, renames a command that this one lacks. The lines after that one then go to any master.
	_ = c.table.Rename(slices.DeleteFunc(slices.Clone(renames), func(line []string) bool { return len(line) != 2 }))
	for _, spec := range c.table.All() {
		c.kinds = append(c.kinds, kind{
			Command: session.Command{Reach: reachOf(spec), Role: roleOf(spec), Writes: spec.Flags.Has(mayLog), Joins: span.Joining(spec)},
			script:  scriptUses[spec.FullName()],
			showsID: spec.FullName() == "client|id",
		})
	}
	return c
}

// parse yields those of some queued commands that the table has, and that have the right number of arguments.
func (c *catalog) parse(text []byte) iter.Seq2[*dispatch.Spec, [][]byte] {
	return func(yield func(*dispatch.Spec, [][]byte) bool) {
		for parser := resp.ReaderOf(text); ; {
			commands, _ := parser.Batch(resp.Limits{MaxBulkBytes: int64(len(text))}) // They have been parsed before.
			if len(commands) == 0 {
				return
			}
			for _, command := range commands {
				if spec := c.table.ResolveOffered(command.Args); spec != nil && spec.Accepts(len(command.Args)) && !yield(spec, command.Args) {
					return
				}
			}
		}
	}
}

const mayLog = dispatch.Write | dispatch.MayReplicate | dispatch.ChangesCache | dispatch.RunsQueue

func reachOf(spec *dispatch.Spec) session.Reach {
	switch {
	case spec.FullName() == "publish":
		return session.FirstShard
	case merge.Of(spec) == nil:
		return session.ByKeys
	case spec.Flags.Has(dispatch.Write | dispatch.ReadOnly):
		return session.AllSlots
	}
	return session.AllShards
}

var namedRoles = map[string]session.Role{
	"multi": session.Begins, "exec": session.Executes, "discard": session.Discards, "reset": session.Discards,
	"watch": session.Watches, "unwatch": session.Unwatches,
	"monitor": session.Subscribes, "script|debug": session.Stateful, "ping": session.Plain, "echo": session.Plain,
}

func roleOf(spec *dispatch.Spec) session.Role {
	role, named := namedRoles[spec.FullName()]
	switch {
	case named:
		return role
	case spec.Flags.Has(dispatch.Blocking):
		return session.Waits
	case spec.Flags.Has(dispatch.PubSub) && spec.Flags.Has(dispatch.WhileSubscribed):
		return session.Subscribes
	case spec.Group() == "connection":
		return session.Stateful
	}
	return session.Plain
}

// followMaster makes the catalog that of a master.
func (f *Forwarder) followMaster(reception session.Reception) {
	databases := max(reception.Databases, 1)
	if known := f.catalog.Load(); databases != known.databases || !slices.EqualFunc(reception.Renames, known.renames, slices.Equal) {
		f.catalog.Store(newCatalog(reception.Renames, databases))
	}
}

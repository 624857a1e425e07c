package dispatch

import (
	"maps"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// Rename applies rename-command, once every command is declared.
//
// Only clients and their scripts use the new names. Their commands get their own names back
// before they are planned, so handlers and the log never see another, and a replica, a restart
// or a reshard works whatever has been renamed where.
func (t *Table) Rename(lines config.Renames) error {
	if len(lines) == 0 {
		return nil
	}
	t.renamed = maps.Clone(t.byName)
	err := config.Rename(t.renamed, lines)
	t.commands = sortedSpecs(t.renamed)
	return err
}

// offered returns the commands by the names that clients use.
func (t *Table) offered() map[string]*Spec {
	if t.renamed != nil {
		return t.renamed
	}
	return t.byName
}

// lookupOffered returns the command that clients call by a name, or nil.
func (t *Table) lookupOffered(name []byte) *Spec {
	var lower [config.MaxCommandName]byte
	return lookupWith(lower[:], t.offered(), name)
}

// Offered returns the commands and subcommands that are not disabled.
func (t *Table) Offered() []*Spec {
	specs := make([]*Spec, 0, len(t.all))
	for _, spec := range t.commands {
		specs = append(append(specs, spec), spec.children...)
	}
	return specs
}

// ResolveOffered is Resolve for arguments as a client gives them. It puts the command's own
// name in place of another.
func (t *Table) ResolveOffered(args [][]byte) *Spec {
	if t.renamed != nil && !t.restoreName(args) {
		return nil
	}
	return t.Resolve(args)
}

// AsOffered undoes restoreName, in a copy.
func (t *Table) AsOffered(args [][]byte) [][]byte {
	own := lookup(t.byName, args[0])
	for name, spec := range t.renamed {
		if spec == own {
			return append([][]byte{[]byte(name)}, args[1:]...)
		}
	}
	return args
}

// restoreName reports whether a client's arguments call a command, and gives that its own name.
func (t *Table) restoreName(args [][]byte) bool {
	spec := t.lookupOffered(args[0])
	if spec == nil || spec.subcommands != nil && len(args) > 1 && lookup(spec.subcommands, args[1]) == nil {
		return false
	}
	if spec != lookup(t.byName, args[0]) {
		args[0] = []byte(spec.Name)
	}
	return true
}

// planRenamed is plan on a node that has renamed commands. It reports whether the command's name stands as it was sent.
func (cl *Client) planRenamed(p *plan, args [][]byte) (asSent bool) {
	table, sent := &cl.engine.Table, args[0]
	// The log of a Redis or Valkey has the new names, and ours never has.
	if cl.origin.replays() && lookup(table.byName, sent) != nil || table.restoreName(args) {
		cl.plan(p, args)
	}
	return string(args[0]) == string(sent)
}

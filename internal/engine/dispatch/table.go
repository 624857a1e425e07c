package dispatch

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

// maxNameBytes is more than the longest name of a command.
const maxNameBytes = 32

// A Table holds all commands. It does not change once the engine serves.
type Table struct {
	byName map[string]*Spec
	all    []*Spec
	// renamed is byName as clients see it, or nil if they see it as it is.
	renamed map[string]*Spec
	// commands holds what Commands returns.
	commands []*Spec
	// once is HOLDFAST ONCE, or nil.
	once *Spec
}

// Add declares commands. The subcommands of a container that is already there join it.
func (t *Table) Add(families ...Family) {
	for _, family := range families {
		for _, spec := range family.Commands {
			container := t.byName[spec.Name]
			if container == nil || len(spec.Subcommands) == 0 {
				container = t.add(&t.byName, spec, family, "")
			}
			for _, sub := range spec.Subcommands {
				t.add(&container.subcommands, sub, family, spec.Name+"|")
			}
			container.children = sortedSpecs(container.subcommands)
		}
	}
	t.commands = sortedSpecs(t.offered())
}

func (t *Table) add(names *map[string]*Spec, spec Spec, family Family, prefix string) *Spec {
	if (*names)[spec.Name] != nil || len(spec.Name) > maxNameBytes {
		panic("dispatch: cannot declare the command " + prefix + spec.Name)
	}
	if *names == nil {
		*names = map[string]*Spec{}
	}
	if run := spec.RunAdmin; run != nil {
		spec.Run = func(c *Call) error { return run(&c.client.admin) }
	}
	if spec.Instead != "" {
		spec.Run = refusingSessions(spec.Run)
	}
	var implied acl.Category
	if spec.Run != nil {
		implied = family.Category
	}
	spec.Categories = spec.Flags.categories(spec.Categories | implied)
	spec.fullName, spec.group, spec.number = prefix+spec.Name, family.Group, len(t.all)
	spec.hasOneKey = len(spec.Keys) == 1 && spec.Keys[0] == KeySpec{Flags: spec.Keys[0].Flags, Index: 1} && !spec.Accepts(1) &&
		(spec.FindKeys == nil || spec.Keys[0].Flags&VariableFlags != 0) && !spec.Flags.Has(AllKeys|Scripting|WholeSlot)
	(*names)[spec.Name] = &spec
	t.all = append(t.all, &spec)
	return &spec
}

// All returns every command and subcommand, by number.
func (t *Table) All() []*Spec { return t.all }

// Commands returns the commands that are neither subcommands nor disabled, by name. The caller must not change them.
func (t *Table) Commands() []*Spec { return slices.Clip(t.commands) }

// Children returns a container's subcommands, by name. The caller must not change them.
func (s *Spec) Children() []*Spec { return slices.Clip(s.children) }

func sortedSpecs(byName map[string]*Spec) []*Spec {
	return slices.SortedFunc(maps.Values(byName), func(a, b *Spec) int { return strings.Compare(a.Name, b.Name) })
}

// Named returns the command that clients know by a full name, in any letter case, or nil.
func (t *Table) Named(fullName []byte) *Spec {
	name, sub, isSub := bytes.Cut(fullName, []byte("|"))
	spec := t.lookupOffered(name)
	if spec != nil && isSub {
		return lookup(spec.subcommands, sub)
	}
	return spec
}

func lookup(byName map[string]*Spec, name []byte) *Spec {
	var lower [maxNameBytes]byte
	return lookupWith(lower[:], byName, name)
}

// lookupWith needs room for the longest name in lower.
func lookupWith(lower []byte, byName map[string]*Spec, name []byte) *Spec {
	if len(name) > len(lower) {
		return nil
	}
	for i, letter := range name {
		if letter-'A' < 26 {
			letter += 'a' - 'A'
		}
		lower[i] = letter
	}
	return byName[string(lower[:len(name)])]
}

// Resolve returns the command or subcommand that args call, or nil.
func (t *Table) Resolve(args [][]byte) *Spec {
	return lookup(t.byName, args[0]).narrow(args)
}

// narrow returns the subcommand that args call, if the command has any. It passes nil on.
func (s *Spec) narrow(args [][]byte) *Spec {
	if s != nil && s.subcommands != nil && len(args) > 1 {
		return lookup(s.subcommands, args[1])
	}
	return s
}

// unknown returns the error for arguments that Resolve did not know.
func (t *Table) unknown(args [][]byte) error {
	if t.lookupOffered(args[0]) != nil && len(args) > 1 {
		return resp.Errorf("ERR unknown subcommand '%s'. Try %s HELP.", clip(args[1], 128), bytes.ToUpper(args[0]))
	}
	var shown []byte
	for _, arg := range args[1:] {
		if len(shown) >= 128 {
			break
		}
		shown = fmt.Appendf(shown, "'%s' ", clip(arg, 128-len(shown)))
	}
	return resp.Errorf("ERR unknown command '%s', with args beginning with: %s", clip(args[0], 128), shown)
}

// clip shortens an argument for an error text, as C's printf does.
func clip(text []byte, length int) []byte {
	text, _, _ = bytes.Cut(text[:min(len(text), length)], []byte{0})
	return text
}

// WrongArity returns the error for a call with the wrong number of arguments.
func (s *Spec) WrongArity() error {
	return resp.Errorf("ERR wrong number of arguments for '%s' command", s.fullName)
}

package admin

import (
	"slices"
	"strings"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

func commandFamily() Family {
	commandInfo, commandDocs := (&descriptions{write: describeCommand}).info, (&descriptions{write: documentCommand}).docs
	return Family{Group: "server", Category: acl.Connection, Commands: []Spec{
		{Name: "command", Arity: -1, Flags: anyTime, RunAdmin: commandInfo, Tips: dispatch.Unordered, Summary: "Describes all commands.", Subcommands: []Spec{
			{Name: "info", Arity: -2, Flags: anyTime, RunAdmin: commandInfo, Tips: dispatch.Unordered,
				Syntax: "[name ...]", Summary: "Describes commands."},
			{Name: "docs", Arity: -2, Flags: anyTime, RunAdmin: commandDocs, Tips: dispatch.Unordered,
				Syntax: "[name ...]", Summary: "Returns the summaries and the arguments of commands.",
				Differs: "It gives no versions, history or complexity. An argument that is not always a number has the type `string`."},
			{Name: "count", Arity: 2, Flags: anyTime, RunAdmin: commandCount,
				Summary: "Counts the commands."},
			{Name: "list", Arity: -2, Flags: anyTime, RunAdmin: commandList, Tips: dispatch.Unordered,
				Syntax: "[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]", Summary: "Lists the names of commands."},
			{Name: "getkeys", Arity: -3, Flags: anyTime, RunAdmin: commandGetKeys, Quotes: 2,
				Syntax: "command [arg ...]", Summary: "Returns the keys of a command."},
			{Name: "getkeysandflags", Arity: -3, Flags: anyTime, RunAdmin: commandGetKeys, Quotes: 2,
				Syntax: "command [arg ...]", Summary: "Returns the keys of a command, and what it does with each."},
		}},
	}}
}

// namedCommands returns the commands after the subcommand, with nil for unknown ones, or else all.
func namedCommands(c *Call) []*Spec {
	if len(c.Args) <= 2 {
		return c.Engine.Table.Commands()
	}
	var specs []*Spec
	for _, name := range c.Args[2:] {
		specs = append(specs, c.Engine.Table.Named(name))
	}
	return specs
}

// descriptions keeps what write says of each command, since many clients ask for all as they connect.
type descriptions struct {
	write func(*resp.Writer, *Spec)

	mu sync.Mutex // guards encoded; a leaf
	// encoded has those that were asked for.
	encoded map[description][]byte
}

// A description is of one command, or of all if that is nil, in one form of reply.
type description struct {
	spec          *Spec
	resp3, binary bool
}

// reply writes a description of each command that a call names, and a null for nil.
func (d *descriptions) reply(c *Call, specs []*Spec) {
	if len(c.Args) <= 2 {
		c.Reply.Raw(d.of(nil, specs, c.Reply))
		return
	}
	for i, spec := range specs {
		if spec == nil {
			c.Reply.Null()
		} else {
			c.Reply.Raw(d.of(spec, specs[i:i+1], c.Reply))
		}
	}
}

// of returns the descriptions of some commands as a reply needs them. It keeps them under a key.
func (d *descriptions) of(key *Spec, specs []*Spec, reply *resp.Writer) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	wanted := description{key, reply.RESP3, reply.Binary}
	text := d.encoded[wanted]
	if text == nil {
		w := resp.Writer{RESP3: reply.RESP3, Binary: reply.Binary}
		for _, spec := range specs {
			d.write(&w, spec)
		}
		if d.encoded == nil {
			d.encoded = map[description][]byte{}
		}
		text = slices.Clone(w.Buffer)
		d.encoded[wanted] = text
	}
	return text
}

func (d *descriptions) info(c *Call) error {
	specs := namedCommands(c)
	c.Reply.Array(len(specs))
	d.reply(c, specs)
	return nil
}

func describeCommand(reply *resp.Writer, spec *Spec) {
	first, last, step, movable := keyRange(spec)
	flags := spec.Flags.Names()
	if movable {
		flags = append(flags, "movablekeys")
	}
	reply.ArrayOf(spec.FullName(), spec.Arity,
		func() { reply.StatusSet("", flags) },
		first, last, step,
		func() { reply.StatusSet("@", spec.Categories.Names()) },
		func() { reply.BulkSet(spec.Tips) },
		func() { describeKeySpecs(reply, spec.Keys) },
		func() {
			reply.Array(len(spec.Children()))
			for _, child := range spec.Children() {
				describeCommand(reply, child)
			}
		})
}

// keyRange returns a command's keys in the old form of one range, and whether that misses some.
func keyRange(spec *Spec) (first, last, step int, movable bool) {
	for _, k := range spec.Keys {
		end := k.Last
		if end >= 0 {
			end += k.Index
		}
		switch {
		case k.Index == 0 || k.Keyword != "" || k.Counted:
			movable = true
		case first == 0:
			first, last, step = k.Index, end, max(k.Step, 1)
		case k.Index == last+1:
			last = end
		default:
			movable = true
		}
		movable = movable || k.Flags&dispatch.Incomplete != 0
	}
	return first, last, step, movable
}

func describeKeySpecs(reply *resp.Writer, specs []dispatch.KeySpec) {
	reply.Set(len(specs))
	for _, k := range specs {
		method := func(name string, pairs ...any) func() {
			return func() { reply.MapOf("type", name, "spec", func() { reply.MapOf(pairs...) }) }
		}
		begin := method("index", "index", k.Index)
		find := method("range", "lastkey", k.Last, "keystep", max(k.Step, 1), "limit", k.Limit)
		switch {
		case k.Index == 0:
			begin, find = method("unknown"), method("unknown")
		case k.Keyword != "":
			begin = method("keyword", "keyword", k.Keyword, "startfrom", k.Index)
		case k.Counted:
			find = method("keynum", "keynumidx", 0, "firstkey", 1, "keystep", max(k.Step, 1))
		}
		reply.MapOf("flags", func() { reply.StatusSet("", k.Flags.Names()) }, "begin_search", begin, "find_keys", find)
	}
}

func commandCount(c *Call) error {
	c.Reply.Int(len(c.Engine.Table.Commands()))
	return nil
}

func commandList(c *Call) error {
	passes := func(*Spec) bool { return true }
	rest := parse.Options(c.Args[2:])
	if rest.With("FILTERBY", 2) {
		switch by, value := rest.Next(), rest.Next(); {
		case parse.Is(by, "MODULE"):
			passes = func(*Spec) bool { return false }
		case parse.Is(by, "ACLCAT"):
			category := acl.CategoryNamed(string(value))
			passes = func(spec *Spec) bool { return spec.Categories&category != 0 }
		case parse.Is(by, "PATTERN"):
			passes = func(spec *Spec) bool { return glob.Match(value, []byte(spec.FullName()), true) }
		default:
			return parse.ErrSyntax
		}
	}
	if rest.More() {
		return parse.ErrSyntax
	}
	c.Reply.BulkStrings(commandNames(c, passes)...)
	return nil
}

func commandNames(c *Call, passes func(*Spec) bool) []string {
	var names []string
	for _, spec := range c.Engine.Table.Offered() {
		if passes(spec) {
			names = append(names, spec.FullName())
		}
	}
	return names
}

// hasKeys is false for a command whose slot comes from a shard channel.
func hasKeys(spec *Spec) bool {
	return slices.ContainsFunc(spec.Keys, func(k dispatch.KeySpec) bool { return k.Flags&dispatch.NotKey == 0 })
}

func commandGetKeys(c *Call) error {
	args := c.Args[2:]
	spec := c.Engine.Table.ResolveOffered(args)
	switch {
	case spec == nil:
		return resp.Error("ERR Invalid command specified")
	case !hasKeys(spec):
		return resp.Error("ERR The command has no key arguments")
	case !spec.Accepts(len(args)):
		return resp.Error("ERR Invalid number of arguments specified for command")
	}
	found, wellFormed := spec.KeyArgs(args, nil)
	if !wellFormed {
		found = nil
	}
	if len(found) == 0 && !spec.Flags.Has(dispatch.NoMandatoryKeys) {
		return resp.Error("ERR Invalid arguments specified for command")
	}
	c.Reply.Array(len(found))
	for _, key := range found {
		if strings.HasSuffix(c.Spec.Name, "andflags") {
			c.Reply.ArrayOf(args[key.Index], func() { c.Reply.StatusSet("", key.Flags.Names()) })
		} else {
			c.Reply.Bulk(args[key.Index])
		}
	}
	return nil
}

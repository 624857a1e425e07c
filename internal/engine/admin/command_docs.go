package admin

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/syntax"
)

func (d *descriptions) docs(c *Call) error {
	specs := slices.DeleteFunc(slices.Clone(namedCommands(c)), func(spec *Spec) bool { return spec == nil })
	c.Reply.Map(len(specs))
	d.reply(c, specs)
	return nil
}

// documentCommand writes a command's name, and its entry.
func documentCommand(reply *resp.Writer, spec *Spec) {
	pairs := []any{"summary", spec.Summary, "group", spec.Group()}
	// A test reads every Syntax, so none fails here.
	if arguments, _ := syntax.Parse(spec.Syntax); len(arguments) > 0 {
		keySpecs := 0
		if hasKeys(spec) {
			keySpecs = len(spec.Keys)
		}
		pairs = append(pairs, "arguments", func() { syntax.Document(reply, arguments, keySpecs) })
	}
	if children := spec.Children(); len(children) > 0 {
		pairs = append(pairs, "subcommands", func() {
			reply.Map(len(children))
			for _, child := range children {
				documentCommand(reply, child)
			}
		})
	}
	reply.BulkString(spec.FullName())
	reply.MapOf(pairs...)
}

package admin

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/syntax"
)

func commandDocs(c *Call) error {
	documentCommands(c.Reply, slices.DeleteFunc(namedCommands(c), func(spec *Spec) bool { return spec == nil }))
	return nil
}

func documentCommands(reply *resp.Writer, specs []*Spec) {
	reply.Map(len(specs))
	for _, spec := range specs {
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
			pairs = append(pairs, "subcommands", func() { documentCommands(reply, children) })
		}
		reply.BulkString(spec.FullName())
		reply.MapOf(pairs...)
	}
}

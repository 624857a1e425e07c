package command

import (
	"github.com/holdfast-kv/holdfast/internal/acl"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/script"
)

func functionFamily(scripts *script.Engine) Family {
	return Family{Group: "scripting", Category: acl.Scripting, Commands: []Spec{
		{Name: "function", Arity: -2, Summary: "Manages libraries of functions.", Subcommands: []Spec{
			{Name: "flush", Arity: -2, Flags: write | noScript, Tips: onAllShards,
				Syntax: "[ASYNC | SYNC]", Summary: "Deletes every library.", Run: func(c *Call) error {
					if len(c.Args) > 3 {
						return errSubcommandSyntax(c)
					}
					if len(c.Args) == 3 && !is(c.Args[2], "SYNC") && !is(c.Args[2], "ASYNC") {
						return resp.Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
					}
					scripts.FlushLibraries()
					c.Replicate()
					c.Reply.OK()
					return nil
				}},
		}},
	}}
}

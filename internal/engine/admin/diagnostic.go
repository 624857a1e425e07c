package admin

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
)

var diagnosticFamily = Family{Group: "server", Commands: []Spec{
	{Name: "monitor", Arity: 1, Flags: adminFlags, RunAdmin: monitor,
		Summary: "Shows every command that the node runs.", Differs: "Commands on different keys run at once, so their order may differ from the log's."},
	{Name: "lolwut", Arity: -1, Flags: readOnly | fast, RunAdmin: lolwut, Syntax: "[VERSION version]",
		Summary: "Returns the version.", Differs: "There is no art, so VERSION is ignored."},
	{Name: "module", Arity: -2, Summary: "Describes modules.", Subcommands: []Spec{
		{Name: "list", Arity: 2, Flags: admin | noScript, RunAdmin: moduleList, Tips: dispatch.Unordered,
			Summary: "Lists no modules.", Differs: "Modules cannot be loaded. Bloom filters are built in."},
	}},
	{Name: "time", Arity: 1, Flags: anyTime | fast, RunAdmin: serverTime, Tips: dispatch.Nondeterministic,
		Summary: "Returns the time in Unix seconds and microseconds."},
}}

func monitor(c *Call) error {
	if c.Nested() {
		return resp.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	if !c.Client.Profile().Monitor {
		c.Client.Monitor(true)
		c.Reply.OK()
	}
	return nil
}

func lolwut(c *Call) error {
	c.Reply.Verbatim("txt", fmt.Sprintf("Holdfast ver. %s, speaking as Redis ver. %s\n", version.Holdfast, version.Redis))
	return nil
}

func moduleList(c *Call) error {
	c.Reply.Array(0)
	return nil
}

func serverTime(c *Call) error {
	now := c.Time()
	c.Reply.Array(2)
	c.Reply.BulkInt(now.Unix())
	c.Reply.BulkInt(int64(now.Nanosecond() / 1000))
	return nil
}

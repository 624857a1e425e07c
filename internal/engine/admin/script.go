package admin

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

// scripting holds the handlers that manage scripts and functions. Package command runs them.
type scripting struct{ *script.Engine }

const changesCache = noScript | dispatch.Stale | dispatch.ChangesCache | dispatch.Replayable

func (s scripting) scriptFamily() Family {
	return Family{Group: "scripting", Category: acl.Scripting, Commands: []Spec{
		{Name: "script", Arity: -2, Summary: "Manages the cache of scripts.", Subcommands: []Spec{
			{Name: "load", Arity: 3, Flags: changesCache, Tips: dispatch.OnAllNodes, Prepare: s.compile, RunAdmin: s.load,
				Syntax: "script", Summary: "Caches a script and returns its SHA-1.",
				Differs: "The script also reaches the replicas and the snapshots."},
			{Name: "exists", Arity: -3, Flags: noScript | dispatch.Stale, RunAdmin: s.exists,
				Tips:   []string{"request_policy:all_shards", "response_policy:agg_logical_and"},
				Syntax: "sha1 [sha1 ...]", Summary: "Says which scripts are cached."},
			{Name: "show", Arity: 3, Flags: noScript | dispatch.Stale, RunAdmin: s.show,
				Syntax: "sha1", Summary: "Returns a cached script."},
			{Name: "flush", Arity: -2, Flags: changesCache, Tips: dispatch.OnAllNodes, RunAdmin: s.flush,
				Syntax: "[ASYNC | SYNC]", Summary: "Empties the cache.", Differs: "It also empties those of the replicas."},
			{Name: "kill", Arity: 2, Flags: noScript | allowBusy, Tips: dispatch.OnAnyOfShard, RunAdmin: kill(false),
				Summary: "Ends a busy script that has not written."},
			{Name: "debug", Arity: -3, Flags: noScript, RunAdmin: scriptDebug,
				Syntax: "NO [engine]", Summary: "Confirms that scripts run without a debugger.", Differs: "There is no debugger: YES and SYNC are refused, and so is EVAL after them, until NO."},
		}},
	}}
}

func (s scripting) compile(c *dispatch.Call) (any, error) {
	return s.Prepare(c, c.Args[2], c.Replayed())
}

func (s scripting) load(c *Call) error {
	compiled, err := c.Prepared()
	if err != nil {
		return err
	}
	p := compiled.(*script.Program)
	if err := s.Load(p, c.Replayed()); err != nil {
		return err
	}
	c.Replicate()
	c.Reply.BulkString(p.Name)
	return nil
}

func (s scripting) exists(c *Call) error {
	c.DependOnLog()
	c.Reply.Array(len(c.Args) - 2)
	for _, sha := range c.Args[2:] {
		c.Reply.Flag(s.Script(sha) != nil)
	}
	return nil
}

func (s scripting) show(c *Call) error {
	c.DependOnLog()
	p := s.Script(c.Args[2])
	if p == nil {
		return resp.Error("NOSCRIPT No matching script.")
	}
	c.Reply.BulkString(p.Source())
	return nil
}

func isFlushMode(arg []byte) bool { return parse.Is(arg, "SYNC") || parse.Is(arg, "ASYNC") }

func (s scripting) flush(c *Call) error {
	if len(c.Args) > 3 || len(c.Args) == 3 && !isFlushMode(c.Args[2]) {
		return resp.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	s.FlushScripts()
	c.Replicate()
	c.Reply.OK()
	return nil
}

func kill(functions bool) func(*Call) error {
	return func(c *Call) error {
		c.Reply.OK()
		return c.Engine.Scripts.Kill(functions, !c.HoldsStripes())
	}
}

func scriptDebug(c *Call) error {
	switch mode := c.Args[2]; {
	case len(c.Args) > 4:
		return c.UnknownSubcommand()
	case parse.Is(mode, "YES") || parse.Is(mode, "SYNC"):
		// redis-cli and valkey-cli ignore any refusal, and send a script that their user expects to
		// change nothing. So this comes first, whichever engine is named.
		c.Client.Update(func(p *dispatch.Profile) { p.ExpectsDebugger = true })
		return resp.Error("ERR Holdfast has no Lua debugger. redis.log writes to the node's log.")
	case !parse.Is(mode, "NO"):
		return resp.Error("ERR Use SCRIPT DEBUG YES/SYNC/NO")
	case len(c.Args) == 4 && !parse.Is(c.Args[3], "LUA"):
		return resp.Errorf("ERR No scripting engine found with name '%.128s' to enable debug", c.Args[3])
	}
	c.Client.Update(func(p *dispatch.Profile) { p.ExpectsDebugger = false })
	c.Reply.OK()
	return nil
}

func (s scripting) memoryInfo(info *Info) {
	u := s.Usage()
	info.addBytes("used_memory_lua", u.EvalMachineBytes)
	info.Add("used_memory_vm_eval", u.EvalMachineBytes)
	info.Add("used_memory_scripts_eval", u.ScriptBytes)
	info.Add("number_of_cached_scripts", u.Scripts)
	info.Add("number_of_functions", u.Functions)
	info.Add("number_of_libraries", u.Libraries)
	info.Add("used_memory_vm_functions", u.LibraryMachineBytes)
	info.addBytes("used_memory_vm_total", u.EvalMachineBytes+u.LibraryMachineBytes)
	info.Add("used_memory_functions", u.LibraryBytes)
	info.addBytes("used_memory_scripts", u.ScriptBytes+u.LibraryBytes)
}

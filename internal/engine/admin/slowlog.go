package admin

import (
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
)

const logTypes = "SLOW | LARGE-REQUEST | LARGE-REPLY"

var (
	logGetTips = []string{"request_policy:all_nodes", "nondeterministic_output"}
	logLenTips = slices.Concat(dispatch.SummedOverNodes, dispatch.Nondeterministic)
)

var slowlogFamily = Family{Group: "server", Commands: []Spec{
	{Name: "slowlog", Arity: -2, Summary: "Manages the log of slow commands.", Subcommands: []Spec{
		{Name: "get", Arity: -2, Flags: admin | anyTime, RunAdmin: slowlogGet, Tips: logGetTips,
			Syntax: "[count]", Summary: "Returns the latest slow commands."},
		{Name: "len", Arity: 2, Flags: admin | anyTime, RunAdmin: commandLogLen, Tips: logLenTips,
			Summary: "Counts the slow commands."},
		{Name: "reset", Arity: 2, Flags: admin | anyTime, RunAdmin: commandLogReset, Tips: dispatch.OnAllNodes,
			Summary: "Empties the slow log."},
	}},
	{Name: "commandlog", Arity: -2, Summary: "Manages the logs of slow commands, large requests and large replies.", Subcommands: []Spec{
		{Name: "get", Arity: 4, Flags: admin | anyTime, RunAdmin: commandLogGet, Tips: logGetTips,
			Syntax: "count <" + logTypes + ">", Summary: "Returns the latest entries of a log, with their microseconds or bytes.",
			Differs: "A large request in a transaction is logged when it is queued."},
		{Name: "len", Arity: 3, Flags: admin | anyTime, RunAdmin: commandLogLen, Tips: logLenTips,
			Syntax: logTypes, Summary: "Counts the entries of a log."},
		{Name: "reset", Arity: 3, Flags: admin | anyTime, RunAdmin: commandLogReset, Tips: dispatch.OnAllNodes,
			Syntax: logTypes, Summary: "Empties a log."},
	}},
}}

// namedLog returns the log that the argument at an index names. Without one it is the slow log.
func namedLog(c *Call, index int) (*stats.CommandLog, error) {
	switch {
	case index >= len(c.Args) || parse.Is(c.Args[index], "SLOW"):
		return &c.Engine.SlowLog, nil
	case parse.Is(c.Args[index], "LARGE-REQUEST"):
		return &c.Engine.Meters.LargeRequests, nil
	case parse.Is(c.Args[index], "LARGE-REPLY"):
		return &c.Engine.Meters.LargeReplies, nil
	}
	return nil, resp.Error("ERR type should be one of the following: slow, large-request, large-reply")
}

func slowlogGet(c *Call) error {
	if len(c.Args) > 3 {
		return c.UnknownSubcommand()
	}
	return commandLogGet(c)
}

func commandLogGet(c *Call) (err error) {
	count := int64(10)
	if len(c.Args) > 2 {
		if count, err = parse.IntIn(c.Args[2], -1, math.MaxInt64, resp.Error("ERR count should be greater than or equal to -1")); err != nil {
			return err
		}
	}
	log, err := namedLog(c, 3)
	if err != nil {
		return err
	}
	if count < 0 {
		count = math.MaxInt64
	}
	entries := log.Latest(int(count))
	c.Reply.Array(len(entries))
	for _, e := range entries {
		c.Reply.ArrayOf(e.ID, e.At.Unix(), e.Cost, e.Args, e.ClientAddress, e.ClientName)
	}
	return nil
}

func commandLogLen(c *Call) error {
	log, err := namedLog(c, 2)
	if err == nil {
		c.Reply.Int(log.Len())
	}
	return err
}

func commandLogReset(c *Call) error {
	log, err := namedLog(c, 2)
	if err == nil {
		log.Clear()
		c.Reply.OK()
	}
	return err
}

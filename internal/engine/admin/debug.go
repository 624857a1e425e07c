package admin

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

var debugFamily = Family{Group: "server", Commands: []Spec{
	{Name: "debug", Arity: -2, Flags: adminFlags | allKeys | dispatch.Protected, RunAdmin: runDebug,
		Syntax: "subcommand [arg ...]", Summary: "Runs a testing aid, if `enable-debug-command` allows.",
		Differs: "It has only the subcommands that DEBUG HELP lists."},
}}

// debugSubcommands are no Subcommands of the table, because Redis shows none for DEBUG.
var debugSubcommands = []*Spec{
	{Name: "advance-clock", Arity: 3, RunAdmin: debugAdvanceClock, Syntax: "milliseconds", Summary: "Moves the time that deadlines and an archive go by."},
	{Name: "digest", Arity: 2, RunAdmin: debugDigest, Summary: "Returns a hash of all data, which is equal on nodes whose data is."},
	{Name: "digest-value", Arity: -2, RunAdmin: debugDigestValues, Syntax: "[key ...]", Summary: "Returns a hash of each key's value."},
	{Name: "log", Arity: 3, RunAdmin: debugLog, Syntax: "message", Summary: "Writes to the node's log."},
	{Name: "object", Arity: 3, RunAdmin: debugObject, Syntax: "key", Summary: "Describes a value."},
	{Name: "populate", Arity: -3, RunAdmin: debugPopulate, Syntax: "count [prefix] [size]", Summary: "Creates string keys."},
	{Name: "protocol", Arity: 3, RunAdmin: debugProtocol, Syntax: "type", Summary: "Returns a sample of a type of reply."},
	{Name: "reload", Arity: -2, RunAdmin: debugReload, Summary: "Passes every value through the RDB codec."},
	{Name: "set-active-expire", Arity: 3, RunAdmin: debugActiveExpiry, Syntax: "0 | 1", Summary: "Switches the search for expired keys."},
	{Name: "set-disable-deny-scripts", Arity: 3, RunAdmin: debugScriptCommands, Syntax: "0 | 1", Summary: "Lets scripts run administrative commands."},
	{Name: "sleep", Arity: 3, RunAdmin: debugSleep, Syntax: "seconds", Summary: "Holds all keys for a while."},
}

func runDebug(c *Call) error {
	if len(c.Args) == 2 && parse.Is(c.Args[1], "HELP") {
		replyHelp(c.Reply, "debug", debugSubcommands)
		return nil
	}
	for _, sub := range debugSubcommands {
		if parse.Is(c.Args[1], strings.ToUpper(sub.Name)) && sub.Accepts(len(c.Args)) {
			return sub.RunAdmin(c)
		}
	}
	return c.UnknownSubcommand()
}

func debugScriptCommands(c *Call) error {
	c.Engine.Scripts.AllowAll(string(c.Args[2]) != "0")
	c.Reply.OK()
	return nil
}

func debugAdvanceClock(c *Call) error {
	milliseconds, err := parse.IntIn(c.Args[2], math.MinInt32, math.MaxInt32, resp.Error("ERR value is out of range"))
	if err == nil {
		c.Engine.AdvanceClock(time.Duration(milliseconds) * time.Millisecond)
		c.Reply.OK()
	}
	return err
}

func debugLog(c *Call) error {
	c.Engine.Logger.Warn("DEBUG LOG", "message", string(c.Args[2]))
	c.Reply.OK()
	return nil
}

// dumpFramingBytes is what DUMP adds to a value: its type, a version and a checksum.
const dumpFramingBytes = 1 + 2 + 8

func debugObject(c *Call) error {
	var v keyspace.Value
	if data := c.Engine.Data; !data.Find(c.DB(), data.Locate(c.Args[2]), &v) {
		return resp.Error("ERR no such key")
	}
	c.Reply.Status(fmt.Sprintf("Value at:0 refcount:1 encoding:%s serializedlength:%d lru:%d lru_seconds_idle:%d",
		types.Of(&v).Encoding(&v), len(rdb.Dump(nil, &v))-dumpFramingBytes, v.Access(), c.Eviction().IdleSeconds(v.Access())))
	return nil
}

func debugPopulate(c *Call) error {
	if len(c.Args) > 5 {
		return c.UnknownSubcommand()
	}
	if state := c.State(); state.Role != dispatch.Master || state.Paused {
		return dispatch.ErrReadOnly
	}
	count, err := parse.Count(c.Args[2])
	prefix, size := []byte("key"), int64(0)
	if len(c.Args) > 3 {
		prefix = c.Args[3]
	}
	if len(c.Args) > 4 && err == nil {
		size, err = parse.IntIn(c.Args[4], 0, c.Settings().ProtoMaxBulkLen, parse.ErrNegative)
	}
	for i := 0; i < count && err == nil; i++ {
		key, text := fmt.Appendf(nil, "%s:%d", prefix, i), fmt.Appendf(nil, "value:%d", i)
		if size > 0 {
			text = append(text, make([]byte, size)...)[:size]
		}
		if c.Peek(key) == nil {
			str.Set(c.Create(key, keyspace.String, 0, 0), text)
			c.Changed(key, config.EventString, "set")
			c.Effect("SET", key, text)
		}
		c.Forget()
	}
	c.Reply.OK()
	return err
}

func debugReload(c *Call) (err error) {
	data := c.Engine.Data
	for db := range data.Databases() {
		var names [][]byte
		data.Scan(db, 0, math.MaxInt, func(v *keyspace.Value) { names = append(names, slices.Clone(v.Key())) })
		for _, name := range names {
			var v keyspace.Value
			data.Find(db, data.Locate(name), &v)
			restored := data.NewValue(v.Kind())
			if err = rdb.Restore(rdb.Dump(nil, &v), restored, rdb.Options{Encoding: &c.Settings().Encoding}); err == nil {
				v.Take(restored)
			}
			if restored.Remove(); err != nil {
				return fmt.Errorf("key %q did not survive the RDB codec: %w", name, err)
			}
		}
	}
	c.Reply.OK()
	return nil
}

func debugActiveExpiry(c *Call) error {
	c.Engine.Expiry.SetActive(string(c.Args[2]) != "0")
	c.Reply.OK()
	return nil
}

func debugSleep(c *Call) error {
	length, err := parse.Seconds(c.Now(), c.Args[2])
	c.Engine.Sleep(length)
	c.Reply.OK()
	return err
}

func debugProtocol(c *Call) error {
	w := c.Reply
	counted := func(start func(int), each func(int)) {
		start(3)
		for i := range 3 {
			each(i)
		}
	}
	switch kind := strings.ToLower(string(c.Args[2])); kind {
	case "string":
		w.BulkString("Hello World")
	case "integer":
		w.Int(12345)
	case "double":
		w.Double(3.141)
	case "bignum":
		w.BigNumber([]byte("1234567999999999999999999999999999999"))
	case "null":
		w.Null()
	case "true", "false":
		w.Bool(kind == "true")
	case "verbatim":
		w.Verbatim("txt", "This is a verbatim\nstring")
	case "array":
		counted(w.Array, w.Int)
	case "set":
		counted(w.Set, w.Int)
	case "map":
		counted(w.Map, func(i int) { w.Int(i); w.Bool(i == 1) })
	case "attrib":
		if w.RESP3 {
			w.Attributes(1)
			w.BulkString("key-popularity")
			w.ArrayOf("key:123", 90)
		}
		w.BulkString("Some real reply following the attribute")
	case "push":
		if !w.RESP3 || c.Nested() {
			return resp.Error("ERR RESP2 is not supported by this command")
		}
		w.BulkString("Some real reply following the push reply")
		w.Push(2)
		w.BulkString("server-cpu-usage")
		w.Int(42)
	default:
		return resp.Error("ERR Wrong protocol type name. Please use one of the following: " +
			"string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false")
	}
	return nil
}

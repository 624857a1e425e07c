package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

var databaseFamily = Family{Group: "server", Category: acl.Keyspace, Commands: []Spec{
	{Name: "dbsize", Arity: 1, Flags: readOnly | fast | allKeys, Run: dbsize,
		Tips: []string{"request_policy:all_shards", "response_policy:agg_sum"}, Summary: "Counts the keys of the database."},
	{Name: "flushdb", Arity: -1, Flags: write | allKeys, Categories: acl.Dangerous, Run: flushdb, Tips: dispatch.OnAllShards,
		Syntax: "[ASYNC | SYNC]", Summary: "Deletes all keys of the database.", Differs: flushDiffers},
	{Name: "flushall", Arity: -1, Flags: write | allKeys, Categories: acl.Dangerous, Run: flushall, Tips: dispatch.OnAllShards,
		Syntax: "[ASYNC | SYNC]", Summary: "Deletes all keys of all databases.", Differs: flushDiffers},
	{Name: "swapdb", Arity: 3, Flags: write | fast | allKeys, Categories: acl.Dangerous, Run: swapdb,
		Syntax: "db1 db2", Summary: "Exchanges two databases.", Differs: "In a cluster it works through a proxy, and waits while slots move."},
}}

const (
	flushDiffers = "Memory is always freed in the background. Without ASYNC, only the caller waits for that."
	errDBRange   = resp.Error("ERR DB index is out of range")
)

// ParseDB reads the number of a database.
func ParseDB(c *Call, arg []byte) (int, error) {
	db, err := parse.IntIn(arg, math.MinInt32, math.MaxInt32, nil)
	if err == nil && !hasDB(c, db) {
		if err = errDBRange; db > 0 && c.Proxied() && c.Settings().ClusterEnabled {
			err = resp.Errorf("%s: the nodes' setting cluster-databases is %d", errDBRange, c.Databases())
		}
	}
	return int(db), err
}

func hasDB(c *Call, db int64) bool { return db >= 0 && db < int64(c.Databases()) }

func dbsize(c *Call) error {
	c.Reply.Int(c.KeyCount())
	return c.CheckCoversGroup()
}

func flushdb(c *Call) error { return flush(c, c.DB(), c.DB()) }

func flushall(c *Call) error { return flush(c, 0, c.Databases()-1) }

func flush(c *Call, first, last int) error {
	rest := parse.Options(c.Args[1:])
	async := rest.Flag("ASYNC")
	if !async {
		rest.Flag("SYNC")
	}
	if rest.More() {
		return parse.ErrSyntax
	}
	if err := c.CheckCoversGroup(); err != nil {
		return err
	}
	if freed := c.Flush(first, last); !async {
		c.ReplyAfter(freed)
	}
	c.Reply.OK()
	return nil
}

func swapdb(c *Call) error {
	if err := c.CheckSwap(); err != nil {
		return err
	}
	a, err := parse.IntIn(c.Args[1], math.MinInt32, math.MaxInt32, resp.Error("ERR invalid first DB index"))
	if err != nil {
		return err
	}
	b, err := parse.IntIn(c.Args[2], math.MinInt32, math.MaxInt32, resp.Error("ERR invalid second DB index"))
	if err != nil {
		return err
	}
	if !hasDB(c, a) || !hasDB(c, b) {
		return errDBRange
	}
	c.SwapDatabases(int(a), int(b))
	c.Reply.OK()
	return nil
}

package command

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/hll"
)

var hyperLogLogFamily = Family{Group: "hyperloglog", Category: acl.HyperLogLog, Commands: []Spec{
	{Name: "pfadd", Arity: -2, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Run: pfadd,
		Syntax: "key [element ...]", Summary: "Counts elements in a HyperLogLog.",
		Differs: "It refuses every damaged sparse value, where Redis does so only if it meets the damage."},
	{Name: "pfcount", Arity: -2, Flags: readOnly | dispatch.MayReplicate, Keys: keys(keysFrom(1, dispatch.RW|dispatch.Access)), Run: pfcount,
		Syntax: "key [key ...]", Summary: "Estimates the number of distinct elements in HyperLogLogs.",
		Differs: "The count that it caches in the value is no change for WATCH, and a replica caches only what its master does."},
	{Name: "pfmerge", Arity: -2, Flags: write | denyOOM, Keys: keys(keyAt(1, inserts|dispatch.Access), keysFrom(2, reads)), Run: pfmerge,
		Syntax: "destination [key ...]", Summary: "Adds HyperLogLogs to another."},
	{Name: "pfdebug", Arity: 3, Flags: write | denyOOM | dispatch.Admin, Keys: keys(keyAt(2, dispatch.RW|dispatch.Access)), Run: pfdebug,
		Syntax: "GETREG|DECODE|ENCODING|TODENSE key", Summary: "Shows or changes how a HyperLogLog is stored."},
	{Name: "pfselftest", Arity: 1, Flags: dispatch.Admin, Run: pfselftest, Summary: "Checks the HyperLogLog code on known elements."},
}}

func getSketch(c *Call, name []byte) (s hll.Sketch, found bool, err error) {
	v, err := c.Get(name, keyspace.String)
	if v != nil {
		s, err = hll.Open(v)
	}
	return s, v != nil && err == nil, err
}

func openSketch(c *Call, name []byte) (s hll.Sketch, created bool, err error) {
	s, found, err := getSketch(c, name)
	if found || err != nil {
		return s, false, err
	}
	s = hll.Create(c.Create(name, keyspace.String, 0, 0))
	s.ForgetCount()
	return s, true, nil
}

func pfadd(c *Call) error {
	s, created, err := openSketch(c, c.Args[1])
	if err != nil {
		return err
	}
	changed, err := s.Add(c.Args[2:], thresholds(c).HLLSparseMaxBytes)
	if c.Reply.Flag(created || changed); created || changed {
		c.Changed(c.Args[1], config.EventString, "pfadd")
	}
	return err
}

// mergeSketches adds up the command's keys.
func mergeSketches(c *Call, union *hll.Registers) (anyDense bool, err error) {
	for _, name := range c.Args[1:] {
		s, found, err := getSketch(c, name)
		if found {
			anyDense, err = anyDense || !s.IsSparse(), union.Merge(s)
		}
		if c.Forget(); err != nil {
			return false, err
		}
	}
	return anyDense, nil
}

func countUnion(c *Call) error {
	var union hll.Registers
	_, err := mergeSketches(c, &union)
	c.Reply.Int64(union.Estimate())
	return err
}

func pfcount(c *Call) error {
	if len(c.Args) > 2 {
		return countUnion(c)
	}
	s, found, err := getSketch(c, c.Args[1])
	count := int64(0)
	if found {
		count, err = countAndCache(c, s)
	}
	c.Reply.Int64(count)
	return err
}

func countAndCache(c *Call, s hll.Sketch) (int64, error) {
	if count, fresh := s.CachedCount(); fresh {
		return count, nil
	}
	count, err := s.Estimate()
	if err == nil && (c.AsMaster() || c.Replayed()) {
		s.CacheCount(count)
		c.ChangedQuietly(c.Args[1])
	}
	return count, err
}

func pfmerge(c *Call) error {
	var union hll.Registers
	anyDense, err := mergeSketches(c, &union)
	if err != nil {
		return err
	}
	s, _, err := openSketch(c, c.Args[1])
	if anyDense && err == nil {
		_, err = s.MakeDense()
	}
	if err != nil {
		return err
	}
	s.Absorb(&union, thresholds(c).HLLSparseMaxBytes)
	c.Changed(c.Args[1], config.EventString, "pfadd")
	logIfApart(c, c.Args[1])
	c.Reply.OK()
	return nil
}

func pfdebug(c *Call) error {
	s, found, err := getSketch(c, c.Args[2])
	switch what := c.Args[1]; {
	case err != nil:
	case !found:
		err = resp.Error("ERR The specified key does not exist")
	case parse.Is(what, "GETREG"), parse.Is(what, "TODENSE"):
		err = pfdebugDense(c, s)
	case parse.Is(what, "ENCODING") && s.IsSparse():
		c.Reply.Status("sparse")
	case parse.Is(what, "ENCODING"):
		c.Reply.Status("dense")
	case !parse.Is(what, "DECODE"):
		err = resp.Errorf("ERR Unknown PFDEBUG subcommand '%s'", what)
	case !s.IsSparse():
		err = resp.Error("ERR HLL encoding is not sparse")
	default:
		var runs string
		runs, err = s.Runs()
		c.Reply.BulkString(runs)
	}
	return err
}

func pfdebugDense(c *Call, s hll.Sketch) error {
	changed, err := s.MakeDense()
	if changed {
		c.ChangedQuietly(c.Args[2])
	}
	if err != nil || parse.Is(c.Args[1], "TODENSE") {
		c.Reply.Flag(changed)
		return err
	}
	var registers hll.Registers
	err = registers.Merge(s)
	c.Reply.Array(len(registers))
	for _, value := range &registers {
		c.Reply.Int(int(value))
	}
	return err
}

func pfselftest(c *Call) error {
	scratch := c.NewValue(keyspace.String)
	defer scratch.Remove()
	if err := hll.SelfTest(scratch, thresholds(c).HLLSparseMaxBytes); err != nil {
		return resp.Errorf("ERR TESTFAILED %v", err)
	}
	c.Reply.OK()
	return nil
}

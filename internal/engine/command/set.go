package command

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/set"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

var setFamily = Family{Group: "set", Category: acl.Set, Commands: []Spec{
	{Name: "sadd", Arity: -3, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Element: 2, Run: sadd,
		Syntax: "key member [member ...]", Summary: "Adds members."},
	{Name: "srem", Arity: -3, Flags: write | fast, Keys: firstKey(deletes), Element: 2, Run: srem,
		Syntax: "key member [member ...]", Summary: "Removes members."},
	{Name: "smove", Arity: 4, Flags: write | fast, Keys: keys(keyAt(1, pops), keyAt(2, inserts)), Run: smove,
		Syntax: "source destination member", Summary: "Moves a member to another set."},
	{Name: "spop", Arity: -2, Flags: write | fast, Keys: firstKey(pops), Tips: dispatch.Nondeterministic, Run: spop,
		Syntax: "key [count]", Summary: "Removes and returns random members."},
	{Name: "srandmember", Arity: -2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: srandmember,
		Syntax: "key [count]", Summary: "Returns random members.", Differs: sampleDiffers},
	{Name: "scard", Arity: 2, Flags: readOnly | fast, Keys: firstKey(inspects), Run: scard,
		Syntax: "key", Summary: "Returns the number of members."},
	{Name: "sismember", Arity: 3, Flags: readOnly | fast, Keys: firstKey(inspects), Element: 2, Run: sismember,
		Syntax: "key member", Summary: "Tells whether a member is in a set."},
	{Name: "smismember", Arity: -3, Flags: readOnly | fast, Keys: firstKey(reads), Element: 2, Run: smismember,
		Syntax: "key member [member ...]", Summary: "Tells for several members whether they are in a set."},
	{Name: "smembers", Arity: 2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Unordered, Run: smembers,
		Syntax: "key", Summary: "Returns all members."},
	{Name: "sscan", Arity: -3, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: sscan,
		Syntax: "key cursor [MATCH pattern] [COUNT count]", Summary: "Walks through the members."},
}}

func getSet(c *Call, name []byte) (set.Set, error) {
	v, err := c.Get(name, keyspace.Set)
	return set.Of(v), err
}

func sadd(c *Call) error {
	v, err := c.Open(c.Args[1], keyspace.Set)
	if err != nil {
		return err
	}
	warmArgs(c, v)
	added := set.Of(v).AddAll(c.Args[2:], thresholds(c))
	if added > 0 {
		c.Changed(c.Args[1], config.EventSet, "sadd")
	}
	c.Reply.Int(added)
	return nil
}

func srem(c *Call) error {
	s, err := getSet(c, c.Args[1])
	removed := 0
	warmArgs(c, s.Value())
	for _, member := range c.Args[2:] {
		if s.Remove(member) {
			removed++
		}
	}
	if removed > 0 {
		shrank(c, c.Args[1], s, config.EventSet, "srem")
	}
	c.Reply.Int(removed)
	return err
}

func smove(c *Call) error {
	from, to, member := c.Args[1], c.Args[2], c.Args[3]
	source, err := getSet(c, from)
	if source.Len() == 0 {
		c.Reply.Flag(false)
		return err
	}
	destination, err := getSet(c, to)
	if err != nil {
		return err
	}
	if source == destination {
		c.Reply.Flag(source.Has(member))
		return nil
	}
	found := source.Remove(member)
	if c.Reply.Flag(found); !found {
		return nil
	}
	shrank(c, from, source, config.EventSet, "srem")
	if destination.Value() == nil {
		destination = set.Of(c.Create(to, keyspace.Set, 0, 0))
	}
	if destination.Add(member, thresholds(c)) {
		c.Changed(to, config.EventSet, "sadd")
	}
	if movesApart(c) {
		c.Effect("SREM", from, member)
		c.Effect("SADD", to, member)
	}
	return nil
}

func spop(c *Call) error {
	count, counted, err := parsePopCount(c.Args[2:])
	if err != nil {
		return err
	}
	name := c.Args[1]
	s, err := getSet(c, name)
	switch count = min(count, s.Len()); {
	case counted && count > 0 && count == s.Len():
		replyMembers(c, s)
		c.Changed(name, config.EventSet, "spop")
		c.Delete(name, s.Value())
		c.Effect("DEL", name)
		return nil
	case counted:
		c.Reply.Set(count)
	case count == 0:
		c.Reply.Null()
	}
	if count > 0 {
		popMembers(c, name, s, count)
		shrank(c, name, s, config.EventSet, "spop")
	}
	return err
}

// popMembers removes random members, writes them, and logs that as SREM.
func popMembers(c *Call, name []byte, s set.Set, count int) {
	const membersPerEffect = 1024
	for ; count > 0; count -= membersPerEffect {
		batch := min(count, membersPerEffect)
		effect := c.BeginEffect("SREM", 1+batch)
		if effect != nil {
			effect.Bulk(name)
		}
		s.Pop(batch, func(member page.Cell) {
			if replyCell(c.Reply, member); effect != nil {
				replyCell(effect, member)
			}
		})
	}
}

func srandmember(c *Call) error {
	if len(c.Args) > 2 {
		return srandmemberWithCount(c)
	}
	s, err := getSet(c, c.Args[1])
	if s.Len() == 0 {
		c.Reply.Null()
		return err
	}
	replyCell(c.Reply, s.Random())
	return nil
}

func srandmemberWithCount(c *Call) error {
	if len(c.Args) > 3 {
		return parse.ErrSyntax
	}
	count, err := parseSigned(c.Args[2])
	if err != nil {
		return err
	}
	s, err := getSet(c, c.Args[1])
	if err != nil {
		return err
	}
	members := population[float64]{size: s.Len(), all: scoredMembers(s), random: func() (page.Cell, float64) { return s.Random(), 0 }}
	if !s.IsArray() {
		members.drafts = zset.NewDraft
	}
	return members.reply(c, count)
}

func scard(c *Call) error {
	s, err := getSet(c, c.Args[1])
	c.Reply.Int(s.Len())
	return err
}

func sismember(c *Call) error {
	s, err := getSet(c, c.Args[1])
	c.Reply.Flag(s.Has(c.Args[2]))
	return err
}

func smismember(c *Call) error {
	s, err := getSet(c, c.Args[1])
	warmArgs(c, s.Value())
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		c.Reply.Flag(s.Has(member))
	}
	return err
}

func smembers(c *Call) error {
	s, err := getSet(c, c.Args[1])
	replyMembers(c, s)
	return err
}

func replyMembers(c *Call, s set.Set) {
	c.Reply.Set(s.Len())
	s.Cells()(cellWriter(c.Reply))
}

func sscan(c *Call) error {
	return scanCollection(c, getSet, func(members set.Set, s *collectionScan) uint64 {
		return members.Scan(s.cursor, func(member []byte) { s.add(member) })
	})
}

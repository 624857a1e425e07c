package admin

import (
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/slots"
)

const onlyReplayed = "Only a master may send it, in its log."

var flushSlotFamily = Family{Group: "cluster", Commands: []Spec{
	{Name: "cluster", Subcommands: []Spec{
		{Name: "flushslot", Arity: -3, Flags: write | admin | allKeys | dispatch.NoAsyncLoading, Categories: acl.Keyspace, RunAdmin: flushSlot,
			Syntax: "slot [ASYNC | SYNC]", Summary: "Deletes the keys that this node has in a slot, in all databases.",
			Differs: "Like FLUSHDB, it sends no keyspace notifications."},
		{Name: "syncslots", Arity: -3, Flags: admin | dispatch.Stale | dispatch.NoAsyncLoading | dispatch.Replayable, RunAdmin: replayed(passOver),
			Syntax: "step [arg ...]", Summary: "Tells the replicas of a Redis or Valkey how its own move of slots goes.",
			Differs: onlyReplayed + " It is passed over, as the keys come and go by commands of their own."},
	}},
}}

// replayedSlotFamily holds the commands by which a master's log deletes whole slots.
var replayedSlotFamily = Family{Group: "server", Commands: []Spec{
	{Name: "holdfast", Subcommands: []Spec{
		{Name: "dropslots", Arity: -3, Flags: write | allKeys, Categories: acl.Dangerous, RunAdmin: replayed(dropSlots), Syntax: "ranges [SELECTED]",
			Summary: "Deletes the keys of some slots, in all databases or the selected one. " + onlyReplayed},
	}},
	{Name: "trimslots", Arity: -5, Flags: write | allKeys, Categories: acl.Keyspace | acl.Dangerous, RunAdmin: replayed(trimSlots),
		Syntax: "RANGES count first last [first last ...]", Summary: "Deletes the keys of slots that a Redis has given away.",
		Differs: onlyReplayed + " A Holdfast node deletes such keys by itself."},
}}

func replayed(run func(*Call) error) func(*Call) error {
	return func(c *Call) error {
		if !c.Replayed() {
			return resp.Errorf("ERR %s is only for a master's log. To move slots, use: holdfast reshard",
				strings.ToUpper(strings.ReplaceAll(c.Spec.FullName(), "|", " ")))
		}
		c.Reply.OK()
		return run(c)
	}
}

func passOver(*Call) error { return nil }

func flushSlot(c *Call) error {
	if !c.ShowsCluster() && !c.Replayed() {
		return errNoCluster
	}
	if len(c.Args) > 4 {
		return c.UnknownSubcommand()
	}
	slot, err := parseSlot(c.Args[2])
	if err != nil {
		return err
	}
	o := parse.Options(c.Args[3:])
	async := o.Flag("ASYNC")
	if _ = async || o.Flag("SYNC"); o.More() {
		return parse.ErrSyntax
	}
	if c.Reply.OK(); c.Replayed() {
		return c.DropSlots(0, c.Databases()-1, new(slots.SetOf(slots.Range{First: slot, Last: slot})))
	}
	if freed := c.FlushSlot(slot); !async {
		c.ReplyAfter(freed)
	}
	return nil
}

func dropSlots(c *Call) error {
	var set slots.Set
	switch err := set.UnmarshalText(c.Args[2]); {
	case err != nil:
		return err
	case len(c.Args) == 3:
		return c.DropSlots(0, c.Databases()-1, &set)
	case len(c.Args) == 4 && parse.Is(c.Args[3], "SELECTED"):
		return c.DropSlots(c.DB(), c.DB(), &set)
	}
	return parse.ErrSyntax
}

func trimSlots(c *Call) error {
	bounds := c.Args[3:]
	if count, err := parse.Int(c.Args[2]); err != nil || !parse.Is(c.Args[1], "RANGES") || len(bounds)%2 != 0 || count != int64(len(bounds)/2) {
		return parse.ErrSyntax
	}
	set, err := parseSlotRanges(bounds, 2)
	if err != nil {
		return err
	}
	return c.DropSlots(0, c.Databases()-1, &set)
}

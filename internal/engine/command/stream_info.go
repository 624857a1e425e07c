package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

var streamInfoFamily = Family{Group: "stream", Category: acl.Stream, Commands: []Spec{
	{Name: "xinfo", Arity: -2, Summary: "Describes a stream.", Subcommands: []Spec{
		{Name: "stream", Arity: -3, Flags: readOnly, Keys: keys(keyAt(2, reads)), Run: xinfoStream,
			Syntax: "key [FULL [COUNT count]]", Summary: "Describes a stream.",
			Differs: "radix-tree-keys counts the pages of entries, and radix-tree-nodes the nodes of the B+tree above them. " +
				"Redis 8's fields on IDMP show only once the stream has used it, and nacked-count only above zero, " +
				"because older clients refuse fields that they do not know."},
		{Name: "groups", Arity: 3, Flags: readOnly, Keys: keys(keyAt(2, reads)), Run: xinfoGroups,
			Syntax: "key", Summary: "Describes a stream's consumer groups.",
			Differs: "As in Redis and unlike Valkey, the lag leaves out entries that were trimmed."},
		{Name: "consumers", Arity: 4, Flags: readOnly, Keys: keys(keyAt(2, reads)), Run: xinfoConsumers, Tips: dispatch.Nondeterministic,
			Syntax: "key group", Summary: "Describes a group's consumers."},
	}},
}}

func xinfoStream(c *Call) error {
	s, err := subcommandStream(c, errNoSuchKey)
	if err != nil {
		return err
	}
	outline := s.Outline()
	pages, nodes := s.Shape()
	fields := []any{
		"length", s.Len(), "radix-tree-keys", pages, "radix-tree-nodes", nodes,
		"last-generated-id", outline.LastID.String(), "max-deleted-entry-id", outline.MaxDeleted.String(),
		"entries-added", outline.EntriesAdded, "recorded-first-entry-id", outline.FirstID.String(),
	}
	if ledger, found := s.Ledger(); found {
		producers, messages := ledger.Tracked(c.Now())
		fields = append(fields, "idmp-duration", ledger.Retention().Seconds, "idmp-maxsize", ledger.Retention().Messages,
			"pids-tracked", producers, "iids-tracked", messages, "iids-added", ledger.Totals().Added, "iids-duplicates", ledger.Totals().Duplicates)
	}
	if len(c.Args) == 3 {
		c.Reply.MapOf(append(fields, "groups", s.GroupCount(),
			"first-entry", entryOrNull(c.Reply, s.First()), "last-entry", entryOrNull(c.Reply, s.Last()))...)
		return nil
	}
	count, err := parseFull(c)
	if err != nil {
		return err
	}
	c.Reply.MapOf(append(fields,
		"entries", func() { replyEntries(c.Reply, s.Range(stream.ID{}, stream.MaxID(), false), count) },
		"groups", func() {
			c.Reply.Array(s.GroupCount())
			for group := range s.Groups() {
				replyFullGroup(c.Reply, outline, group, count)
			}
		})...)
	return nil
}

// parseFull returns the most items that each list of XINFO STREAM FULL shows.
func parseFull(c *Call) (count int64, err error) {
	const defaultCount = 10
	o := parse.Options(c.Args[3:])
	switch full := o.Flag("FULL"); {
	case full && !o.More():
		return defaultCount, nil
	case !full || len(o) != 2 || !o.Flag("COUNT"):
		return 0, c.UnknownSubcommand()
	}
	switch count, err = parse.Int(o.Next()); {
	case count < 0:
		count = defaultCount
	case count == 0:
		count = math.MaxInt64
	}
	return count, err
}

func entryOrNull(reply *resp.Writer, entry stream.Entry) any {
	if entry.ID.IsZero() {
		return nil
	}
	return func() { replyEntry(reply, entry) }
}

// progressOf returns a group's entries-read and lag, each a number or nil.
func progressOf(outline stream.Outline, group stream.Group) (entriesRead, lag any) {
	if read := group.Position().EntriesRead; read != stream.Unknown {
		entriesRead = read
	}
	if behind, known := outline.Lag(group.Position()); known {
		lag = behind
	}
	return entriesRead, lag
}

func replyFullGroup(reply *resp.Writer, outline stream.Outline, group stream.Group, count int64) {
	entriesRead, lag := progressOf(outline, group)
	fields := []any{"name", group.Name(), "last-delivered-id", group.Position().LastID.String(),
		"entries-read", entriesRead, "lag", lag, "pel-count", group.PendingCount()}
	if released := group.ReleasedCount(); released > 0 {
		fields = append(fields, "nacked-count", released)
	}
	reply.MapOf(append(fields,
		"pending", func() {
			replyUpTo(reply, group.PendingFrom(stream.ID{}), count, func(p stream.Pending) {
				reply.ArrayOf(p.ID.String(), p.OwnerName(), p.Delivered, p.Deliveries)
			})
		},
		"consumers", func() {
			reply.Array(group.ConsumerCount())
			for consumer := range group.Consumers() {
				replyFullConsumer(reply, consumer, count)
			}
		})...)
}

func replyFullConsumer(reply *resp.Writer, consumer stream.Consumer, count int64) {
	reply.MapOf("name", consumer.Name(), "seen-time", consumer.Seen(), "active-time", consumer.Active(),
		"pel-count", consumer.PendingCount(),
		"pending", func() {
			replyUpTo(reply, consumer.PendingFrom(stream.ID{}), count, func(p stream.Pending) {
				reply.ArrayOf(p.ID.String(), p.Delivered, p.Deliveries)
			})
		})
}

func xinfoGroups(c *Call) error {
	s, err := subcommandStream(c, errNoSuchKey)
	c.Reply.Array(s.GroupCount())
	outline := s.Outline()
	for group := range s.Groups() {
		entriesRead, lag := progressOf(outline, group)
		c.Reply.MapOf("name", group.Name(), "consumers", group.ConsumerCount(), "pending", group.PendingCount(),
			"last-delivered-id", group.Position().LastID.String(), "entries-read", entriesRead, "lag", lag)
	}
	return err
}

func xinfoConsumers(c *Call) error {
	_, group, err := subcommandGroup(c, errNoSuchKey)
	if err != nil {
		return err
	}
	c.Reply.Array(group.ConsumerCount())
	for consumer := range group.Consumers() {
		inactive := consumer.Active()
		if inactive != stream.NeverActive {
			inactive = max(c.Now()-inactive, 0)
		}
		c.Reply.MapOf("name", consumer.Name(), "pending", consumer.PendingCount(),
			"idle", max(c.Now()-consumer.Seen(), 0), "inactive", inactive)
	}
	return nil
}

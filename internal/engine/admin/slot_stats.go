package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/slots"
)

// slotsPerStep is how many slots are read, or written to the reply, before others get the locks.
const slotsPerStep = 1024

func (h *host) slotStatsFamily() Family {
	return Family{Group: "cluster", Commands: []Spec{{Name: "cluster", Subcommands: []Spec{
		{Name: "slot-stats", Arity: -4, Flags: anyTime | allKeys, RunAdmin: inCluster(h.slotStats),
			Tips:    []string{"nondeterministic_output", "request_policy:all_shards"},
			Syntax:  "SLOTSRANGE first last | ORDERBY metric [LIMIT count] [ASC | DESC]",
			Summary: "Returns the keys in each of the shard's slots, and with `cluster-slot-stats-enabled` their time and traffic.",
			Differs: "`network-bytes-out` counts only replies, and not what goes to replicas or subscribers. Redis's `memory-bytes` is missing."},
	}}}}
}

// ownSlots returns the slots of the node's shard. Outside a cluster it has them all.
func (h *host) ownSlots() slots.Set {
	if h.Roles == nil || !h.engine.Settings.Get().ClusterEnabled {
		return slots.SetOf(slots.Range{Last: slots.Count - 1})
	}
	if shard := h.Roles.Managed.Membership().Shard; shard != nil {
		return slots.SetOf(shard.Slots...)
	}
	return slots.Set{}
}

type slotMetric struct {
	name string
	of   func(slots.Slot) int64
}

func slotMetrics(c *Call) []slotMetric {
	data, meters := c.Engine.Data, &c.Engine.Meters
	metrics := []slotMetric{{"key-count", func(slot slots.Slot) int64 { return int64(data.SlotSize(slot)) }}}
	if c.Settings().SlotStats.CPU {
		metrics = append(metrics, slotMetric{"cpu-usec", func(slot slots.Slot) int64 { return meters.SlotLoad(slot).Time.Microseconds() }})
	}
	if c.Settings().SlotStats.Net {
		metrics = append(metrics,
			slotMetric{"network-bytes-in", func(slot slots.Slot) int64 { return meters.SlotLoad(slot).BytesIn }},
			slotMetric{"network-bytes-out", func(slot slots.Slot) int64 { return meters.SlotLoad(slot).BytesOut }})
	}
	return metrics
}

// A slotQuery says which slots to show. Those that are equal in the metric come in their own order.
type slotQuery struct {
	slots.Range
	orderBy, limit int
	// direction is 1 for ascending, -1 for descending, and 0 for no metric at all.
	direction int
}

func (h *host) slotStats(c *Call) error {
	type row struct {
		slot   slots.Slot
		values [4]int64
	}
	metrics := slotMetrics(c)
	query, err := parseSlotQuery(c, metrics)
	if err != nil {
		return err
	}
	order := func(a, b row) int {
		return cmp.Or(query.direction*cmp.Compare(a.values[query.orderBy], b.values[query.orderBy]), cmp.Compare(a.slot, b.slot))
	}
	var rows []row
	read := 0
	for slot := range h.ownSlots().Intersect(slots.SetOf(query.Range)).All() {
		r := row{slot: slot}
		for i, metric := range metrics {
			r.values[i] = metric.of(slot)
		}
		// Once there are as many rows as the limit, the last of them in order bars those that are worse.
		if len(rows) < query.limit || order(r, rows[query.limit-1]) < 0 {
			if rows = append(rows, r); len(rows)%query.limit == 0 {
				slices.SortFunc(rows, order)
				rows = rows[:query.limit]
			}
		}
		if read++; read%slotsPerStep == 0 {
			c.Yield()
		}
	}
	slices.SortFunc(rows, order)
	rows = rows[:min(len(rows), query.limit)]
	c.Reply.Array(len(rows))
	for step := range slices.Chunk(rows, slotsPerStep) {
		c.Yield()
		for _, r := range step {
			c.Reply.Array(2)
			c.Reply.Int(int(r.slot))
			c.Reply.Map(len(metrics))
			for i, metric := range metrics {
				c.Reply.BulkString(metric.name)
				c.Reply.Int64(r.values[i])
			}
		}
	}
	return nil
}

func parseSlotQuery(c *Call, metrics []slotMetric) (query slotQuery, err error) {
	query = slotQuery{Range: slots.Range{Last: slots.Count - 1}, limit: slots.Count}
	switch {
	case parse.Is(c.Args[2], "ORDERBY"):
		query.orderBy = slices.IndexFunc(metrics, func(m slotMetric) bool { return strings.EqualFold(m.name, string(c.Args[3])) })
		if query.orderBy < 0 && parse.Is(c.Args[3], "MEMORY-BYTES") {
			return query, resp.Error("ERR Unrecognized sort metric for ORDERBY. Holdfast does not count memory by slot.")
		} else if query.orderBy < 0 {
			return query, resp.Error("ERR Unrecognized sort metric for ORDERBY.")
		}
		err = query.parseOrder(c.Args[4:])
		return query, err
	case len(c.Args) != 5 || !parse.Is(c.Args[2], "SLOTSRANGE"):
		return query, c.UnknownSubcommand()
	}
	if query.First, err = parseSlot(c.Args[3]); err == nil {
		query.Last, err = parseSlot(c.Args[4])
	}
	if err == nil && query.First > query.Last {
		err = resp.Errorf("ERR Start slot number %d is greater than end slot number %d", query.First, query.Last)
	}
	return query, err
}

func (q *slotQuery) parseOrder(rest parse.Options) error {
	var limits, directions int
	for q.direction = -1; rest.More(); {
		switch {
		case rest.With("LIMIT", 1):
			limit, err := parse.IntIn(rest.Next(), 1, slots.Count, resp.Error("ERR Limit has to lie in between 1 and 16384 (maximum number of slots)."))
			if err != nil {
				return err
			}
			q.limit, limits = int(limit), limits+1
		case rest.Flag("ASC"):
			q.direction, directions = 1, directions+1
		case rest.Flag("DESC"):
			directions++
		default:
			return parse.ErrSyntax
		}
		if limits > 1 || directions > 1 {
			return resp.Error("ERR Multiple filters of the same type are disallowed.")
		}
	}
	return nil
}

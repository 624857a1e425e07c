package admin

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
)

var latencyFamily = Family{Group: "server", Commands: []Spec{
	{Name: "latency", Arity: -2, Summary: "Reports on latency.", Subcommands: []Spec{
		{Name: "latest", Arity: 2, Flags: adminFlags, RunAdmin: latencyLatest, Tips: dispatch.PerNode,
			Summary: "Returns the latest spike of each event, its longest, and the sum and number of all."},
		{Name: "history", Arity: 3, Flags: adminFlags, RunAdmin: latencyHistory, Tips: dispatch.PerNode,
			Syntax: "event", Summary: "Returns the spikes of an event."},
		{Name: "graph", Arity: 3, Flags: adminFlags, RunAdmin: latencyGraph, Tips: dispatch.PerNode,
			Syntax: "event", Summary: "Draws the spikes of an event."},
		{Name: "doctor", Arity: 2, Flags: adminFlags, RunAdmin: latencyDoctor, Tips: dispatch.PerNode,
			Summary: "Describes the spikes in words."},
		{Name: "reset", Arity: -2, Flags: adminFlags, RunAdmin: latencyReset, Tips: dispatch.SummedOverNodes,
			Syntax: "[event ...]", Summary: "Forgets spikes."},
		{Name: "histogram", Arity: -2, Flags: adminFlags, RunAdmin: latencyHistogram, Tips: dispatch.PerNode,
			Syntax: "[command ...]", Summary: "Returns how long commands took."},
	}},
}}

func latencyLatest(c *Call) error {
	all := c.Engine.Spikes.All()
	c.Reply.Array(len(all))
	for _, event := range slices.Sorted(maps.Keys(all)) {
		history := all[event]
		latest := history.Spikes[len(history.Spikes)-1]
		c.Reply.ArrayOf(event, latest.Second, latest.Duration.Milliseconds(), history.Longest.Milliseconds(), history.Sum.Milliseconds(), history.Count)
	}
	return nil
}

func latencyHistory(c *Call) error {
	spikes := c.Engine.Spikes.All()[string(c.Args[2])].Spikes
	c.Reply.Array(len(spikes))
	for _, spike := range spikes {
		c.Reply.ArrayOf(spike.Second, spike.Duration.Milliseconds())
	}
	return nil
}

func spikeRange(spikes []stats.Spike) (low, high time.Duration) {
	low = math.MaxInt64
	for _, spike := range spikes {
		low, high = min(low, spike.Duration), max(high, spike.Duration)
	}
	return low, high
}

const graphWidth = 60

func latencyGraph(c *Call) error {
	history, known := c.Engine.Spikes.All()[string(c.Args[2])]
	if !known {
		return resp.Errorf("ERR No samples available for event '%s'", c.Args[2])
	}
	low, high := spikeRange(history.Spikes)
	var graph strings.Builder
	fmt.Fprintf(&graph, "%s - high %d ms, low %d ms (all time high %d ms)\n",
		c.Args[2], high.Milliseconds(), low.Milliseconds(), history.Longest.Milliseconds())
	for _, spike := range history.Spikes {
		fmt.Fprintf(&graph, "%6ds ago %6d ms %s\n", time.Now().Unix()-spike.Second, spike.Duration.Milliseconds(),
			strings.Repeat("#", int(graphWidth*spike.Duration/high)))
	}
	c.Reply.Verbatim("txt", graph.String())
	return nil
}

func latencyDoctor(c *Call) error {
	all := c.Engine.Spikes.All()
	var report strings.Builder
	for _, event := range slices.Sorted(maps.Keys(all)) {
		low, high := spikeRange(all[event].Spikes)
		fmt.Fprintf(&report, "%s: %d spikes of %d to %d ms.\n", event, len(all[event].Spikes), low.Milliseconds(), high.Milliseconds())
	}
	switch {
	case len(all) > 0:
		report.WriteString("SLOWLOG GET names the slow commands.\n")
	case c.Settings().LatencyMonitorThreshold == 0:
		report.WriteString("Latency monitoring is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n")
	default:
		report.WriteString("Nothing has taken as long as latency-monitor-threshold.\n")
	}
	c.Reply.Verbatim("txt", report.String())
	return nil
}

func latencyReset(c *Call) error {
	c.Reply.Int(c.Engine.Spikes.Forget(parse.Strings(c.Args[2:])...))
	return nil
}

func latencyHistogram(c *Call) error {
	c.FlushStats()
	wanted := []int{}
	for _, spec := range namedCommands(c) {
		if spec != nil {
			wanted = append(wanted, spec.Number())
			for _, child := range spec.Children() {
				wanted = append(wanted, child.Number())
			}
		}
	}
	slices.Sort(wanted)
	start, listed := c.Reply.Mark(), 0
	for number, totals := range c.Engine.Stats.Commands(true, slices.Compact(wanted)) {
		if totals.Latency.Count() == 0 {
			continue
		}
		var buckets []any
		for below, count := range totals.Latency.Cumulative() {
			// Redis calls 1024 nanoseconds a microsecond here, so that the bounds are round.
			buckets = append(buckets, int64(below/1024), count)
		}
		c.Reply.BulkString(c.Engine.Table.All()[number].FullName())
		c.Reply.MapOf("calls", totals.Latency.Count(), "histogram_usec", func() { c.Reply.MapOf(buckets...) })
		listed++
	}
	c.Reply.StartAt(start, (*resp.Writer).Map, listed)
	return nil
}

package config

import (
	"cmp"
	"errors"
	"math"
	"strings"
)

// Observation holds the settings of what a node tells about itself, beyond the slow log's limits.
type Observation struct {
	AvailabilityZone string

	// SlowlogEntryMaxArgs and SlowlogEntryMaxStringLen shorten an entry of any log of commands.
	SlowlogEntryMaxArgs, SlowlogEntryMaxStringLen int
	LargeRequests, LargeReplies                   SizeLog

	SlotStats SlotMetrics
}

// A SizeLog says which commands a log of large ones takes, and how many it keeps.
type SizeLog struct {
	// LargerThan is negative when the log is off.
	LargerThan int64
	MaxLen     int
}

// SlotMetrics says what is counted for each slot.
type SlotMetrics struct{ CPU, Net bool }

// FailureZone returns the zone that the node gives the sentinels. Empty means its host.
func (n *Node) FailureZone() string { return cmp.Or(n.Zone, n.AvailabilityZone) }

func (o *Observation) observationTable() table {
	return table{
		{name: "availability-zone", value: zoneName(&o.AvailabilityZone),
			help: "Shown in INFO and HELLO, so that clients can read from a nearby replica. Its value at the start is the default of `zone`."},
		{name: "slowlog-entry-max-argc", value: integer(&o.SlowlogEntryMaxArgs, 2, math.MaxInt32), initial: "32",
			help: "The most arguments that an entry of SLOWLOG or COMMANDLOG keeps."},
		{name: "slowlog-entry-max-string-len", value: integer(&o.SlowlogEntryMaxStringLen, 1, math.MaxInt), initial: "128",
			help: "The most bytes that such an entry keeps of each argument."},
		{name: "commandlog-request-larger-than", value: integer(&o.LargeRequests.LargerThan, -1, math.MaxInt64), initial: "1048576",
			help: "Record commands of so many bytes or more, for COMMANDLOG; -1 turns that off."},
		{name: "commandlog-large-request-max-len", value: integer(&o.LargeRequests.MaxLen, 0, math.MaxInt), initial: "128",
			help: "The most entries of the log of large requests."},
		{name: "commandlog-reply-larger-than", value: integer(&o.LargeReplies.LargerThan, -1, math.MaxInt64), initial: "1048576",
			help: "Record commands with a reply of so many bytes or more, for COMMANDLOG; -1 turns that off."},
		{name: "commandlog-large-reply-max-len", value: integer(&o.LargeReplies.MaxLen, 0, math.MaxInt), initial: "128",
			help: "The most entries of the log of large replies."},
		{name: "cluster-slot-stats-enabled", value: slotMetrics(&o.SlotStats), initial: "no",
			help: "Count each slot's time and traffic, for CLUSTER SLOT-STATS. Redis's `mem` is accepted, and adds nothing."},
	}
}

// zoneName reads a word that the sentinels accept as a zone.
func zoneName(field *string) value {
	v := word(field)
	asWord := v.parse
	v.parse = func(text string) error {
		if strings.Contains(text, "=") {
			return errors.New("argument must not hold an equals sign")
		}
		return asWord(text)
	}
	return v
}

// slotMetrics reads Valkey's yes or no, and Redis's list of metrics.
func slotMetrics(field *SlotMetrics) value {
	const choices = "no, yes, cpu, net, mem"
	return value{
		accepts:   choices,
		manyWords: true,
		parse: func(text string) error {
			*field = SlotMetrics{}
			for word := range strings.SplitSeq(strings.ToLower(text), " ") {
				switch word {
				case "yes":
					*field = SlotMetrics{CPU: true, Net: true}
				case "cpu":
					field.CPU = true
				case "net":
					field.Net = true
				case "no", "mem":
				default:
					return errors.New("argument(s) must be one of the following: " + choices)
				}
			}
			return nil
		},
		format: func() string {
			return map[SlotMetrics]string{{}: "no", {CPU: true}: "cpu", {Net: true}: "net", {CPU: true, Net: true}: "yes"}[*field]
		},
	}
}

package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Eviction holds the settings that say which keys go when memory is short.
type Eviction struct {
	Policy          EvictionPolicy
	Samples         int
	LFULogFactor    int
	LFUDecayMinutes int
}

// An EvictionPolicy is a value of maxmemory-policy.
type EvictionPolicy struct {
	Order EvictionOrder
	// TimedOnly spares the keys without a deadline.
	TimedOnly bool
}

// An EvictionOrder says which keys go first.
type EvictionOrder uint8

// The orders.
const (
	NoEviction EvictionOrder = iota
	LeastRecent
	LeastFrequent
	Random
	SoonestDeadline
)

func (p EvictionPolicy) String() string {
	order := [...]string{"", "lru", "lfu", "random", "ttl"}[p.Order]
	switch {
	case p.Order == NoEviction:
		return "noeviction"
	case p.TimedOnly:
		return "volatile-" + order
	}
	return "allkeys-" + order
}

func evictionPolicy(field *EvictionPolicy) value {
	var names []string
	byName := map[string]EvictionPolicy{}
	for _, policy := range []EvictionPolicy{
		{LeastRecent, true}, {LeastFrequent, true}, {Random, true}, {SoonestDeadline, true},
		{LeastRecent, false}, {LeastFrequent, false}, {Random, false}, {NoEviction, false},
	} {
		names, byName[policy.String()] = append(names, policy.String()), policy
	}
	var name string
	choice := oneOf(&name, names...)
	return value{
		accepts: choice.accepts,
		parse: func(text string) error {
			err := choice.parse(text)
			*field = byName[name]
			return err
		},
		format: func() string { return field.String() },
	}
}

// sizeOrPercent reads bytes, or a percentage, which it stores as a negative number.
func sizeOrPercent(field *int64) value {
	bytes := size(field, 0)
	return value{
		accepts: "bytes, or a percentage such as 5%",
		parse: func(text string) error {
			digits, isPercent := strings.CutSuffix(text, "%")
			percent, err := strconv.ParseUint(digits, 10, 63)
			switch {
			case !isPercent && bytes.parse(text) == nil:
				return nil
			case !isPercent || err != nil:
				return errors.New("argument must be a memory or percent value")
			case percent > 100:
				return errors.New("percentage argument must be less or equal to 100")
			}
			*field = -int64(percent)
			return nil
		},
		format: func() string {
			if *field < 0 {
				return strconv.FormatInt(-*field, 10) + "%"
			}
			return bytes.format()
		},
	}
}

// ClientMemoryLimit returns maxmemory-clients in bytes, or zero for no limit.
func (n *Node) ClientMemoryLimit() int64 {
	if n.MaxMemoryClients < 0 {
		return n.MaxMemory / 100 * -n.MaxMemoryClients
	}
	return n.MaxMemoryClients
}

func (n *Node) memoryTable() table {
	return table{
		{name: "maxmemory", value: size(&n.MaxMemory, 0), initial: "0",
			help: "The most memory for keys and values; 0 means no limit."},
		{name: "disable-thp", value: yesNo(&n.DisableHugePages), initial: "no", access: atStart,
			help: "Keeps the data out of transparent huge pages. Reads get slower, and growth smoother where the system is slow to provide such a page."},
		{name: "maxmemory-policy", value: evictionPolicy(&n.Eviction.Policy), initial: "noeviction",
			help: "Which keys are evicted at `maxmemory`. If none can be, commands that add data are refused."},
		{name: "maxmemory-samples", value: integer(&n.Eviction.Samples, 1, 64), initial: "5",
			help: "How many keys are compared for each that is evicted."},
		{name: "lfu-log-factor", value: integer(&n.Eviction.LFULogFactor, 0, math.MaxInt32), initial: "10",
			help: "How much harder each step of a key's frequency is to reach."},
		{name: "lfu-decay-time", value: integer(&n.Eviction.LFUDecayMinutes, 0, math.MaxInt32), initial: "1",
			help: "The idle minutes that cost a key one step of its frequency; 0 means none do."},
		{name: "maxmemory-clients", value: sizeOrPercent(&n.MaxMemoryClients), initial: "0",
			help: "The most memory for all clients' buffers, past which the largest are closed; 0 means no limit."},
	}
}

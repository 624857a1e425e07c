package config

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
	LeastRecentlyModified
)

func (p EvictionPolicy) String() string {
	order := [...]string{"", "lru", "lfu", "random", "ttl", "lrm"}[p.Order]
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
		{LeastRecent, true}, {LeastFrequent, true}, {Random, true}, {SoonestDeadline, true}, {LeastRecentlyModified, true},
		{LeastRecent, false}, {LeastFrequent, false}, {Random, false}, {LeastRecentlyModified, false}, {NoEviction, false},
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

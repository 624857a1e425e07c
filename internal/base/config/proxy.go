package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
)

// Proxy holds the settings of a proxy.
type Proxy struct {
	Common

	Group       string
	HoldTimeout time.Duration
	// PipelineOrder is "session" or "key".
	PipelineOrder   string
	ShutdownTimeout time.Duration

	// memory has no MaxMemory, and its percentages are of the ceiling.
	memory Memory
}

const nodesCheckUsers = "the nodes check the passwords and rights of a proxy's clients"

// notOnProxies holds the settings of Common that a proxy refuses, each with the reason.
var notOnProxies = map[string]string{
	ClientPassword:            nodesCheckUsers,
	"requirepass-file":        nodesCheckUsers,
	"user":                    nodesCheckUsers,
	"aclfile":                 nodesCheckUsers,
	"rename-command":          "the nodes run the commands of a proxy's clients",
	"down-after-milliseconds": "a proxy takes the sentinels' value",
}

func (p *Proxy) table() table {
	common := slices.DeleteFunc(p.commonTable("6379"), func(s setting) bool { return notOnProxies[s.name] != "" })
	return slices.Concat(common, p.ownTable(), p.ignore(ignoredEverywhere))
}

func (p *Proxy) ownTable() table {
	return table{
		{name: "group", value: word(&p.Group), initial: "mymaster", access: atStart,
			help: "The group that this proxy serves."},
		{name: "hold-timeout", value: secondsOrUnit(&p.HoldTimeout), initial: "30", access: atStart,
			help: "How long a command waits while its shard has no master."},
		{name: "pipeline-order", value: oneOf(&p.PipelineOrder, "session", "key"), initial: "session", access: atStart,
			help: "With `session`, a client's commands take effect in the order sent. With `key`, that holds only for those on the same key, and shards work on a pipeline side by side."},
		{name: "shutdown-timeout", value: duration(&p.ShutdownTimeout, time.Second, 0), initial: "10", access: atStart,
			help: "How long a proxy that is told to stop waits for the commands that are underway."},
		{name: "memory-ceiling", value: sizeOrPercent(&p.memory.MemoryCeiling), initial: "0", access: atStart,
			help: "The most memory for the whole process, if that is less than the machine, the cgroup and the rlimits allow."},
		{name: "maxmemory-clients", initial: "auto", access: atStart,
			value: orAuto(&p.memory.MaxMemoryClients, sizeOrPercent(&p.memory.MaxMemoryClients), p.ClientMemoryLimit),
			help:  "The most memory for all clients' buffers and held commands, past which the largest are closed. A percentage is of the memory that the process may take, `auto` is half of that, and 0 means no limit."},
	}
}

func (p *Proxy) check() error {
	switch {
	case len(p.Sentinels) == 0:
		return errors.New("a proxy learns of its group from the sentinels: add --sentinels host:port,…")
	case p.Group == "":
		return errors.New("group must not be empty")
	}
	return p.checkReachable()
}

// misplaced returns why a proxy refuses a setting of nodes or sentinels, or nil for any other name.
func misplaced(name string) error {
	s := slices.Concat(new(Node).table(), new(Sentinel).table()).find(name)
	switch {
	case s == nil:
		return nil
	case notOnProxies[s.name] != "":
		return fmt.Errorf("%s: %s. Move it to the settings of the nodes and sentinels", s.name, notOnProxies[s.name])
	}
	return fmt.Errorf("%s: a proxy has no such setting. Move it to the settings of the nodes or sentinels", s.name)
}

// SetSystemCeiling says what the operating system allows. Until then, auto is no limit.
func (p *Proxy) SetSystemCeiling(system ceiling.Ceiling) { p.memory.SetSystemCeiling(system) }

// Ceiling returns the most that the whole process may take.
func (p *Proxy) Ceiling() ceiling.Ceiling { return p.memory.Ceiling() }

// HasOwnCeiling reports whether memory-ceiling is given.
func (p *Proxy) HasOwnCeiling() bool { return p.memory.MemoryCeiling != 0 }

// GoMemoryLimit returns where the garbage collector should keep Go's memory, or zero if that is unknown.
func (p *Proxy) GoMemoryLimit() int64 { return p.Ceiling().Bytes / 4 * 3 }

// ClientMemoryLimit returns maxmemory-clients in bytes, or zero for no limit. Auto leaves
// the other half to the links, and to buffers that were outgrown and are not yet collected.
func (p *Proxy) ClientMemoryLimit() int64 {
	switch stated := p.memory.MaxMemoryClients; {
	case stated == Auto:
		return p.Ceiling().Bytes / 2
	case stated < 0:
		return p.Ceiling().Bytes / 100 * -stated
	default:
		return stated
	}
}

// UnreadReplyLimit returns how far a client's unsent replies may outgrow its commands before
// its pipeline pauses.
func (p *Proxy) UnreadReplyLimit() int64 { return p.memory.UnreadReplyLimit() }

// secondsOrUnit reads a whole number of seconds, or a time with its unit.
func secondsOrUnit(field *time.Duration) value {
	seconds := duration(field, time.Second, 1)
	return value{
		accepts: "seconds, or a time such as 500ms",
		parse: func(text string) (err error) {
			if seconds.parse(text) == nil {
				return nil
			}
			if *field, err = time.ParseDuration(strings.ToLower(text)); err != nil || *field < time.Millisecond {
				return errors.New("argument must be a number of seconds above 0, or a time such as 500ms")
			}
			return nil
		},
		format: func() string {
			if *field%time.Second == 0 {
				return seconds.format()
			}
			return field.String()
		},
	}
}

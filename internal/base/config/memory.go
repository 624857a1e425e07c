package config

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
)

// Auto is the value of a limit that follows from the process's ceiling.
const Auto = math.MinInt64

// The defaults of the limits on log that waits. A small ceiling lowers them.
const (
	defaultReplicaOutputBytes = 256 << 20
	defaultFullSyncBytes      = 1 << 30
)

// Memory holds the settings that limit a node's memory, and divides its ceiling by them.
type Memory struct {
	// MaxMemory and MaxMemoryClients may be Auto. Otherwise the latter is in bytes, or if
	// negative a percentage of the limit on data.
	MaxMemory, MaxMemoryClients int64
	// MemoryCeiling is 0, or the operator's own ceiling: in bytes, or if negative a percentage of the system's.
	MemoryCeiling int64

	system ceiling.Ceiling
	// measured is shared by all copies of the settings. It is nil without a system ceiling.
	measured *measures
}

// measures are the facts about a running node that its limits depend on.
type measures struct {
	// givenBytes is the data that it was given, and otherBytes what it has mapped for all but data.
	givenBytes, otherBytes atomic.Int64
}

// SetSystemCeiling says what the operating system allows. Until then, Auto is no limit.
func (m *Memory) SetSystemCeiling(system ceiling.Ceiling) {
	if m.system = system; system.Bytes > 0 {
		m.measured = new(measures)
	}
}

// Ceiling returns the most that the whole process may take.
func (m *Memory) Ceiling() ceiling.Ceiling {
	c := m.system
	stated := m.MemoryCeiling
	if stated < 0 {
		stated = c.Bytes / 100 * -stated
	}
	if stated > 0 && stated < c.Bytes {
		c.Bytes, c.Source = stated, "memory-ceiling"
	}
	return c
}

// reserve is the part of the ceiling that a derived maxmemory leaves to Go's heap, which has
// clients' buffers, the log, a snapshot's copies and scripts.
func (m *Memory) reserve() int64 {
	all := m.Ceiling().Bytes
	return max(all/4, min(all/2, 384<<20))
}

// leastReserve is what Go's heap needs on a node that has few clients.
func (m *Memory) leastReserve() int64 {
	reserve := m.reserve()
	return min(max(reserve/2, 64<<20), reserve, 512<<20)
}

// DerivedMemoryLimit is maxmemory auto for a node that was given little data. An eighth
// more goes to the free room in slabs.
func (m *Memory) DerivedMemoryLimit() int64 { return (m.Ceiling().Bytes - m.reserve()) / 9 * 8 }

// DerivesMemoryLimit reports whether maxmemory is auto.
func (m *Memory) DerivesMemoryLimit() bool { return m.MaxMemory == Auto }

// MemoryLimit returns the maxmemory that is in force, or zero for no limit.
func (m *Memory) MemoryLimit() int64 {
	switch {
	case m.MaxMemory != Auto:
		return m.MaxMemory
	case m.measured == nil:
		return 0
	}
	return max(m.DerivedMemoryLimit(), m.measured.givenBytes.Load())
}

// KeepRoomFor keeps a derived maxmemory from lying below so many bytes.
func (m *Memory) KeepRoomFor(bytes int64) {
	if m.measured != nil {
		m.measured.givenBytes.Store(bytes)
	}
}

// MemoryRoom returns the most data that a replica takes from its master, or zero if that is
// unknown.
func (m *Memory) MemoryRoom() int64 {
	if mappable := m.MappingLimit(); mappable > 0 {
		return min(m.residentRoom(), max(mappable/8*7, 1))
	}
	return m.residentRoom()
}

// residentRoom believes a stated maxmemory up to a point, as that may promise more than is safe.
func (m *Memory) residentRoom() int64 {
	all := m.Ceiling().Bytes
	safe, most := (all-m.leastReserve())/16*15, all/8*7
	switch m.MaxMemory {
	case Auto:
		return safe
	case 0:
		return max(safe, most)
	}
	stated := min(m.MaxMemory, most)
	return max(safe, min(stated+stated/16, most))
}

// SetOtherMappings says what has been mapped since the start for all but data.
func (m *Memory) SetOtherMappings(bytes int64) { m.measured.otherBytes.Store(bytes) }

// MappingLimit returns how much the slabs may map, or zero for no limit.
func (m *Memory) MappingLimit() int64 {
	if m.system.MappedBytes == 0 || m.MaxMemory == 0 {
		return 0
	}
	return max(m.system.MappedBytes-max(m.leastReserve(), m.measured.otherBytes.Load()+m.leastReserve()/4), 1)
}

// MasterMappingLimit is MappingLimit for a master, whose clients need most of the reserve.
func (m *Memory) MasterMappingLimit() int64 {
	mappable := m.MappingLimit()
	return min(mappable, max(m.system.MappedBytes-m.reserve()/4*3, min(m.MemoryLimit(), mappable)/4*5))
}

// GoMemoryLimit returns where the garbage collector should keep Go's memory. The rest of
// the reserve takes the large buffers that are made between two collections.
func (m *Memory) GoMemoryLimit() int64 {
	room := m.reserve()
	if all := m.Ceiling().Bytes; m.MaxMemory > 0 {
		room = max(room, all-min(m.MaxMemory, all)/8*9)
	}
	return room / 2
}

// ClientMemoryLimit returns maxmemory-clients in bytes, or zero for no limit.
func (m *Memory) ClientMemoryLimit() int64 {
	switch {
	case m.MaxMemoryClients == Auto:
		return m.reserve() / 4
	case m.MaxMemoryClients < 0:
		return m.MemoryLimit() / 100 * -m.MaxMemoryClients
	}
	return m.MaxMemoryClients
}

// UnreadReplyLimit returns how far a client's unsent replies may outgrow its commands before
// its pipeline pauses.
func (m *Memory) UnreadReplyLimit() int64 { return m.within(64<<20, 32) }

// ScriptMemoryLimit returns how much one run of a script may add to Go's heap, besides its
// writes. One that cannot be stopped without harm may take more than its share of the reserve.
func (m *Memory) ScriptMemoryLimit(hasWritten bool) int64 {
	const least, most = 16 << 20, 1 << 30
	if hasWritten {
		return most
	}
	return max(m.within(most, 4), least)
}

// MemoryMargin returns the part of the ceiling that no single command may take from the others.
func (m *Memory) MemoryMargin() int64 { return m.leastReserve() / 4 }

// WaitingLogLimit lowers a limit on the log that waits for a reader to what the ceiling allows.
// All readers share one log, and it must take whatever one client may write at once.
func (m *Memory) WaitingLogLimit(bytes int64) int64 {
	if clients := m.ClientMemoryLimit(); clients > 0 {
		return min(bytes, max(m.within(bytes, 3), clients))
	}
	return bytes
}

// LogBurstLimit returns how much log all clients together may write at once, in large values.
func (m *Memory) LogBurstLimit() int64 { return cmp.Or(m.ClientMemoryLimit(), 2<<30) }

// within lowers bytes to one part in so many of the reserve.
func (m *Memory) within(bytes, parts int64) int64 {
	if m.system.Bytes == 0 {
		return bytes
	}
	return min(bytes, m.reserve()/parts)
}

// ReplicaOutputLimit returns how far a replica may fall behind.
func (n *Node) ReplicaOutputLimit() int64 {
	if hard := n.OutputLimits.Replica.Hard; hard != defaultReplicaOutputBytes {
		return hard
	}
	return n.WaitingLogLimit(defaultReplicaOutputBytes)
}

// FullSyncBufferLimit returns how much log a replica takes beside a snapshot.
func (n *Node) FullSyncBufferLimit() int64 {
	if n.ReplicaFullSyncBufferLimit != defaultFullSyncBytes {
		return n.ReplicaFullSyncBufferLimit
	}
	return n.within(defaultFullSyncBytes, 4)
}

// IsAuto reports whether a setting's text leaves the value to each node.
func IsAuto(text string) bool { return strings.EqualFold(text, "auto") }

// orAuto lets a limit be "auto". It then shows the limit in force, but stays "auto" in a file.
func orAuto(field *int64, stated value, inForce func() int64) value {
	return value{
		accepts: "auto, or " + stated.accepts,
		parse: func(text string) error {
			if !IsAuto(text) {
				return stated.parse(text)
			}
			*field = Auto
			return nil
		},
		format: func() string {
			if *field == Auto {
				return strconv.FormatInt(inForce(), 10)
			}
			return stated.format()
		},
		lines: func() [][]string {
			if *field == Auto {
				return [][]string{{"auto"}}
			}
			return [][]string{{stated.format()}}
		},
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

func (n *Node) memoryTable() table {
	return table{
		{name: "maxmemory", value: orAuto(&n.MaxMemory, size(&n.MaxMemory, 0), n.MemoryLimit), initial: "auto",
			help: "The most memory for keys and values. `auto` follows from the memory that the process may take, and 0 means no limit."},
		{name: "memory-ceiling", value: sizeOrPercent(&n.MemoryCeiling), initial: "0", access: atStart,
			help: "The most memory for the whole process, if that is less than the machine, the cgroup and the rlimits allow. It is for nodes that share a machine."},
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
		{name: "maxmemory-clients", value: orAuto(&n.MaxMemoryClients, sizeOrPercent(&n.MaxMemoryClients), n.ClientMemoryLimit), initial: "auto",
			help: "The most memory for all clients' buffers, past which the largest are closed. `auto` follows from the memory that the process may take, and 0 means no limit."},
	}
}

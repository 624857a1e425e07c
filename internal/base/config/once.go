package config

import "time"

// maxDerivedOnceBytes is once-max-memory auto under a large ceiling.
const maxDerivedOnceBytes = 1 << 30

// Once holds the settings of HOLDFAST ONCE.
type Once struct {
	Retention time.Duration
	// MaxMemory may be Auto.
	MaxMemory int64
}

// OnceMemoryLimit returns once-max-memory in bytes.
func (n *Node) OnceMemoryLimit() int64 {
	if n.Once.MaxMemory == Auto {
		return n.within(maxDerivedOnceBytes, 4)
	}
	return n.Once.MaxMemory
}

func (n *Node) onceTable() table {
	return table{
		{name: "once-retention", value: duration(&n.Once.Retention, time.Second, 1), initial: "600",
			help: "How long a token of HOLDFAST ONCE is kept, from when its command ran. A change applies to new tokens."},
		{name: "once-max-memory", value: orAuto(&n.Once.MaxMemory, size(&n.Once.MaxMemory, 1), n.OnceMemoryLimit), initial: "auto",
			help: "The memory for those tokens and their replies, past which a new token is refused. `auto` follows from the memory that the process may take, up to 1 GB."},
	}
}

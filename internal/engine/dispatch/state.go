package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Role is what a node does for its keys.
type Role uint8

// The roles. Only a master logs its writes and expires keys. Commands on the
// keys of a fenced node wait, as they do on a master without a lease.
const (
	Master Role = iota
	Replica
	Fenced
)

// A State is what the engine may do. The zero State is a standalone master.
type State struct {
	Role Role
	// Epoch is that of a managed master, and otherwise zero.
	Epoch topology.Epoch
	// Group is the topology by which a managed master goes, and otherwise nil.
	Group *topology.Group
	// Gate holds back output until the writes that it shows are committed. With
	// none, replies leave at once.
	Gate *log.Gate
	// Lease must be valid for a master to answer for its keys. With none, it always may.
	Lease *clock.Lease
	// Patience is how long a command waits for a lease. Then it gets CLUSTERDOWN,
	// or MASTERDOWN outside a cluster, and its connection closes.
	Patience time.Duration
	// Paused holds writes, and stops expiry, for as long as it is set.
	Paused bool
	// Loading refuses the commands that lack the Loading flag.
	Loading bool
	// RefuseWrites is the reply to every write, such as NOREPLICAS.
	RefuseWrites error
	// HasReplicas says that a failover, or a replica's return, may end that. Sessions wait for it.
	HasReplicas bool
	// Async says that the gate does not wait for the in-sync set.
	Async bool
	// Standby refuses the writes of clients, and not those of a loader.
	Standby bool
	// Tenure is set on a master whose group is archived.
	Tenure *timeline.Tenure
	// NoTokens refuses HOLDFAST ONCE, in a group with members that would not keep its tokens.
	NoTokens bool
	// WasMaster closes a connection after its READONLY error, unless it has sent READONLY.
	WasMaster bool
	// ToMaster is the REDIRECT of a node outside a cluster that knows of another as its master.
	ToMaster error
	// RefuseReads is the reply to every command that shows data.
	RefuseReads error
	// RefuseStale is the reply to the commands that lack the Stale flag.
	RefuseStale error

	// Slots is nil outside a cluster. In one, it holds the slots that this node
	// serves, or that a replica's master does.
	Slots *slots.Set
	// Owned is a master's Slots even while the cluster is down for want of another shard. Sessions go by it.
	Owned *slots.Set
	// Redirect returns the reply, MOVED or CLUSTERDOWN, to a command that this
	// node does not serve. It runs under stripes, and must take no lock.
	Redirect func(slots.Slot) error
	// Transit is nil unless some of the node's slots are on the move.
	Transit *Transit
	// Escort is set in a cluster, once all of its nodes have one.
	Escort Escort
	// Shelter, if any, goes to the keyspace. It must cover Held, Incoming and Stale slots.
	Shelter *keyspace.Shelter

	// layout follows from Owned and Transit.
	layout session.Layout
}

// State returns the present state, which must not be changed.
func (e *Engine) State() *State { return e.state.Load() }

// SetState applies to every command that gets its stripes from now on, and makes
// waiting and blocked commands look again. It never waits: see Quiesce.
func (e *Engine) SetState(state State) {
	e.Data.SetShelter(state.Shelter)
	state.layout = state.findLayout()
	e.Scripts.Wide.follow(state.Epoch)
	if state.Epoch != 0 && state.Tenure == nil {
		e.Stamper.Interrupt()
	}
	e.storeState(state)
	e.changed.Wake()
}

// Quiesce waits for the commands that hold stripes now. After it, nothing runs
// under an earlier State.
func (e *Engine) Quiesce() { e.Exclusively(func() {}) }

// Exclusively runs f while no command does. The caller holds no stripe, and no
// lock that a handler or an INFO section takes.
func (e *Engine) Exclusively(f func()) {
	e.Data.Lock(keyspace.AllStripes)
	defer e.Data.Unlock(keyspace.AllStripes)
	f()
}

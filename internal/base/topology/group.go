// Package topology holds the values that the sentinels agree on: groups, their
// nodes and their shards. It does no I/O and decides nothing.
//
// A *Group is immutable once it has been handed out, so it may be shared
// between goroutines. Its JSON form is what is sent and stored.
//
// # What a node does with a topology
//
// A topology may arrive from control.Register, Sentinels.Watch, control.SetInSync,
// control.Probe or control.FetchTopology. All are equally true, and versions may
// be skipped. A node ignores one whose ID is not its group's, whose Version is not
// above the one it has, that does not come from that one, or that has a Dispute. It
// stores the others on disk. Only a master waits for the disk before it acts, and
// only if its own shard has changed: holdfast recover must find every decision on
// which an acknowledged write rests. Then, with self its Member and s its shard:
//
//   - If the group lacks self or its current address, it registers again. (The
//     topology that it loaded from disk at start therefore never makes it master.)
//   - With no shard it is a spare: it serves no key, follows nobody, keeps
//     whatever data it loaded, and lists only itself.
//   - If its stored fence is above s.Epoch, it stays fenced; see control.Fence.
//   - If s.Master == self, it is master at s.Epoch. When that epoch is new to it,
//     it stops following, takes a new replication id, and serves nothing until
//     s.InSync has acknowledged its whole log at s.Epoch and, unless
//     s.LeaseSurrendered, a lease plus margin has passed since it last
//     acknowledged a heartbeat or started. This holds too for a master that is
//     appointed again.
//   - If s.Master is an earlier run of this node, it serves no key, feeds no
//     replica and keeps its data, until a newer epoch says what it is.
//   - Otherwise it is a replica. It follows s.Master, and takes data and
//     heartbeats only from that very run at s.Epoch; a newer s.Epoch thus fences
//     it against all earlier ones. It does not discard its data while s.InSync
//     holds self. If it was master, it is deposed: it closes the connections that
//     have held replies, and releases blocked clients and subscribers.
//
// A node may be moved from one shard to another, or out of all, and the shard
// that it left may be gone. Its new shard's epoch is then at least any that it has
// known, or soon will be.
//
// Outside a cluster, a node closes all client connections when its role changes.
//
// While s.Failover is set, or its fence is above s.Epoch, a fenced node holds key
// commands instead of redirecting them, as it does without a lease: it may be
// about to become their owner. Failover by itself fences nobody.
package topology

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/slots"
)

// Format is the version of a Group's JSON form. Added fields leave it alone; a
// reader refuses a higher one.
const Format = 1

// DefaultGroup is the name of a group that was given none.
const DefaultGroup = "mymaster"

// A Group is a cluster, or a single shard, with the nodes that belong to it.
type Group struct {
	Format  int     `json:"format"`
	Name    string  `json:"name"`
	ID      GroupID `json:"id"`
	Cluster bool    `json:"cluster"`
	// Version rises with every change to the group.
	Version Version `json:"version"`
	// Epoch is the highest epoch handed out or reserved.
	Epoch Epoch `json:"epoch"`
	// DownAfter is the sentinels' down-after-milliseconds. Nodes derive their
	// lease, and their patience with a silent replica, from it.
	DownAfter time.Duration `json:"down_after_ns"`
	// Sentinels are the voters' addresses. A node adds them to those that it was started with.
	Sentinels []string `json:"sentinels,omitempty"`
	// Nodes are in the order in which they first registered.
	Nodes []Node `json:"nodes"`
	// Shards are ordered by id. There are none until the group is created.
	Shards []Shard `json:"shards"`
	// Migrations are the attempts that are running.
	Migrations []Migration `json:"migrations,omitempty"`
	// Jobs are the latest few, oldest first.
	Jobs []Job `json:"jobs,omitempty"`
	// LastShard and LastAttempt are the highest ids given so far. None is given twice.
	LastShard   ShardID   `json:"last_shard,omitempty"`
	LastAttempt AttemptID `json:"last_attempt,omitempty"`
	Shared      Shared    `json:"shared,omitzero"`
	Level       Level     `json:"level,omitempty"`

	Conversion Conversion `json:"conversion,omitzero"`

	// Losses are ordered by shard. LastLoss is the highest epoch of any in sync mode.
	Losses   []Loss `json:"losses,omitempty"`
	LastLoss Epoch  `json:"last_loss,omitempty"`

	// Eras are the latest few, oldest first.
	Eras []Era `json:"eras,omitempty"`
	// Decided is the latest version that changed a master, an in-sync set or a slot's owner.
	Decided Version  `json:"decided,omitempty"`
	Dispute *Dispute `json:"dispute,omitempty"`

	// Index is nil unless the group came from Indexed.
	Index *Index `json:"-"`
}

// A Node is what the sentinels last heard from a node about itself, and its place.
type Node struct {
	ID  NodeID `json:"id"`
	Run RunID  `json:"run"`
	// Host and Port are where clients reach it.
	Host string `json:"host"`
	Port int    `json:"port"`
	// TLSPort is 0 if it has none, and Port if it has no other.
	TLSPort int `json:"tls_port,omitempty"`
	// BusPort is 0 if its control port is Port + BusOffset.
	BusPort int     `json:"bus_port,omitempty"`
	Contact Contact `json:"contact,omitzero"`
	// CommitMode is what the node was configured with. A new shard takes its
	// first master's; from then on only Shard.CommitMode counts.
	CommitMode CommitMode `json:"commit_mode"`
	// Zone names what may fail as one, such as a rack. Empty means its Host.
	Zone string `json:"zone,omitempty"`
	// Down says that a quorum of sentinels cannot reach it: the flag "fail".
	Down bool `json:"down,omitempty"`
	// Displaced says that another node has since registered at its address.
	// Nobody dials it or redirects a client to it: the flag "noaddr".
	Displaced bool `json:"displaced,omitempty"`
	// Replaced says that a new node at its address, or a spare, has taken its place.
	// It is forgotten once it is neither master nor in sync.
	Replaced bool `json:"replaced,omitempty"`
	// Retired marks a spare that was removed on purpose. It gets no place by
	// itself, and is forgotten once it is down.
	Retired bool `json:"retired,omitempty"`
	// KnownEpoch is at least the latest epoch of any shard that it has left.
	KnownEpoch Epoch `json:"known_epoch,omitempty"`
	// Converted says that Run has the layout which the group's Conversion asks for.
	Converted bool `json:"converted,omitempty"`
}

// Addr returns host:port.
func (n *Node) Addr() string { return hostPort(n.Host, n.Port) }

// ControlAddr returns the address by which its control port is dialled: host:port, and @BusPort if it has one.
func (n *Node) ControlAddr() string {
	if n.BusPort == 0 {
		return n.Addr()
	}
	return n.Addr() + "@" + strconv.Itoa(n.BusPort)
}

// ControlPort returns where others reach its control port.
func (n *Node) ControlPort() int { return cmp.Or(n.BusPort, n.Port+BusOffset) }

// IsAt reports whether host:port is its address, or that of its port for TLS.
func (n *Node) IsAt(addr string) bool {
	return addr == n.Addr() || addr == hostPort(n.Host, n.PortFor(true))
}

// PortFor returns the port to which a client is sent that does or does not speak TLS.
func (n *Node) PortFor(tls bool) int {
	if tls && n.TLSPort != 0 {
		return n.TLSPort
	}
	return n.Port
}

// FailureZone returns Zone, or else Host.
func (n *Node) FailureZone() string { return cmp.Or(n.Zone, n.Host) }

// Member returns the node's latest registered run.
func (n *Node) Member() Member { return Member{Node: n.ID, Run: n.Run} }

// Node returns the node with that id, or nil.
func (g *Group) Node(id NodeID) *Node {
	if g.Index != nil {
		return g.Index.nodes[id]
	}
	return find(g.Nodes, func(n *Node) bool { return n.ID == id })
}

// Shard returns the shard with that id, or nil.
func (g *Group) Shard(id ShardID) *Shard {
	if g.Index != nil {
		return g.Index.shards[id]
	}
	return find(g.Shards, func(s *Shard) bool { return s.ID == id })
}

// ShardOf returns the shard of a node, or nil for a spare or a stranger.
func (g *Group) ShardOf(id NodeID) *Shard {
	if g.Index != nil {
		return g.Index.shardOf[id]
	}
	return find(g.Shards, func(s *Shard) bool { return s.Has(id) })
}

// Owner returns the shard that owns a slot, or nil. It searches; a hot path
// builds a table from Shard.Slots instead.
func (g *Group) Owner(slot slots.Slot) *Shard {
	return find(g.Shards, func(s *Shard) bool {
		return slices.ContainsFunc(s.Slots, func(r slots.Range) bool { return r.Has(slot) })
	})
}

// Spares returns the nodes that belong to no shard.
func (g *Group) Spares() []Node {
	indexed := g.Indexed()
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n Node) bool { return indexed.ShardOf(n.ID) != nil })
}

// Clone returns a copy for the author of the next version. It shares with g only
// what is replaced whole: Shared's maps, the eras, the dispute, and the slots of jobs and migrations.
func (g *Group) Clone() *Group {
	clone := *g
	clone.Index = nil
	clone.Nodes = slices.Clone(g.Nodes)
	clone.Shards = slices.Clone(g.Shards)
	clone.Migrations = slices.Clone(g.Migrations)
	clone.Jobs = slices.Clone(g.Jobs)
	clone.Losses = slices.Clone(g.Losses)
	for i := range clone.Shards {
		shard := &clone.Shards[i]
		shard.Replicas = slices.Clone(shard.Replicas)
		shard.InSync.Members = slices.Clone(shard.InSync.Members)
		shard.Slots = slices.Clone(shard.Slots)
		shard.Stale = slices.Clone(shard.Stale)
		shard.Importing, shard.Migrating = slices.Clone(shard.Importing), slices.Clone(shard.Migrating)
		if shard.Failover != nil {
			failover := *shard.Failover
			shard.Failover = &failover
		}
	}
	return &clone
}

func find[T any](items []T, match func(*T) bool) *T {
	for i := range items {
		if match(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

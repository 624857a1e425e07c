package control

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// The calls that sentinels answer. All but Watch and Offer are made with Ask.
var (
	// Register announces a node's run and address, and returns the group. A node
	// calls it at start, before it loads its data, and whenever a topology does
	// not show both. The first node of a name founds the group. A new node is a
	// spare, unless it takes the address of a node that has a shard: then it
	// becomes a replica there. Refused (another group id, cluster-enabled that
	// differs from the group's, a release below its level) is a mistake of
	// configuration: the node logs the message and exits.
	Register = NewCall[message.RegisterRequest, *topology.Group]("register")

	// Watch returns news of the group once its version is above After, or nil after
	// WatchWait. Any sentinel answers. Nodes and proxies use Sentinels.Watch.
	Watch = NewCall[message.WatchRequest, *message.News]("watch")

	// Offer gives a node's topology to a sentinel that answered Watch with
	// UnknownGroup, which keeps it in memory for holdfast recover.
	Offer = NewCall[*topology.Group, Nothing]("offer")

	// SetInSync proposes a shard's next in-sync set, and returns the group as it
	// is afterwards, whether or not the proposal was accepted. The master acts on
	// that as on any topology, and on nothing else: a proposal is settled once
	// the set's version has passed Version, and until then a copy of it may still
	// commit, even after an error or a reply that shows no change. To withdraw
	// one, propose the present members.
	//
	// It is accepted if Epoch, Master and Version are the shard's, no failover is
	// running, Members include Master, and each added member is the registered
	// run of one of the shard's replicas. min-replicas-to-write is the master's
	// to uphold.
	SetInSync = NewCall[message.SetInSyncRequest, *topology.Group]("set-in-sync")

	// Failover begins a failover and returns the group as it is then; the caller
	// watches for the end. A master that gets SIGTERM calls it with its group,
	// shard and epoch, keeps answering calls, and exits when it learns a newer
	// epoch or its patience ends. Refused says why there can be no failover, for
	// instance that no replica is in sync: then it exits at once. If the shard is
	// past Epoch, or a failover is running, the call begins none and succeeds.
	Failover = NewCall[message.FailoverRequest, *topology.Group]("failover")
)

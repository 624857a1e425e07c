package control

import "github.com/holdfast-kv/holdfast/internal/topology"

// The calls that sentinels answer. All but Watch and Offer are made with Ask.
var (
	// Register announces a node's run and address, and returns the group. A node
	// calls it at start, before it loads its data, and whenever a topology does
	// not show both. The first node of a name founds the group. A new node is a
	// spare, unless it takes the address of a node that has a shard: then it
	// becomes a replica there. Refused (another group id, cluster-enabled that
	// differs from the group's, a release below its level) is a mistake of
	// configuration: the node logs the message and exits.
	Register = NewCall[RegisterRequest, *topology.Group]("register")

	// Watch returns news of the group once its version is above After, or nil after
	// WatchWait. Any sentinel answers. Nodes use Sentinels.Watch.
	Watch = NewCall[WatchRequest, *News]("watch")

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
	SetInSync = NewCall[SetInSyncRequest, *topology.Group]("set-in-sync")

	// Failover begins a failover and returns the group as it is then; the caller
	// watches for the end. A master that gets SIGTERM calls it with its group,
	// shard and epoch, keeps answering calls, and exits when it learns a newer
	// epoch or its patience ends. Refused says why there can be no failover, for
	// instance that no replica is in sync: then it exits at once. If the shard is
	// past Epoch, or a failover is running, the call begins none and succeeds.
	Failover = NewCall[FailoverRequest, *topology.Group]("failover")
)

// RegisterRequest is the request of Register.
type RegisterRequest struct {
	Group string `json:"group"`
	// GroupID is empty until the node has stored a topology.
	GroupID topology.GroupID `json:"group_id,omitempty"`
	Cluster bool             `json:"cluster"`
	Member  topology.Member  `json:"member"`
	// Host is empty for a node bound to a wildcard address that announces no
	// other. The sentinel then takes the address from which the call came.
	Host       string              `json:"host"`
	Port       int                 `json:"port"`
	TLSPort    int                 `json:"tls_port,omitempty"`
	CommitMode topology.CommitMode `json:"commit_mode"`
	Zone       string              `json:"zone,omitempty"`
	// Level is the highest that the node supports, and Stamp what it knows of its group.
	Level topology.Level `json:"level,omitempty"`
	Stamp topology.Stamp `json:"stamp,omitzero"`
}

// WatchRequest is the request of Watch.
type WatchRequest struct {
	TopologyRequest
	// TakesChange says that the caller has version After, and can apply a Change to it.
	TakesChange bool `json:"takes_change,omitempty"`
	// Witness has the caller's address and what it knows. Sentinels that were put back may not probe it.
	Witness topology.Dispute `json:"witness,omitzero"`
}

// News is a whole group, with that group's JSON form, or else a change.
type News struct {
	*topology.Group
	Change *topology.Change `json:"change,omitempty"`
}

// SetInSyncRequest is the request of SetInSync.
type SetInSyncRequest struct {
	Group   string            `json:"group"`
	Shard   topology.ShardID  `json:"shard"`
	Epoch   topology.Epoch    `json:"epoch"`
	Master  topology.Member   `json:"master"`
	Version topology.Version  `json:"version"`
	Members []topology.Member `json:"members"`
}

// FailoverRequest is the request of Failover.
type FailoverRequest struct {
	Group string           `json:"group"`
	Shard topology.ShardID `json:"shard"`
	Epoch topology.Epoch   `json:"epoch"`
	// Target is the replica to promote, or empty to let the sentinels choose.
	Target           topology.NodeID `json:"target,omitempty"`
	AcceptDataLoss   bool            `json:"accept_data_loss,omitempty"`
	OldMasterStopped bool            `json:"old_master_stopped,omitempty"`
}

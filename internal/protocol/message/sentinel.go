package message

import "github.com/holdfast-kv/holdfast/internal/base/topology"

// RegisterRequest is the request of control.Register.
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
	// BusPort and Contact count in a group that has topology.LevelContacts.
	BusPort int              `json:"bus_port,omitempty"`
	Contact topology.Contact `json:"contact,omitzero"`
	// Level is the highest that the node supports, and Stamp what it knows of its group.
	Level topology.Level `json:"level,omitempty"`
	Stamp topology.Stamp `json:"stamp,omitzero"`
	// Converted is the Databases of the topology.Conversion by which the run was started, if any.
	Converted int `json:"converted,omitempty"`
}

// ConvertRequest is the request of control.Convert.
type ConvertRequest struct {
	Group string `json:"group"`
	// Databases is the most that any node of the shard has.
	Databases int `json:"databases"`
}

// WatchRequest is the request of control.Watch.
type WatchRequest struct {
	TopologyRequest
	// TakesChange says that the caller has version After, and can apply a Change to it.
	TakesChange bool `json:"takes_change,omitempty"`
	// Witness has the caller's address and what it knows. Sentinels that were put back may not probe it.
	Witness topology.Dispute `json:"witness,omitzero"`
}

// News is the reply of control.Watch: a whole group, with that group's JSON form, or else a change.
type News struct {
	*topology.Group
	Change *topology.Change `json:"change,omitempty"`
}

// SetInSyncRequest is the request of control.SetInSync.
type SetInSyncRequest struct {
	Group   string            `json:"group"`
	Shard   topology.ShardID  `json:"shard"`
	Epoch   topology.Epoch    `json:"epoch"`
	Master  topology.Member   `json:"master"`
	Version topology.Version  `json:"version"`
	Members []topology.Member `json:"members"`
}

// FailoverRequest is the request of control.Failover.
type FailoverRequest struct {
	Group string           `json:"group"`
	Shard topology.ShardID `json:"shard"`
	Epoch topology.Epoch   `json:"epoch"`
	// Target is the replica to promote, or empty to let the sentinels choose.
	Target           topology.NodeID `json:"target,omitempty"`
	AcceptDataLoss   bool            `json:"accept_data_loss,omitempty"`
	OldMasterStopped bool            `json:"old_master_stopped,omitempty"`
}

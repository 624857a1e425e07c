package authority

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	maxGroups = 1000
	maxShards = 1000
	maxNodes  = 2000
	// maxNodesInFormatOne holds for a Register that is not Roomy.
	maxNodesInFormatOne = 1000
	maxNameBytes        = 255
)

// Register records a node's run and address.
type Register struct {
	Request message.RegisterRequest `json:"request"`
	// NewGroupID, DownAfter and Level are used if the node is the first of its group.
	NewGroupID topology.GroupID `json:"new_group_id"`
	DownAfter  time.Duration    `json:"down_after_ns"`
	Level      topology.Level   `json:"level,omitempty"`
	// Roomy is set in every new command. One without it, from a stored log or from a leader
	// of 0.1.0, was rejected past maxNodesInFormatOne, and must be rejected on every replay.
	Roomy bool `json:"roomy,omitempty"`
}

// NewRegister returns the command for a request.
func NewRegister(request message.RegisterRequest, newGroupID topology.GroupID, downAfter time.Duration) *Register {
	return &Register{Request: request, NewGroupID: newGroupID, DownAfter: downAfter, Roomy: true}
}

// isWord holds for text that can stand in events, INFO and CLUSTER NODES, which
// clients split at spaces, commas and line ends.
func isWord(text string) bool {
	return text != "" && len(text) <= maxNameBytes &&
		!strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f || r == ',' || r == '=' })
}

func (r *Register) found(name string) (*topology.Group, error) {
	if !isWord(name) {
		return nil, refuse("group name %q: use up to %d bytes, without spaces, commas or equals signs", name, maxNameBytes)
	}
	return &topology.Group{Format: topology.Format, Name: name, ID: r.NewGroupID, Cluster: r.Request.Cluster, DownAfter: r.DownAfter, Level: r.Level}, nil
}

// understood returns the request without what a sentinel of the group's level would pass over.
func (r *Register) understood(group *topology.Group) message.RegisterRequest {
	req := r.Request
	if group.Level < topology.LevelContacts {
		req.BusPort, req.Contact = 0, topology.Contact{}
	}
	return req
}

func isPortOrZero(port int) bool { return port >= 0 && port <= math.MaxUint16 }

func isContact(c topology.Contact) bool {
	return isPortOrZero(c.Port) && isPortOrZero(c.TLSPort) &&
		!slices.ContainsFunc([]string{c.Hostname, c.IPv4, c.IPv6, c.AvailabilityZone}, func(text string) bool { return text != "" && !isWord(text) })
}

func (r *Register) check(group *topology.Group) error {
	req := r.understood(group)
	converts := group.Conversion.Databases > 0 || r.mustReload(group)
	switch {
	case !topology.ValidID(req.Member.Node) || !topology.ValidID(req.Member.Run):
		return refuse("ids must be %d hex digits", topology.IDLength)
	case !isWord(req.Host) || req.Port < 1 || !isPortOrZero(req.Port) || !isPortOrZero(cmp.Or(req.BusPort, req.Port+topology.BusOffset)):
		return refuse("%q port %d is no address for a node", req.Host, req.Port)
	case !isContact(req.Contact):
		return refuse("%+v is nothing to announce to clients", req.Contact)
	case req.Zone != "" && !isWord(req.Zone):
		return refuse("zone %q: use up to %d bytes, without spaces, commas or equals signs", req.Zone, maxNameBytes)
	case req.CommitMode != topology.Sync && req.CommitMode != topology.Async:
		return refuse("unknown commit mode %q", req.CommitMode)
	case req.GroupID != "" && req.GroupID != group.ID:
		return refuse("this node belongs to the group with id %s, which these sentinels do not know as %q: check sentinels and group, or start the node on an empty directory", req.GroupID, group.Name)
	case req.Level < group.Level:
		return refuse("group %q has feature level %d, and this node's release supports only %d: upgrade it", group.Name, group.Level, req.Level)
	case req.Cluster && !group.Cluster && !converts:
		return refuse("group %q is a single shard: start the node with cluster-enabled no, or in another group, or first run holdfast convert", group.Name)
	case !req.Cluster && group.Cluster && !converts:
		return refuse("group %q is a cluster: start the node with cluster-enabled yes, or in another group", group.Name)
	case group.Node(req.Member.Node) == nil && len(group.Nodes) >= maxNodes:
		return refuse("group %q already has %d nodes, which is the limit", group.Name, maxNodes)
	case group.Node(req.Member.Node) == nil && len(group.Nodes) >= maxNodesInFormatOne && !r.Roomy:
		return refuse("group %q already has %d nodes, which is the limit of a command of format 1", group.Name, maxNodesInFormatOne)
	}
	return nil
}

func (r *Register) apply(group *topology.Group) error {
	if err := r.check(group); err != nil {
		return err
	}
	req := r.understood(group)
	node := topology.Node{
		ID: req.Member.Node, Run: req.Member.Run, Host: req.Host, Port: req.Port, TLSPort: req.TLSPort, BusPort: req.BusPort,
		Contact: req.Contact, CommitMode: req.CommitMode, Zone: req.Zone, Converted: req.Converted > 0 && req.Converted == group.Conversion.Databases,
	}
	// A new run of a master starts a failover at once, before any probe could bring its stamp.
	if group.Level >= topology.LevelLosses && !group.Includes(req.Stamp) {
		return dispute(group, topology.Dispute{Addr: node.ControlAddr(), Stamp: req.Stamp})
	}
	if r.mustReload(group) {
		return errNoChange
	}
	known := group.Node(node.ID)
	// A run that only announces something else keeps its zone and its standing.
	if known != nil && known.Run == node.Run && !known.Displaced && known.Addr() == node.Addr() && known.Contact != node.Contact {
		known.Contact = node.Contact
		return nil
	}
	if known != nil {
		node.KnownEpoch, node.Retired = known.KnownEpoch, known.Retired && known.Run == node.Run
	} else if req.GroupID != "" {
		node.KnownEpoch = group.Epoch // It was forgotten, and with it where it had been.
	}
	if known != nil && *known == node {
		return errNoChange
	}
	var inherited *topology.Shard
	for i := range group.Nodes {
		previous := &group.Nodes[i]
		if previous.ID == node.ID || previous.Displaced || previous.Port != node.Port || previous.Host != node.Host {
			continue
		}
		previous.Displaced = true
		// A known node here has only moved. A new one is the previous node on a blank directory.
		if known == nil && !previous.Replaced {
			previous.Replaced, inherited = true, group.ShardOf(previous.ID)
		}
		// The node is back on its own directory, so the blank one that stood in for it is gone.
		if known != nil && known.Displaced && known.Addr() == node.Addr() && group.Level >= topology.LevelLosses {
			previous.Replaced = true
		}
	}
	if known != nil {
		*known = node
	} else {
		group.Nodes = append(group.Nodes, node)
	}
	if inherited != nil {
		join(group, inherited, node.ID)
	}
	return nil
}

func forgetDeparted(group *topology.Group) {
	group.Nodes = slices.DeleteFunc(group.Nodes, func(node topology.Node) bool {
		if !node.Replaced && !(node.Retired && node.Down) {
			return false
		}
		shard := group.ShardOf(node.ID)
		if shard == nil {
			return true
		}
		if shard.InSync.HasNode(node.ID) {
			return false
		}
		shard.Replicas = slices.DeleteFunc(shard.Replicas, func(id topology.NodeID) bool { return id == node.ID })
		return true
	})
}

// MarkDown records whether a quorum has lost touch with one run of a node.
type MarkDown struct {
	Member topology.Member `json:"member"`
	Down   bool            `json:"down"`
}

func (m *MarkDown) apply(group *topology.Group) error {
	node := group.Node(m.Member.Node)
	if node == nil || node.Run != m.Member.Run {
		return ErrStale
	}
	if node.Down == m.Down {
		return errNoChange
	}
	node.Down = m.Down
	return nil
}

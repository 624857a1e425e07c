package config

import (
	"errors"
	"math"
	"net/netip"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// Announcement holds what a node tells others about itself, beyond announce-ip and announce-port.
type Announcement struct {
	// ClusterPort and AnnounceBusPort are 0 for a control port that follows from the port for clients.
	ClusterPort, AnnounceBusPort int
	// contact lacks the availability zone.
	contact           topology.Contact
	PreferredEndpoint topology.EndpointType

	ReplicaAnnounced, ClusterReplicaNoFailover bool
}

// Contact returns what the clients of a cluster are to be told of the node.
func (n *Node) Contact() (contact topology.Contact) {
	if n.ClusterEnabled {
		contact = n.contact
		contact.AvailabilityZone = n.AvailabilityZone
	}
	return contact
}

// Priority returns the replica-priority that the sentinels go by.
func (n *Node) Priority() int {
	if n.ClusterEnabled && n.ClusterReplicaNoFailover {
		return 0
	}
	return n.ReplicaPriority
}

func (a *Announcement) announcementTable() table {
	port := func(field *int) value { return integer(field, 0, math.MaxUint16) }
	return table{
		{name: "cluster-port", value: port(&a.ClusterPort), initial: "0", access: atStart,
			help: "A managed node's control port; 0 means `port` + 10000."},
		{name: "cluster-announce-bus-port", value: port(&a.AnnounceBusPort), initial: "0", access: atStart,
			help: "The port at which others reach the control port; 0 means `cluster-port`, or else the announced port + 10000."},
		{name: "cluster-announce-hostname", value: hostname(&a.contact.Hostname),
			help: "The node's host name, [for a cluster's clients](install.md#addresses-for-clients)."},
		{name: "cluster-preferred-endpoint-type", initial: string(topology.ByIP),
			value: oneOf(&a.PreferredEndpoint, string(topology.ByIP), string(topology.ByHostname), string(topology.NoEndpoint)),
			help:  "How this node names the others in redirections and CLUSTER SLOTS. One without a host name is named by its address."},
		{name: "cluster-announce-client-ipv4", value: addressOf("IPv4", netip.Addr.Is4, &a.contact.IPv4),
			help: "The node's address for the clients of a cluster that came over IPv4."},
		{name: "cluster-announce-client-ipv6", value: addressOf("IPv6", netip.Addr.Is6, &a.contact.IPv6),
			help: "The same for IPv6."},
		{name: "cluster-announce-client-port", value: port(&a.contact.Port), initial: "0",
			help: "The node's port for a cluster's clients; 0 means the announced port."},
		{name: "cluster-announce-client-tls-port", value: port(&a.contact.TLSPort), initial: "0",
			help: "The same for `tls-port`."},
		{name: "replica-announced", value: yesNo(&a.ReplicaAnnounced), initial: "yes",
			help: "With `no`, SENTINEL REPLICAS leaves this replica out. It may still be promoted."},
		{name: "cluster-replica-no-failover", aliases: []string{"cluster-slave-no-failover"}, value: yesNo(&a.ClusterReplicaNoFailover), initial: "no",
			help: "In a cluster, `yes` means `replica-priority 0`."},
	}
}

func hostname(field *string) value {
	return checkedText(field, "a host name", func(text string) error {
		const longest, allowed = 255, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-."
		switch {
		case len(text) > longest:
			return errors.New("Hostnames must be less than 256 characters")
		case strings.Trim(text, allowed) != "":
			return errors.New("Hostnames may only contain alphanumeric characters, hyphens or dots")
		}
		return nil
	})
}

func addressOf(family string, belongs func(netip.Addr) bool, field *string) value {
	return checkedText(field, "an "+family+" address", func(text string) error {
		if addr, _ := netip.ParseAddr(text); text != "" && (!belongs(addr) || addr.Zone() != "") {
			return errors.New("Invalid " + family + " address")
		}
		return nil
	})
}

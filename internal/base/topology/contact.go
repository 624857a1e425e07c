package topology

import "cmp"

// A Contact is what a cluster's clients are told of a node, where that is not its address.
// No process of the group dials by it.
type Contact struct {
	Hostname string `json:"hostname,omitempty"`
	// IPv4 and IPv6 are for the clients that came by that protocol.
	IPv4             string `json:"ipv4,omitempty"`
	IPv6             string `json:"ipv6,omitempty"`
	Port             int    `json:"port,omitempty"`
	TLSPort          int    `json:"tls_port,omitempty"`
	AvailabilityZone string `json:"availability_zone,omitempty"`
}

// An EndpointType is a value of cluster-preferred-endpoint-type.
type EndpointType string

// The ways to name a node to a client. With NoEndpoint, it uses the host that it has connected to.
const (
	ByIP       EndpointType = "ip"
	ByHostname EndpointType = "hostname"
	NoEndpoint EndpointType = "unknown-endpoint"
)

// A Viewpoint is all that decides which address of a node a client is given.
type Viewpoint struct {
	TLS, IPv6 bool
	Prefer    EndpointType
}

// IP returns the address, or the name, that stands in a client's fields for an IP address.
func (v Viewpoint) IP(n *Node) string {
	if v.IPv6 {
		return cmp.Or(n.Contact.IPv6, n.Host)
	}
	return cmp.Or(n.Contact.IPv4, n.Host)
}

// Endpoint returns the host to which a client is sent. A node without a host name is
// named by its address, since no name is known before the group has LevelContacts.
func (v Viewpoint) Endpoint(n *Node) string {
	switch v.Prefer {
	case NoEndpoint:
		return ""
	case ByHostname:
		return cmp.Or(n.Contact.Hostname, v.IP(n))
	}
	return v.IP(n)
}

// Port returns the port to which a client is sent.
func (v Viewpoint) Port(n *Node) int {
	if onlyTLS := n.Port == n.TLSPort; n.TLSPort != 0 && (v.TLS || onlyTLS) {
		return cmp.Or(n.Contact.TLSPort, n.TLSPort)
	}
	return cmp.Or(n.Contact.Port, n.Port)
}

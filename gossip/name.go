package gossip

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/hashicorp/memberlist"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// identify returns a node's name in memberlist, "ID@HOST:PORT[@BUSPORT]", and the IP address that
// memberlist demands. That holds a name to its first IP address, and peers dial HOST:PORT.
// So a host name is not resolved: it may be unknown at first, as that of a new pod is, or move.
func identify(id topology.NodeID, addr string) (name string, advertised *net.TCPAddr, err error) {
	name = string(id) + "@" + addr
	addr, _, _ = strings.Cut(addr, "@")
	if literal, err := netip.ParseAddrPort(addr); err == nil {
		return name, net.TCPAddrFromAddrPort(literal), nil
	}
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "", nil, err
	}
	advertised = &net.TCPAddr{IP: net.IPv4zero}
	advertised.Port, err = strconv.Atoi(port)
	return name, advertised, err
}

// splitName passes over the "@IP" that a node of 0.1.0 puts after a host name.
func splitName(name string) (id topology.NodeID, addr string) {
	before, after, _ := strings.Cut(name, "@")
	addr, suffix, _ := strings.Cut(after, "@")
	if _, err := strconv.Atoi(suffix); err == nil {
		addr = after
	}
	return topology.NodeID(before), addr
}

// joinTarget keeps memberlist from resolving a host name by itself.
func joinTarget(node topology.Node) string {
	return fmt.Sprintf("%s@%s/0.0.0.0:%d", node.ID, node.ControlAddr(), node.Port)
}

func dialAddr(to memberlist.Address) string {
	if _, addr := splitName(to.Name); addr != "" {
		return addr
	}
	return to.Addr
}

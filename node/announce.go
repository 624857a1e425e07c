package node

import (
	"cmp"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
)

// busPort returns where others reach the control port, or 0 if that follows from the announced port.
func (a *agent) busPort() int {
	settings := a.settings.Get()
	if port := cmp.Or(settings.AnnounceBusPort, settings.ClusterPort); port != a.port+topology.BusOffset {
		return port
	}
	return 0
}

// ownEntry returns the node as it registers. The host may be empty.
func (a *agent) ownEntry(p place) topology.Node {
	return topology.Node{
		ID: a.self.Node, Run: a.self.Run, Host: a.host, Port: a.port, TLSPort: daemon.AnnouncedTLSPort(&p.settings.Common),
		BusPort: a.busPort(), Contact: p.settings.Contact(),
	}
}

// announcedIn reports whether a topology shows all that it can of this run. While the newest does not, the node registers.
func (p *place) announcedIn(group *topology.Group) bool {
	return group != nil && p.RegisteredIn(group) &&
		(group.Level < topology.LevelContacts || group.Node(p.Self.Node).Contact == p.settings.Contact())
}

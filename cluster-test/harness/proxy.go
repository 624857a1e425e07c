package harness

import (
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// AddProxy starts holdfast proxy, and waits until it answers. Like any Process, it can be
// killed, frozen, stopped and started again, and Network can cut it off from the others.
func (g *Group) AddProxy(args ...string) *Process {
	g.t.Helper()
	p := g.StartProxy(args...)
	p.AwaitAnswer()
	return p
}

// StartProxy is AddProxy without the wait, for a group that does not serve yet.
func (g *Group) StartProxy(args ...string) *Process {
	g.t.Helper()
	p := g.newProcess("proxy", len(g.Proxies))
	p.Args = slices.Concat([]string{"--sentinels", g.sentinelList()}, g.options.ProxyArgs, args)
	p.Start()
	g.Proxies = append(g.Proxies, p)
	return p
}

// ProxyAddrs returns the proxies' addresses.
func (g *Group) ProxyAddrs() []string { return addrs(g.Proxies) }

// ListedProxies returns what a sentinel has last heard from each proxy, or nil if it does not answer.
func (g *Group) ListedProxies(sentinel *Process) []message.ProxyStatus {
	request := message.StatusRequest{Group: topology.DefaultGroup, AnySentinel: true, WithProxies: true}
	status, _ := control.Status.Do(g.Context(), g.Control, sentinel.Addr(), request)
	return status.Proxies
}

func (p *Process) isProxy() bool { return strings.HasPrefix(p.name, "proxy-") }

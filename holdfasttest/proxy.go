package holdfasttest

import (
	"context"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/proxy"
)

// Proxy starts a proxy for the group, and returns its address once it serves. A plain client
// connects there, and notices a failover or a move of slots only as a pause. [Group.Kill] and
// [Group.Restart] take that address too.
//
// The settings are the proxy's own, such as "hold-timeout 2". Passwords are the nodes'.
func (g *Group) Proxy(settings ...string) (addr string) {
	g.site.t.Helper()
	g.site.do("Proxy", func() error {
		p, err := g.site.add("proxy")
		if err != nil {
			return err
		}
		p.run = func(ctx context.Context) error {
			own, err := g.proxySettings(settings)
			if err != nil {
				return err
			}
			own.Port, own.Dir = p.port, p.dir
			return proxy.Run(ctx, own)
		}
		addr, g.proxies = p.addr, append(g.proxies, p)
		return g.site.start(p)
	})
	return addr
}

// proxySettings reads the user's lines. The caller adds the port and the directory.
func (g *Group) proxySettings(lines []string) (*config.Proxy, error) {
	given, err := config.Parse[config.Proxy](slices.Concat(unasked, []string{"sentinels " + g.sentinel.addr, "group " + g.Name()}, lines))
	if err != nil {
		return nil, err
	}
	return given, firstBroken(append(commonRules(&given.Common, true),
		rule{"sentinels", !slices.Equal(given.Sentinels, g.SentinelAddrs()), chosen},
		rule{"group", given.Group != g.Name(), chosen},
		rule{"memory-ceiling", given.HasOwnCeiling(), ownProcess + "; use maxmemory-clients"},
	))
}

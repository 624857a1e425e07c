package fault

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

func proxies(c Cast) processes     { return c.Proxies }
func secondProxy(c Cast) processes { return c.Proxies[1:2] }

func oneProxy(s Setup) bool   { return s.Proxies >= 1 }
func twoProxies(s Setup) bool { return s.Proxies >= 2 }

func crossing(s Setup) bool { return cluster(s) && twoProxies(s) }

// amidAttempts kills once the master has had time to reserve and decide for proxies that cannot hear of it.
func amidAttempts(victims part) func(Cast) func() {
	return func(c Cast) func() {
		defer c.Network.OneWay(harness.Silence, master(c), proxies(c))()
		time.Sleep(c.DownAfter() / 4)
		return each(victims, kill)(c)
	}
}

// dropReplies lets commands run, and then breaks the links that hold their replies.
func dropReplies(c Cast) func() {
	mend := c.Network.OneWay(harness.Silence, master(c), proxies(c))
	return func() {
		defer c.Network.Between(harness.Reset, master(c), proxies(c))()
		mend()
		time.Sleep(c.DownAfter() / 10)
	}
}

func proxyFaults() []Fault {
	onLinks := func(name string, begin func(Cast) func()) Fault {
		return Fault{Name: name, family: ofProxyLinks, needs: oneProxy, begin: begin}
	}
	return []Fault{
		onLinks("drop the master's replies to the proxies", dropReplies),
		onLinks("silence what the master sends the proxies", oneWay(master, proxies)),
		onLinks("silence what the proxies send the master", oneWay(proxies, master)),
		onLinks("cut the proxies from the master", between(harness.Silence, proxies, master)),
		onLinks("cut the proxies from the sentinels", between(harness.Silence, proxies, sentinels)),
		onLinks("reset the proxies' links", between(harness.Reset, proxies, everyone)),
		onLinks("slow the proxies' links", between(harness.Slow, proxies, everyone)),

		{Name: "kill the second proxy", family: ofProxy, needs: twoProxies, killsProxy: true, begin: each(secondProxy, kill)},
		{Name: "kill the second proxy amid attempts", family: ofProxy, needs: crossing, killsProxy: true, begin: amidAttempts(secondProxy)},
		{Name: "terminate the second proxy", family: ofProxy, needs: twoProxies, drainsProxy: true, begin: each(secondProxy, terminate)},
		{Name: "freeze the second proxy", family: ofProxy, needs: twoProxies, begin: each(secondProxy, freeze)},
	}
}

// KillsProxy reports whether the second proxy gets SIGKILL.
func (r Round) KillsProxy() bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool { return s.killsProxy })
}

// DrainsProxy reports whether it gets SIGTERM.
func (r Round) DrainsProxy() bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool { return s.drainsProxy })
}

package harness

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
)

const (
	// DownAfter is the default down-after-milliseconds of a test's group.
	DownAfter = time.Second
	// patience is how long anything may take before the test fails, on however slow a machine.
	patience  = 45 * time.Second
	sentinels = 3
)

// Options describe a group.
type Options struct {
	// Shards is the size of a cluster, or 0 for a single shard that is no cluster.
	Shards   int
	Replicas int
	// Proxies is how many proxies Start adds.
	Proxies int
	// DownAfter defaults to the constant.
	DownAfter time.Duration
	// Valved puts a valve before each process, so that Network can cut links.
	Valved bool
	// Firewalled lets Network cut them with nftables instead. SmallDisks gives each
	// process a disk that can be filled. Both need a Sandbox.
	Firewalled, SmallDisks bool
	// NodeProgram, if set, is run in place of the node's binary, and ProxyProgram in place of holdfast.
	NodeProgram, ProxyProgram string
	// Release, if set, is a directory from BuildRelease, whose programs run until Process.Upgrade.
	Release string
	// Metrics gives each process a metrics-port.
	Metrics bool
	// Secure gives the group a Security. Unencrypted leaves TLS out of that.
	Secure, Unencrypted bool
	// DefaultFiles leaves out the --save "" with which nodes keep no files. NodeArgs come after that.
	DefaultFiles                      bool
	NodeArgs, SentinelArgs, ProxyArgs []string
}

// A Group is three sentinels and the nodes that they manage, and any proxies.
type Group struct {
	Sentinels, Nodes, Proxies []*Process
	// Network is nil unless the group is Valved or Firewalled.
	Network *Network
	// Security is nil unless the group is Secure.
	Security *Security
	// Control makes control calls to single processes.
	Control *control.Client

	t             testing.TB
	options       Options
	quorum        *control.Sentinels
	sentinelsMade int
	nextUlimit    string
}

// Start starts a group, creates its shards with the CLI, and waits until it is
// whole and every sentinel knows that. All of it ends with the test.
func Start(t testing.TB, options Options) *Group {
	t.Helper()
	g := StartSentinels(t, options)
	shards := max(options.Shards, 1)
	for range shards * (options.Replicas + 1) {
		g.AddNode()
	}
	g.AwaitRegistered(len(g.Nodes))
	g.MustCLI("create", "--shards", fmt.Sprint(shards), "--replicas", fmt.Sprint(options.Replicas), "--yes")
	g.AwaitWhole()
	g.AwaitSentinels()
	for range options.Proxies {
		g.AddProxy()
	}
	return g
}

// StartSentinels starts a group that has no nodes yet.
func StartSentinels(t testing.TB, options Options) *Group {
	t.Helper()
	g := &Group{t: t, options: options, Security: newSecurity(t, options)}
	if options.Valved {
		g.Network = newNetwork(t, newValves(t))
	} else if options.Firewalled {
		g.Network = newNetwork(t, newFirewall(t))
	}
	for range sentinels {
		g.Sentinels = append(g.Sentinels, g.NewSentinel())
	}
	for _, p := range g.Sentinels {
		g.StartSentinel(p)
	}
	g.Control = control.NewClient(g.Security.dialer())
	t.Cleanup(g.Control.Close)
	g.quorum = control.NewSentinels(g.Control, g.SentinelAddrs())
	return g
}

// DownAfter returns the group's down-after-milliseconds.
func (g *Group) DownAfter() time.Duration { return cmp.Or(g.options.DownAfter, DownAfter) }

// NewSentinel returns a sentinel that is not started, and not in Sentinels.
func (g *Group) NewSentinel() *Process {
	g.sentinelsMade++
	return g.newProcess("sentinel", g.sentinelsMade-1)
}

// StartSentinel starts a sentinel with the present Sentinels as its list.
func (g *Group) StartSentinel(p *Process) {
	downAfter := fmt.Sprint(g.DownAfter().Milliseconds())
	p.Args = append([]string{"--sentinels", g.sentinelList(), "--down-after-milliseconds", downAfter}, g.options.SentinelArgs...)
	p.Start()
}

func (g *Group) newProcess(binary string, number int) *Process {
	p := newProcess(g.t, binary, number)
	p.security = g.Security
	if p.isProxy() {
		p.program = g.command()
	} else if g.options.Release != "" {
		p.program = filepath.Join(g.options.Release, binary)
	}
	if g.options.Metrics {
		p.EnableMetrics()
	}
	if g.Network != nil {
		g.Network.attach(p)
	}
	if g.options.SmallDisks && !p.isProxy() {
		p.mountSmallDisk()
	}
	return p
}

// AddNode starts a node, which registers as a spare.
func (g *Group) AddNode(args ...string) *Process {
	g.t.Helper()
	p := g.newProcess("node", len(g.Nodes))
	p.program, p.Ulimit = cmp.Or(g.options.NodeProgram, p.program), g.nextUlimit
	p.Args = []string{"--sentinels", g.sentinelList()}
	if !g.options.DefaultFiles {
		p.Args = append(p.Args, "--save", "")
	}
	if g.options.Shards > 0 {
		p.Args = append(p.Args, "--cluster-enabled", "yes")
	}
	p.Args = slices.Concat(p.Args, g.options.NodeArgs, args)
	p.Start()
	g.Nodes = append(g.Nodes, p)
	return p
}

func addrs(processes []*Process) []string {
	var addrs []string
	for _, p := range processes {
		addrs = append(addrs, p.Addr())
	}
	return addrs
}

// Processes returns the nodes, and then the sentinels. It leaves out the proxies.
func (g *Group) Processes() []*Process { return slices.Concat(g.Nodes, g.Sentinels) }

// NodeAddrs returns the nodes' addresses.
func (g *Group) NodeAddrs() []string { return addrs(g.Nodes) }

// SentinelAddrs returns the sentinels' addresses.
func (g *Group) SentinelAddrs() []string { return addrs(g.Sentinels) }

func (g *Group) sentinelList() string { return strings.Join(g.SentinelAddrs(), ",") }

// AddShard starts a master and its replicas, and makes them a shard without slots.
func (g *Group) AddShard() (master *Process) {
	g.t.Helper()
	master = g.AddNode()
	g.MustCLI("add-node", master.Addr(), "--yes")
	for range g.options.Replicas {
		g.MustCLI("add-node", g.AddNode().Addr(), "--replica-of", master.Addr(), "--yes")
	}
	return master
}

// Client returns go-redis as a cluster client or as a failover client. Only its
// timeout is not the default, so that a frozen node does not hold it for long.
func (g *Group) Client() redis.UniversalClient {
	var client redis.UniversalClient
	timeout := min(2*g.DownAfter(), patience)
	user, password, encryption := g.Security.Login()
	if g.options.Shards > 0 {
		client = redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: addrs(g.Nodes), ReadTimeout: timeout, Username: user, Password: password, TLSConfig: encryption,
			// By default the client can stay with a lost master for a minute, and spends 25 s on each
			// try at a TLS handshake with a frozen one. A test does not wait that long.
			ClusterStateReloadInterval: 500 * time.Millisecond, DialTimeout: timeout, DialerRetries: 1,
		})
	} else {
		client = redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: topology.DefaultGroup, SentinelAddrs: g.SentinelAddrs(), ReadTimeout: timeout,
			Username: user, Password: password, SentinelUsername: user, SentinelPassword: password, TLSConfig: encryption,
		})
	}
	g.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Context ends with the test.
func (g *Group) Context() context.Context { return g.t.Context() }

// Quorum returns a client for control calls to the sentinels.
func (g *Group) Quorum() *control.Sentinels { return g.quorum }

package harness

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/topology"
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
	// DownAfter defaults to the constant.
	DownAfter time.Duration
	// Proxied puts a proxy before each process, so that Network can cut links.
	Proxied bool
	// Firewalled lets Network cut them with nftables instead. SmallDisks gives each
	// process a disk that can be filled. Both need a Sandbox.
	Firewalled, SmallDisks bool
	// NodeProgram, if set, is run in place of the node's binary.
	NodeProgram string
	// Metrics gives each process a metrics-port.
	Metrics bool
	// Secure gives the group a Security. Unencrypted leaves TLS out of that.
	Secure, Unencrypted bool
	// NodeArgs come after --save "".
	NodeArgs, SentinelArgs []string
}

// A Group is three sentinels and the nodes that they manage.
type Group struct {
	Sentinels, Nodes []*Process
	// Network is nil unless the group is Proxied or Firewalled.
	Network *Network
	// Security is nil unless the group is Secure.
	Security *Security
	// Control makes control calls to single processes.
	Control *control.Client

	t             testing.TB
	options       Options
	quorum        *control.Sentinels
	sentinelsMade int
}

// Start starts a group, creates its shards with the CLI, and waits until it is
// whole. All of it ends with the test.
func Start(t testing.TB, options Options) *Group {
	t.Helper()
	g := StartSentinels(t, options)
	shards := max(options.Shards, 1)
	for range shards * (options.Replicas + 1) {
		g.AddNode()
	}
	// create itself waits only some seconds for each.
	Eventually(t, "every node has registered", func() bool { return len(g.Status().Reports) == len(g.Nodes) })
	g.MustCLI("create", "--shards", fmt.Sprint(shards), "--replicas", fmt.Sprint(options.Replicas), "--yes")
	g.AwaitWhole()
	return g
}

// StartSentinels starts a group that has no nodes yet.
func StartSentinels(t testing.TB, options Options) *Group {
	t.Helper()
	g := &Group{t: t, options: options, Security: newSecurity(t, options)}
	if options.Proxied {
		g.Network = newNetwork(t, newProxies(t))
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
	if g.options.Metrics {
		p.EnableMetrics()
	}
	if g.Network != nil {
		g.Network.attach(p)
	}
	if g.options.SmallDisks {
		p.mountSmallDisk()
	}
	return p
}

// AddNode starts a node, which registers as a spare.
func (g *Group) AddNode(args ...string) *Process {
	g.t.Helper()
	p := g.newProcess("node", len(g.Nodes))
	p.program = cmp.Or(g.options.NodeProgram, p.program)
	p.Args = []string{"--sentinels", g.sentinelList(), "--save", ""}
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

// NodeAddrs returns the nodes' addresses.
func (g *Group) NodeAddrs() []string { return addrs(g.Nodes) }

// SentinelAddrs returns the sentinels' addresses.
func (g *Group) SentinelAddrs() []string { return addrs(g.Sentinels) }

func (g *Group) sentinelList() string { return strings.Join(g.SentinelAddrs(), ",") }

func (g *Group) cliFlags() []string {
	return append(g.Security.cliFlags(), "--sentinels", g.sentinelList())
}

// CLI runs a subcommand of holdfast against the group, and returns all that it prints.
func (g *Group) CLI(args ...string) (string, error) {
	output, err := exec.Command(Binary("holdfast"), slices.Concat(args, g.cliFlags())...).CombinedOutput()
	return string(output), err
}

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

// MustCLI is CLI for a subcommand that must succeed.
func (g *Group) MustCLI(args ...string) string {
	g.t.Helper()
	output, err := g.CLI(args...)
	if err != nil {
		g.t.Fatalf("holdfast %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// Client returns go-redis as a cluster client or as a failover client. Only its
// timeout is not the default, so that a frozen node does not hold it for long.
func (g *Group) Client() redis.UniversalClient {
	var client redis.UniversalClient
	timeout := min(2*g.DownAfter(), patience)
	user, password, encryption := g.Security.Login()
	if g.options.Shards > 0 {
		client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs(g.Nodes), ReadTimeout: timeout, Username: user, Password: password, TLSConfig: encryption})
	} else {
		client = redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: topology.DefaultGroup, SentinelAddrs: g.SentinelAddrs(), ReadTimeout: timeout,
			Username: user, Password: password, SentinelUsername: user, SentinelPassword: password, TLSConfig: encryption,
		})
	}
	g.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Status returns the Raft leader's view.
func (g *Group) Status() control.StatusReply {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	g.quorum.SetVoters(g.SentinelAddrs())
	status, err := control.Status.Ask(ctx, g.quorum, control.StatusRequest{Group: topology.DefaultGroup})
	if err != nil {
		g.t.Fatal(err)
	}
	return status
}

// Context ends with the test.
func (g *Group) Context() context.Context { return g.t.Context() }

// Quorum returns a client for control calls to the sentinels.
func (g *Group) Quorum() *control.Sentinels { return g.quorum }

// Shard returns a shard's present state.
func (g *Group) Shard(id topology.ShardID) *topology.Shard {
	g.t.Helper()
	return g.Status().Group.Shard(id)
}

func (g *Group) processAt(addr string) *Process {
	g.t.Helper()
	for _, p := range slices.Concat(g.Nodes, g.Sentinels) {
		if p.Addr() == addr {
			return p
		}
	}
	g.t.Fatalf("no process is at %s", addr)
	return nil
}

// Master returns the process that is appointed master of a shard.
func (g *Group) Master(id topology.ShardID) *Process {
	g.t.Helper()
	group := g.Status().Group
	return g.processAt(group.Node(group.Shard(id).Master.Node).Addr())
}

// Replicas returns a shard's other processes.
func (g *Group) Replicas(id topology.ShardID) []*Process {
	g.t.Helper()
	group := g.Status().Group
	var replicas []*Process
	for _, replica := range group.Shard(id).Replicas {
		if node := group.Node(replica); !node.Displaced {
			replicas = append(replicas, g.processAt(node.Addr()))
		}
	}
	return replicas
}

// Leader returns the Raft leader.
func (g *Group) Leader() (leader *Process) {
	g.t.Helper()
	Eventually(g.t, "the sentinels have a leader", func() bool {
		for _, sentinel := range g.Status().Sentinels {
			if sentinel.Leader {
				leader = g.processAt(sentinel.Addr)
			}
		}
		return leader != nil
	})
	return leader
}

// InSync reports whether the latest run of a node is in its shard's in-sync set.
func (g *Group) InSync(p *Process) bool {
	g.t.Helper()
	group := g.Status().Group
	return slices.ContainsFunc(group.Nodes, func(node topology.Node) bool {
		shard := group.ShardOf(node.ID)
		return node.Addr() == p.Addr() && !node.Displaced && shard != nil && shard.InSync.Has(node.Member())
	})
}

func serves(status control.StatusReply, shard *topology.Shard) bool {
	return shard.Failover == nil && status.Reports[shard.Master.Node].Serves(shard)
}

// AwaitFailover waits until a master of a later epoch than before's serves, and returns it.
func (g *Group) AwaitFailover(before *topology.Shard) *Process {
	g.t.Helper()
	Eventually(g.t, fmt.Sprintf("shard %d has a master after epoch %d", before.ID, before.Epoch), func() bool {
		status := g.Status()
		shard := status.Group.Shard(before.ID)
		return shard.Epoch > before.Epoch && serves(status, shard)
	})
	return g.Master(before.ID)
}

// AwaitWhole waits until every master serves, and the present run of every node
// of a shard is in sync and has the newest topology.
func (g *Group) AwaitWhole() {
	g.t.Helper()
	Eventually(g.t, "the group is whole", func() bool {
		status := g.Status()
		for _, shard := range status.Group.Shards {
			if !serves(status, &shard) || slices.ContainsFunc(shard.Nodes(), func(id topology.NodeID) bool { return !g.settled(status, id) }) {
				return false
			}
		}
		return true
	})
}

// Await waits until the topology satisfies a condition.
func (g *Group) Await(what string, holds func(*topology.Group) bool) {
	g.t.Helper()
	Eventually(g.t, what, func() bool { return holds(g.Status().Group) })
}

// AwaitQuorum waits until the present run of every sentinel has a vote.
func (g *Group) AwaitQuorum() {
	g.t.Helper()
	Eventually(g.t, "every sentinel votes", func() bool {
		voters := g.Status().Sentinels
		return len(voters) == len(g.Sentinels) && !slices.ContainsFunc(voters, func(voter control.SentinelStatus) bool {
			id, _ := g.processAt(voter.Addr).Do("SENTINEL", "MYID")
			return voter.Down || id != voter.ID
		})
	})
}

// settled asks the node itself for its run, as the sentinels may not have heard of a restart yet.
func (g *Group) settled(status control.StatusReply, id topology.NodeID) bool {
	node := status.Group.Node(id)
	at := slices.IndexFunc(g.Nodes, func(p *Process) bool { return p.Addr() == node.Addr() })
	return at >= 0 && status.Group.ShardOf(id).InSync.Has(node.Member()) &&
		status.Reports[id].Version == status.Group.Version && g.Nodes[at].Info("run_id") == string(node.Run)
}

// Eventually waits until a condition holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

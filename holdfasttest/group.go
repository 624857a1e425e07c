package holdfasttest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// maxNodes is about what two cores keep alive without the race detector: all nodes of a cluster talk to each other.
	maxNodes = 30
	// patience, on top of the time that it takes to miss a node, bounds each wait.
	patience = 30 * time.Second
	// pollIntervalEach is for each node, since each look asks them all.
	pollIntervalEach = time.Millisecond
)

// A Group is a cluster or a single shard, with its sentinel. Its methods name a node by its
// address, which a restart does not change.
//
// Each method that changes the group returns once the group has settled: every shard that
// can serve does, its running replicas are in sync, and every running node knows all that.
// A client may still have to retry, since it learns of a change only by asking.
type Group struct {
	site     *site
	sentinel *process
	nodes    []*process
	proxies  []*process
	remote   operate.Group
	// minReplicas is the nodes' min-replicas-to-write, or negative for the default.
	minReplicas int
}

// Cluster starts a Redis Cluster of so many shards, each with a master and so many replicas.
// The slots are divided evenly, in the order of Masters. The limit is 30 nodes.
func Cluster(t testing.TB, shards, replicas int, settings ...string) *Group {
	t.Helper()
	g := &Group{site: newSite(t)}
	g.site.do("Cluster", func() error { return g.form(true, shards, replicas, settings) })
	return g
}

// Shard starts one master and so many replicas, which are no cluster. Clients find the
// master through SentinelAddrs and Name.
func Shard(t testing.TB, replicas int, settings ...string) *Group {
	t.Helper()
	g := &Group{site: newSite(t)}
	g.site.do("Shard", func() error { return g.form(false, 1, replicas, settings) })
	return g
}

func (g *Group) form(cluster bool, shards, replicas int, lines []string) error {
	switch {
	case shards < 1:
		return fmt.Errorf("there must be 1 shard or more, not %d", shards)
	case replicas < 0:
		return fmt.Errorf("there must be 0 replicas or more, not %d", replicas)
	case max(shards, replicas) > maxNodes || shards*(replicas+1) > maxNodes:
		return fmt.Errorf("a group has at most %d nodes", maxNodes)
	}
	if err := g.startProcesses(cluster, shards*(replicas+1), lines); err != nil {
		return err
	}
	ctx := context.Background()
	status, err := g.remote.Await(ctx, operate.Started(len(g.nodes)))
	if err != nil {
		return err
	}
	if err := g.remote.Create(ctx, slices.Collect(slices.Chunk(status.Group.Nodes, replicas+1))); err != nil {
		return err
	}
	return g.settle()
}

func (g *Group) startProcesses(cluster bool, nodes int, lines []string) (err error) {
	if g.sentinel, err = g.site.add("sentinel"); err != nil {
		return err
	}
	as := placement{sentinel: g.sentinel.addr, cluster: cluster}
	settings, err := nodeSettings(as, lines)
	if err != nil {
		return err
	}
	g.minReplicas, g.sentinel.run = settings.MinReplicasToWrite, g.sentinel.asSentinel(settings.DownAfter)
	g.remote = operate.Connect(control.Dialer{}, g.SentinelAddrs(), settings.Group, patience+2*settings.DownAfter, time.Duration(nodes)*pollIntervalEach)
	g.site.releases = append(g.site.releases, g.remote.Close)
	if err := g.site.start(g.sentinel); err != nil {
		return err
	}
	for range nodes {
		p, err := g.site.addNode(as, lines)
		if err == nil {
			err = g.site.start(p)
		}
		if err != nil {
			return err
		}
		g.nodes = append(g.nodes, p)
	}
	return nil
}

// Addrs returns the addresses of all nodes, running or not, as host:port.
func (g *Group) Addrs() []string {
	var addrs []string
	for _, p := range g.nodes {
		addrs = append(addrs, p.addr)
	}
	return addrs
}

// SentinelAddrs returns the addresses for a Sentinel client. The sentinels ask for no password.
func (g *Group) SentinelAddrs() []string { return []string{g.sentinel.addr} }

// Name returns the name for which a Sentinel client asks: "mymaster", or the setting group.
func (g *Group) Name() string { return g.remote.Name }

// Masters returns the address of each shard's present master. The shards keep their order.
func (g *Group) Masters() (addrs []string) {
	g.site.t.Helper()
	g.with("Masters", func(group *topology.Group) error {
		for _, shard := range group.Shards {
			addrs = append(addrs, group.Node(shard.Master.Node).Addr())
		}
		return nil
	})
	return addrs
}

// MasterOf returns the address of the present master of a key.
func (g *Group) MasterOf(key string) (addr string) {
	g.site.t.Helper()
	g.with("MasterOf", func(group *topology.Group) error {
		for _, shard := range group.Shards {
			if owned := slots.SetOf(shard.Slots...); owned.Has(slots.Of([]byte(key))) {
				addr = group.Node(shard.Master.Node).Addr()
			}
		}
		return nil
	})
	return addr
}

// ReplicasOf returns the addresses of a master's replicas, running or not.
func (g *Group) ReplicasOf(master string) (addrs []string) {
	g.site.t.Helper()
	g.with("ReplicasOf", func(group *topology.Group) error {
		shard, err := g.shardLedBy(group, master)
		for i := 0; err == nil && i < len(shard.Replicas); i++ {
			addrs = append(addrs, group.Node(shard.Replicas[i]).Addr())
		}
		return err
	})
	return addrs
}

// Kill ends a node as a crash would: its connections are cut, and it hands nothing over. The
// sentinel misses it after down-after-milliseconds, and a replica takes a master's place.
// A shard that has no replica left to do so stays down until Restart.
func (g *Group) Kill(addr string) {
	g.site.t.Helper()
	g.site.do("Kill", func() error { return g.changeNode(addr, (*process).kill) })
}

// Restart starts a node again after Kill or SHUTDOWN. If its shard has a master, it becomes
// a replica. Otherwise the data is gone, unless the settings keep data files.
func (g *Group) Restart(addr string) {
	g.site.t.Helper()
	g.site.do("Restart", func() error { return g.changeNode(addr, g.site.start) })
}

func (g *Group) changeNode(addr string, change func(*process) error) error {
	if i := slices.IndexFunc(g.proxies, func(p *process) bool { return p.addr == addr }); i >= 0 {
		return change(g.proxies[i])
	}
	p, err := g.node(addr)
	if err != nil {
		return err
	}
	if err := change(p); err != nil {
		return err
	}
	return g.settle()
}

// Failover has a master hand over to a replica, and become one, as "holdfast failover" does.
func (g *Group) Failover(master string) {
	g.site.t.Helper()
	g.with("Failover", func(group *topology.Group) error {
		shard, err := g.shardLedBy(group, master)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(shard.Replicas, g.runs) {
			return fmt.Errorf("%s has no running replica to take over", master)
		}
		// On a busy machine, a replica may miss the short time that it has to catch up.
		for began := time.Now(); ; {
			if err := g.handOver(shard.ID, shard.Master); !errors.Is(err, operate.ErrNotCaughtUp) || time.Since(began) > patience {
				return err
			}
		}
	})
}

// handOver is one try at a failover. It first lets a replica return that has fallen behind.
func (g *Group) handOver(id topology.ShardID, from topology.Member) error {
	status, err := g.settled()
	if err != nil {
		return err
	}
	ctx, shard := context.Background(), status.Group.Shard(id)
	if shard.Master != from {
		return nil
	}
	if err := g.remote.BeginFailover(ctx, shard, message.FailoverRequest{}); err != nil {
		return err
	}
	if _, err := g.remote.AwaitSuccessor(ctx, shard, ""); err != nil {
		return err
	}
	return g.settle()
}

// MoveSlots moves the slots from first to last, both included, to a master of a cluster, as
// "holdfast reshard" does. [slots.Of] gives the slot of a key.
func (g *Group) MoveSlots(first, last slots.Slot, master string) {
	g.site.t.Helper()
	g.with("MoveSlots", func(group *topology.Group) error {
		if !group.Cluster {
			return errors.New("a single shard has no slots to move: use Cluster")
		}
		if first > last || last >= slots.Count {
			return fmt.Errorf("%d to %d is no range of slots, which go from 0 to %d", first, last, slots.Count-1)
		}
		target, err := g.shardLedBy(group, master)
		if err != nil {
			return err
		}
		return g.move(group, slots.SetOf(slots.Range{First: first, Last: last}).Subtract(slots.SetOf(target.Slots...)), target.ID)
	})
}

func (g *Group) move(group *topology.Group, moving slots.Set, target topology.ShardID) error {
	if moving.Len() == 0 {
		return nil
	}
	for _, shard := range group.Shards {
		if involved := shard.ID == target || moving.Intersect(slots.SetOf(shard.Slots...)).Len() > 0; involved && !g.runs(shard.Master.Node) {
			return fmt.Errorf("the master %s is not running: Restart it first", group.Node(shard.Master.Node).Addr())
		}
	}
	ctx := context.Background()
	job, err := g.remote.StartJob(ctx, message.StartJobRequest{
		Token: rand.Text(), Summary: "holdfasttest: move " + moving.String(), Moves: []topology.Move{{Slots: moving.Ranges(), Target: target}},
	})
	if err != nil {
		return err
	}
	_, err = g.remote.Await(ctx, func(status message.StatusReply) error {
		switch job := status.Group.Job(job.ID); {
		case job == nil:
			return errors.New("the sentinel no longer knows the job")
		case job.State == topology.JobRunning:
			return operate.NotYet("%d of %d slots have moved", job.Moved, job.Total)
		case job.State != topology.JobDone:
			return fmt.Errorf("the job has ended as %s: %s", job.State, job.Problem)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return g.settle()
}

// AdvanceClock is [Server.AdvanceClock] for every node, those that restart later too.
// Leases and the detection of failures keep to real time.
func (g *Group) AdvanceClock(d time.Duration) {
	g.site.t.Helper()
	g.site.do("AdvanceClock", func() error { return g.site.advanceClock(d) })
}

// with is site.do for a body that needs the present topology.
func (g *Group) with(function string, body func(*topology.Group) error) {
	g.site.t.Helper()
	g.site.do(function, func() error {
		status, err := g.remote.Status(context.Background(), patience)
		if err != nil {
			return err
		}
		return body(status.Group)
	})
}

func (g *Group) node(addr string) (*process, error) {
	if i := slices.Index(g.Addrs(), addr); i >= 0 {
		return g.nodes[i], nil
	}
	return nil, fmt.Errorf("the group has no node %q, only %s", addr, strings.Join(g.Addrs(), ", "))
}

func (g *Group) runs(id topology.NodeID) bool {
	return slices.ContainsFunc(g.nodes, func(p *process) bool { return p.state.State().ID == id && p.running() })
}

func (g *Group) shardLedBy(group *topology.Group, master string) (*topology.Shard, error) {
	p, err := g.node(master)
	if err != nil {
		return nil, err
	}
	id := p.state.State().ID
	if shard := group.ShardOf(id); shard != nil && shard.Master.Node == id {
		return shard, nil
	}
	return nil, fmt.Errorf("%s is no master: see Masters and MasterOf", master)
}

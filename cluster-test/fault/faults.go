// Package fault holds the harm that the fault suite does to a group, and plans it from a
// seed. It knows nothing of workloads or checkers.
package fault

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A Fault is one harm, and the way to undo it.
type Fault struct {
	Name   string
	family family
	// needs, if set, rules out the setups in which it cannot be done, or would destroy the last copy.
	needs func(Setup) bool
	// erases says that it takes a node's copy away, unless an append-only file brings that back.
	erases erasure
	// kills says that nodes get SIGKILL, and everywhere that it takes the sentinels and all shards.
	kills, everywhere bool
	// killsProxy and drainsProxy say that the second proxy gets SIGKILL or SIGTERM.
	killsProxy, drainsProxy bool
	begin                   func(Cast) (end func())
}

// A round has at most one fault of each family, so no two harm one process.
type family int

const (
	ofNodes family = iota
	ofSentinels
	ofLinks
	ofOperator
	// The families from here on need proxies.
	ofProxyLinks
	ofProxy
	families
)

type erasure int

const (
	nothing erasure = iota
	memory
	disk
)

type processes = []*harness.Process

// A Cast names processes by the parts that they had when the round began.
type Cast struct {
	*harness.Group
	Shard           topology.ShardID
	Master, Replica *harness.Process
	// Copies are all the shard's nodes.
	Copies           processes
	Leader, Follower *harness.Process
}

// NewCast waits until all of a shard's copies are in sync, so that it can spare any one.
// It picks a replica and a follower by a number.
func NewCast(g *harness.Group, shard topology.ShardID, choice int) Cast {
	g.Await("every copy is in sync", func(group *topology.Group) bool {
		s := group.Shard(shard)
		return s.Failover == nil && len(s.InSync.Members) == len(s.Nodes())
	})
	c := Cast{Group: g, Shard: shard, Master: g.Master(shard), Leader: g.Leader()}
	replicas, followers := g.Replicas(shard), without(g.Sentinels, c.Leader)
	c.Replica, c.Follower, c.Copies = replicas[choice%len(replicas)], followers[choice%len(followers)], append(replicas, c.Master)
	return c
}

func (c Cast) String() string {
	return fmt.Sprintf("master %s, replica %s, leader %s, follower %s", c.Master.Name(), c.Replica.Name(), c.Leader.Name(), c.Follower.Name())
}

func without(all processes, some ...*harness.Process) processes {
	return slices.DeleteFunc(slices.Clone(all), func(p *harness.Process) bool { return slices.Contains(some, p) })
}

func (c Cast) allBut(some ...*harness.Process) processes {
	return without(c.Processes(), some...)
}

// A part picks the victims of a fault.
type part func(Cast) processes

func master(c Cast) processes       { return processes{c.Master} }
func replica(c Cast) processes      { return processes{c.Replica} }
func copies(c Cast) processes       { return c.Copies }
func leader(c Cast) processes       { return processes{c.Leader} }
func follower(c Cast) processes     { return processes{c.Follower} }
func majority(c Cast) processes     { return processes{c.Leader, c.Follower} }
func sentinels(c Cast) processes    { return c.Sentinels }
func nodes(c Cast) processes        { return c.Nodes }
func everyone(c Cast) processes     { return c.allBut() }
func otherShards(c Cast) processes  { return without(c.Nodes, c.Copies...) }
func masterSide(c Cast) processes   { return processes{c.Master, c.Leader} }
func oppositeSide(c Cast) processes { return c.allBut(c.Master, c.Leader) }

func each(victims part, harm func(*harness.Process) (end func())) func(Cast) func() {
	return func(c Cast) func() {
		var ends []func()
		for _, p := range victims(c) {
			ends = append(ends, harm(p))
		}
		return func() {
			for _, end := range ends {
				end()
			}
		}
	}
}

func kill(p *harness.Process) func() {
	p.Kill()
	return p.Start
}

func wipe(p *harness.Process) func() {
	p.Kill()
	p.Wipe()
	return p.Start
}

func terminate(p *harness.Process) func() {
	awaitExit := p.Terminate()
	return func() {
		awaitExit()
		p.Start()
	}
}

func freeze(p *harness.Process) func() {
	p.Freeze()
	return p.Resume
}

// killAhead lets the master run some writes that reach no replica.
func killAhead(c Cast) func() {
	defer c.Network.Between(harness.Silence, master(c), everyone(c))()
	time.Sleep(c.DownAfter() / 4)
	return kill(c.Master)
}

func between(harm harness.Harm, side, other part) func(Cast) func() {
	return func(c Cast) func() { return c.Network.Between(harm, side(c), other(c)) }
}

func oneWay(from, to part) func(Cast) func() {
	return func(c Cast) func() { return c.Network.OneWay(harness.Silence, from(c), to(c)) }
}

func planFailover(c Cast) func() {
	ctx, cancel := context.WithTimeout(context.Background(), 4*c.DownAfter())
	var asking sync.WaitGroup
	asking.Go(func() {
		// Other faults may well leave it refused, or unanswered.
		status, err := control.Status.Ask(ctx, c.Quorum(), message.StatusRequest{Group: topology.DefaultGroup})
		if err == nil {
			_, _ = control.Failover.Ask(ctx, c.Quorum(), message.FailoverRequest{Group: topology.DefaultGroup, Shard: c.Shard, Epoch: status.Group.Shard(c.Shard).Epoch})
		}
	})
	return func() {
		asking.Wait()
		cancel()
	}
}

// A shard with one replica may at any moment go on without it, and then has one copy.
func twoCopiesAlways(s Setup) bool { return s.Replicas >= 2 }
func smallDisks(s Setup) bool      { return s.SmallDisks }
func logsEachWrite(s Setup) bool   { return s.Files >= EverySecond }
func cluster(s Setup) bool         { return s.Shards > 1 }

// All lists every fault.
func All() []Fault {
	return append([]Fault{
		{Name: "kill the master", kills: true, erases: memory, begin: each(master, kill)},
		{Name: "kill the master ahead of its replicas", kills: true, erases: memory, begin: killAhead},
		{Name: "kill the master amid attempts", kills: true, erases: memory, needs: crossing, begin: amidAttempts(master)},
		{Name: "kill a replica", kills: true, erases: memory, begin: each(replica, kill)},
		{Name: "kill the whole shard", kills: true, needs: logsEachWrite, begin: each(copies, kill)},
		{Name: "kill every process", kills: true, everywhere: true, needs: logsEachWrite, begin: each(everyone, kill)},
		{Name: "terminate the master", erases: memory, begin: each(master, terminate)},
		{Name: "terminate a replica", erases: memory, begin: each(replica, terminate)},
		{Name: "wipe the master", needs: twoCopiesAlways, erases: disk, begin: each(master, wipe)},
		{Name: "wipe a replica", needs: twoCopiesAlways, erases: disk, begin: each(replica, wipe)},
		{Name: "freeze the master", begin: each(master, freeze)},
		{Name: "freeze a replica", begin: each(replica, freeze)},
		{Name: "fill the master's disk", needs: smallDisks, begin: each(master, (*harness.Process).FillDisk)},
		{Name: "fill a replica's disk", needs: smallDisks, begin: each(replica, (*harness.Process).FillDisk)},

		{Name: "kill the Raft leader", family: ofSentinels, begin: each(leader, kill)},
		{Name: "freeze the Raft leader", family: ofSentinels, begin: each(leader, freeze)},
		{Name: "wipe the Raft leader", family: ofSentinels, begin: each(leader, wipe)},
		{Name: "isolate the Raft leader", family: ofSentinels, begin: between(harness.Silence, leader, everyone)},
		{Name: "fill the Raft leader's disk", family: ofSentinels, needs: smallDisks, begin: each(leader, (*harness.Process).FillDisk)},
		{Name: "fill a Raft follower's disk", family: ofSentinels, needs: smallDisks, begin: each(follower, (*harness.Process).FillDisk)},
		{Name: "freeze a majority of sentinels", family: ofSentinels, begin: each(majority, freeze)},
		{Name: "kill all sentinels", family: ofSentinels, begin: each(sentinels, kill)},

		{Name: "isolate the master", family: ofLinks, begin: between(harness.Silence, master, everyone)},
		{Name: "isolate a replica", family: ofLinks, begin: between(harness.Silence, replica, everyone)},
		{Name: "isolate the master with the Raft leader", family: ofLinks, begin: between(harness.Silence, masterSide, oppositeSide)},
		{Name: "cut the master from the nodes", family: ofLinks, begin: between(harness.Silence, master, nodes)},
		{Name: "cut the master from the sentinels", family: ofLinks, begin: between(harness.Silence, master, sentinels)},
		{Name: "cut the master from a replica", family: ofLinks, begin: between(harness.Silence, master, replica)},
		{Name: "cut the shard from the others", family: ofLinks, needs: cluster, begin: between(harness.Silence, copies, otherShards)},
		{Name: "silence what the master sends", family: ofLinks, begin: oneWay(master, everyone)},
		{Name: "silence what the master gets", family: ofLinks, begin: oneWay(everyone, master)},
		{Name: "reset the master's connections", family: ofLinks, begin: between(harness.Reset, master, everyone)},
		{Name: "slow the master's links", family: ofLinks, begin: between(harness.Slow, master, everyone)},
		{Name: "slow a replica's links", family: ofLinks, begin: between(harness.Slow, replica, everyone)},
		{Name: "slow the sentinels' links", family: ofLinks, begin: between(harness.Slow, sentinels, everyone)},

		{Name: "plan a failover", family: ofOperator, begin: planFailover},
	}, proxyFaults()...)
}

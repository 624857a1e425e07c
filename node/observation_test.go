package node_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func expectRedirections(replica, master *process) {
	redirect, c := "-REDIRECT "+master.addr(), replica.connect()
	c.expect("GET k", `"v"`)
	c.expect("CLIENT CAPA redirect", "+OK")
	for _, command := range []string{"GET k", "SET k w", "DBSIZE", "FLUSHALL", `EVAL_RO "return 1" 0`, `EVAL "#!lua\nreturn 1" 0`} {
		c.expect(command, redirect)
	}
	c.expect(`EVAL "return 1" 0`, ":1")
	c.expect("PING", "+PONG")
	c.expect("MULTI", "+OK")
	c.expect("GET k", redirect)
	c.expect("EXEC", "-EXECABORT Transaction discarded because of previous errors.")
	c.expect("READONLY", "+OK")
	c.expect("GET k", `"v"`)
	c.expect("SET k w", redirect)
}

func TestAReplicaRedirectsTheClientsThatAskForIt(t *testing.T) {
	for name, start := range map[string]func(*testing.T) *process{
		"holdfast": func(t *testing.T) *process { return startNode(t) },
		"valkey":   func(t *testing.T) *process { return startPeer(t, "valkey-server") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, replica := startNode(t), start(t)
			master.expect("SET k v", "+OK")
			replica.follow(master)
			replica.await("GET k", `"v"`)
			expectRedirections(replica, master)
		})
	}
}

func TestTheAvailabilityZoneIsTheDefaultZone(t *testing.T) {
	t.Parallel()
	g := startGroup(t, calm)
	for want, p := range map[string]*process{
		"a":    g.addNode("--availability-zone", "a"),
		"rack": g.addNode("--availability-zone", "a", "--zone", "rack"),
	} {
		if got := p.topology().Node(p.id()).FailureZone(); got != want {
			t.Errorf("the zone is %q, want %q", got, want)
		}
	}
}

func TestFailoverRedirectsBlockedAndQueuedCommands(t *testing.T) {
	t.Parallel()
	master, replica := startNode(t), startNode(t)
	replica.follow(master)
	master.expect("SET k v", "+OK")
	blocked, queued := master.connect(), master.connect()
	blocked.expect("CLIENT CAPA redirect", "+OK")
	blocked.send("BLPOP list 0")
	queued.expect("CLIENT CAPA redirect", "+OK")
	queued.expect("MULTI", "+OK")
	queued.expect("SET k w", "+QUEUED")
	master.awaitInfo("blocked_clients", "1")
	master.expect("FAILOVER", "+OK")
	if got := blocked.read().String(); got != "-REDIRECT "+replica.addr() {
		t.Errorf("the blocked client got %s", got)
	}
	queued.expect("EXEC", "-REDIRECT "+replica.addr())
	expectRedirections(master, replica)
}

func TestAShardsReplicaAndASpareRedirectToItsPresentMaster(t *testing.T) {
	t.Parallel()
	g := startGroup(t, calm)
	first, second, spare := g.addNode(), g.addNode(), g.addNode()
	g.create([]*process{first, second})
	first.expect("SET k v", "+OK")
	expectRedirections(second, first)
	g.failOver(first)
	first.awaitInfo("master_link_status", "up")
	expectRedirections(first, second)
	spare.awaitInfo("master_port", fmt.Sprint(second.port))
	c := spare.connect()
	c.expect("CLIENT CAPA redirect", "+OK")
	c.expect("GET k", "-REDIRECT "+second.addr())
}

func TestInfoShowsTheLogThatWaitedForAFullSync(t *testing.T) {
	t.Parallel()
	master, replica := startNode(t, "--rdbcompression", "no"), startNode(t)
	master.expect("DEBUG POPULATE 3000 key 10000", "+OK")
	v := newValve(t, freeport.For(t), master.port)
	open := v.choke(t)
	replica.expect("REPLICAOF "+v.words(), "+OK")
	wait.Until(t, "the snapshot has begun", func() bool { return strings.Contains(master.info("slave0"), "send_bulk") })
	master.expect("SET k "+strings.Repeat("x", 50_000), "+OK")
	open()
	replica.awaitLogOf(master)
	replica.expectInfo("replica_full_sync_buffer_size", "0")
	if peak, _ := strconv.Atoi(replica.info("replica_full_sync_buffer_peak")); peak < 50_000 || peak > 51_000 {
		t.Errorf("the peak is %d", peak)
	}
}

func (p *process) expectAboveZero(field string) {
	p.t.Helper()
	if n, _ := strconv.Atoi(p.info(field)); n <= 0 {
		p.t.Errorf("%s is %q", field, p.info(field))
	}
}

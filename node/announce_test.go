package node_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func TestANodeIsNamedToClientsAsInValkey(t *testing.T) {
	args := []string{
		"--cluster-announce-hostname", "db.example", "--cluster-announce-client-ipv4", "192.0.2.1", "--cluster-announce-client-ipv6", "2001:db8::1",
		"--cluster-announce-client-port", "99", "--availability-zone", "a1",
	}
	valkey := startPeer(t, nodetest.Valkey, append(args, "--cluster-enabled", "yes")...)
	valkey.expect("CLUSTER ADDSLOTSRANGE 0 16383", "+OK")
	g := startCluster(t, calm)
	ours := g.addNode(args...)
	g.create([]*process{ours})
	// What is left out are ids, offsets, times and epochs.
	varying := regexp.MustCompile(`, "id", "\w{40}"\]\]$|\]\]$|\w{40}|"replication-offset", :\d+|- \d+ \d+ \d+`)
	reply := func(p *process, command string) string {
		return varying.ReplaceAllString(strings.ReplaceAll(p.do(command).String(), fmt.Sprint("@", p.port+topology.BusOffset), "@bus"), "")
	}
	for _, command := range []string{
		"CONFIG SET cluster-announce-hostname a_b", "CONFIG SET cluster-announce-client-ipv4 ::1", "CONFIG SET cluster-announce-client-ipv6 1.1.1.1",
		"CONFIG SET cluster-preferred-endpoint-type hostname", "CLUSTER SLOTS", "CLUSTER SHARDS", "CLUSTER NODES",
		"CONFIG SET cluster-preferred-endpoint-type unknown-endpoint", "CLUSTER SLOTS", "CLUSTER SHARDS", "CLUSTER NODES",
		"CONFIG SET cluster-preferred-endpoint-type ip", "CLUSTER SLOTS", "CLUSTER SHARDS", "CLUSTER NODES",
	} {
		if got, want := reply(ours, command), reply(valkey, command); got != want {
			t.Errorf("%s\n got %s\nwant %s", command, got, want)
		}
	}
}

func TestRedirectionsFollowWhatANodeAnnounces(t *testing.T) {
	g := startCluster(t, calm)
	a, b := g.addNode("--cluster-announce-hostname", "a.example"), g.addNode()
	g.create([]*process{a}, []*process{b})
	key, slot := a.key()
	otherKey, otherSlot := b.key()
	moved := func(addr string) { b.await("GET "+key, fmt.Sprint("-MOVED ", slot, " ", addr)) }
	moved(a.addr())
	b.expect("CONFIG SET cluster-preferred-endpoint-type hostname", "+OK")
	moved(fmt.Sprint("a.example:", a.port))
	a.expect("CONFIG SET cluster-announce-hostname new.example cluster-announce-client-port 99", "+OK")
	moved("new.example:99")
	a.expect("SET "+key+" v", "+OK")
	b.expect("CONFIG SET cluster-preferred-endpoint-type unknown-endpoint", "+OK")
	moved(":99")
	a.expect("CONFIG SET cluster-preferred-endpoint-type hostname", "+OK")
	a.expect("GET "+otherKey, fmt.Sprint("-MOVED ", otherSlot, " ", b.addr()))

	a.expect(fmt.Sprint("CLUSTER SETSLOT ", otherSlot, " IMPORTING ", b.id()), "+OK")
	b.expect(fmt.Sprint("CLUSTER SETSLOT ", otherSlot, " MIGRATING ", a.id()), "+OK")
	b.await("GET "+otherKey, fmt.Sprint("-ASK ", otherSlot, " :99"))
}

func TestNodesWorkTogetherOnControlPortsOfTheirChoice(t *testing.T) {
	g := startCluster(t, calm)
	add := func() *process { return g.addNode("--cluster-port", fmt.Sprint(freeport.For(t))) }
	bound, announced := freeport.For(t), freeport.For(t)
	newValve(t, announced, bound)
	master := g.addNode("--cluster-port", fmt.Sprint(bound), "--cluster-announce-bus-port", fmt.Sprint(announced))
	replica, other := add(), add()
	g.create([]*process{master, replica}, []*process{other})
	key, slot := master.key()
	master.expect("SET "+key+" v", "+OK")
	replica.expectInfo("master_port", fmt.Sprint(master.port))
	if nodes, want := other.do("CLUSTER NODES").Text, fmt.Sprint(master.addr(), "@", announced, " master -"); !strings.Contains(nodes, want) {
		t.Errorf("got %s, want %s", nodes, want)
	}

	subscriber := master.connect()
	subscriber.expect("SUBSCRIBE news", `["subscribe"`)
	other.expect("PUBLISH news x", ":0")
	subscriber.expect("", `["message", "news", "x"]`)

	g.failOver(master)
	replica.await("GET "+key, `"v"`)
	other.expect(fmt.Sprint("CLUSTER SETSLOT ", slot, " IMPORTING ", replica.id()), "+OK")
	replica.expect(fmt.Sprint("CLUSTER SETSLOT ", slot, " MIGRATING ", other.id()), "+OK")
	replica.expect("MIGRATE "+other.words()+" "+key+" 0 5000", "+OK")
	other.expect(fmt.Sprint("CLUSTER SETSLOT ", slot, " NODE ", other.id()), "+OK")
	other.await("GET "+key, `"v"`)

	m := move{group: g, source: replica, sourceReplica: master, target: other, targetReplica: other}
	replica.expect("SET {b}k v", "+OK")
	m.awaitEnd(m.begin(0))
	other.expect("GET {b}k", `"v"`)

	// Only gossip can tell that a node is gone, as the sentinel is too patient.
	master.mustStop()
	wait.Until(t, "gossip misses the node", func() bool {
		return strings.Contains(other.do("CLUSTER NODES").Text, fmt.Sprint("@", announced, " slave,fail"))
	})
}

func TestAReplicaMayHideFromClientsOrDeclineToBePromoted(t *testing.T) {
	g := startCluster(t, 2000)
	master, hidden, declining := g.addNode(), g.addNode("--replica-announced", "no"), g.addNode("--cluster-replica-no-failover", "yes", "--replica-priority", "1")
	g.create([]*process{master, hidden, declining})
	hidden.expectInfo("replica_announced", "0")
	wait.Until(t, "the sentinel lists one replica", func() bool {
		replicas := g.sentinel.do("SENTINEL REPLICAS mymaster")
		return len(replicas.Elements) == 1 && strings.Contains(replicas.String(), declining.addr())
	})
	g.failOver(master)
	hidden.awaitInfo("role", "master")
}

// Package oneserver_test checks that a group behind a proxy looks like one standalone server.
package oneserver_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// In a cluster of two shards, the keys b (slot 3300) and c are on the first, and a and d on the second.

func do(t *testing.T, c *nodetest.Conn, line string) resp.Value {
	t.Helper()
	c.Send(line)
	reply, err := c.ReadValue()
	if err != nil || reply.Type == '-' {
		t.Fatalf("%.100s => %v, %v", line, reply, err)
	}
	return reply
}

// fill runs a command for each number below count.
func fill(t *testing.T, c *nodetest.Conn, format string, count int) {
	t.Helper()
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf(format, i)
	}
	c.Send(lines...)
	for _, line := range lines {
		if reply := c.Receive(); strings.HasPrefix(reply, "-") || reply == nodetest.Closed {
			t.Fatalf("%s => %s", line, reply)
		}
	}
}

func TestAClusterOfOneShardIsAStandaloneMasterOnlyToSessions(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 1, 1, "cluster-databases 2")
	proxy := group.Proxy()
	session, direct := nodetest.Dial(t, proxy), nodetest.Dial(t, group.Masters()[0])
	session.Expect("MSET weight1 2 weight2 1", "+OK")
	session.Expect("RPUSH list 1 2", ":2")
	_, port, _ := net.SplitHostPort(proxy)
	const noCluster = "-ERR This instance has cluster support disabled"
	for _, c := range [][3]string{
		{"HELLO 2", `[..."mode", "standalone", "role", "master"...`, `[..."mode", "cluster"...`},
		{"INFO server", "...redis_mode:standalone...tcp_port:" + port + "...holdfast_proxy:1...", "...redis_mode:cluster...listener0..."},
		{"INFO cluster", "...cluster_enabled:0...", "...cluster_enabled:1..."},
		{"INFO replication", `...role:master\r\nconnected_slaves:0\r\nreplicas_waiting...`, "...slave0:ip=..."},
		{"ROLE", `["master", :..., []]`, `["master", :..., [["127.0.0.1"...`},
		{"CONFIG GET cluster-enabled", `["cluster-enabled", "no"]`, `["cluster-enabled", "yes"]`},
		{"CONFIG GET databases", `["databases", "2"]`, `["databases", "16"]`},
		{"CLUSTER SLOTS", noCluster, "[[:0, :16383..."},
		{"CLUSTER BUMPEPOCH", noCluster, "+..."},
		{"CLUSTER FLUSHSLOT 1", noCluster, "+OK"},
		{"ASKING", noCluster, "+OK"},
		{"SELECT 2", "-ERR DB index is out of range: the nodes' setting cluster-databases is 2", "-ERR DB index is out of range"},
		{`EVAL "#!lua flags=no-cluster\nreturn 1" 0`, ":1", "-ERR Can not run script on cluster..."},
		{`EVAL "return redis.call('INFO', 'cluster')" 0`, "...cluster_enabled:0...", "...cluster_enabled:1..."},
		{"SORT list BY weight*", `["2", "1"]`, "-ERR BY option of SORT denied in Cluster mode..."},
		{`EVAL "return redis.call('SORT', 'list', 'GET', 'weight*')" 0`, `["2", "1"]`, "-ERR GET option of SORT denied..."},
		{`EVAL "return redis.call('DBSIZE')" 0`, ":3", ":3"},
		{"CLUSTERSCAN 0", "-ERR CLUSTERSCAN is not available through a proxy. Use SCAN.", "[..."},
		{"REPLICAOF NO ONE", "-ERR REPLICAOF is not available through a proxy. Use 'holdfast failover'.", "-ERR REPLICAOF not allowed..."},
		{`EVAL "return redis.call('RESTORE-ASKING', 'k', 0, 'x')" 0`, "-ERR RESTORE-ASKING is not available...", "-ERR DUMP payload..."},
	} {
		session.Expect(c[0], c[1])
		direct.Expect(c[0], c[2])
	}
	for _, line := range []string{"SHUTDOWN", "SYNC", "PSYNC ? -1", "REPLCONF capa eof", "FAILOVER", "MIGRATE 127.0.0.1 " + port + " k 0 1"} {
		session.Expect(line, "-ERR ... is not available through a proxy...")
	}
}

func TestCommandsOnAllKeysCoverEveryShard(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 2, 0)
	proxy := group.Proxy()
	c, other := nodetest.Dial(t, proxy), nodetest.Dial(t, proxy)
	c.Expect("RANDOMKEY", "nil")
	c.Expect("SET a 1", "+OK")
	c.Expect("RANDOMKEY", `"a"`)
	c.Expect("SET b 1 EX 1000", "+OK")
	c.Expect("DBSIZE", ":2")
	c.Expect("KEYS *", `["b", "a"]`)
	c.Expect("INFO keyspace", `"# Keyspace\r\ndb0:keys=2,expires=1,avg_ttl=...`)
	other.Expect("CLIENT SETNAME other", "+OK")
	other.Expect("DBSIZE", ":2")
	c.Expect("INFO clients", `...connected_clients:2\r\n...`)
	if list := do(t, c, "CLIENT LIST").Text; strings.Count(list, "name=other") != 1 {
		t.Errorf("the clients are\n%s", list)
	}
	c.Expect("CLIENT KILL ID "+do(t, other, "CLIENT ID").Text, ":1")
	other.Expect("", nodetest.Closed)

	sha := do(t, c, `SCRIPT LOAD "return redis.call('GET', KEYS[1])"`).Text
	c.Expect("EVALSHA "+sha+" 1 a", `"1"`)
	c.Expect("EVALSHA "+sha+" 1 b", `"1"`)
	c.Expect("SCRIPT EXISTS "+sha+" none", "[:1, :0]")
	c.Expect("SCRIPT KILL", "-NOTBUSY...")
	c.Expect("WAIT 0 0", ":0")
	c.Expect("CONFIG SET slowlog-log-slower-than 0 latency-monitor-threshold 1", "+OK")
	for _, master := range group.Masters() {
		nodetest.Dial(t, master).Expect("CONFIG GET latency-monitor-threshold", `[..., "1"]`)
	}
	for _, protocol := range []string{"HELLO 2", "HELLO 3"} {
		do(t, c, protocol)
		for _, line := range []string{"INFO everything", "MEMORY STATS", "MEMORY DOCTOR", "LATENCY HISTOGRAM", "LATENCY LATEST", "ACL LOG", "FUNCTION STATS"} {
			do(t, c, line)
		}
		if entries := do(t, c, "SLOWLOG GET 3").Elements; len(entries) != 3 {
			t.Errorf("the slow log gave %v", entries)
		}
	}

	// One shard's share would pass for the whole.
	c.Expect("RPUSH {a}list 1", ":1")
	c.Expect("SORT {a}list BY *", "-ERR BY option of SORT denied...")
	for _, words := range []string{"'DBSIZE'", "'KEYS', '*'", "'RANDOMKEY'", "'FLUSHALL'", "'FLUSHDB'", "'SCAN', 0"} {
		c.Expect(`EVAL "return redis.call(`+words+`)" 1 b`, "-CROSSSLOT ... covers several shards...")
	}
	c.Expect("DBSIZE", ":3")
	c.Expect("FLUSHALL", "+OK")
	c.Expect("DBSIZE", ":0")
}

func TestASessionHearsOnceWhatIsPublishedOnAnyNode(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 2, 1)
	listeners := []*nodetest.Conn{nodetest.Dial(t, group.Proxy())}
	for _, addr := range group.Addrs() {
		listeners = append(listeners, nodetest.Dial(t, addr))
	}
	for _, listener := range listeners {
		listener.Expect("SUBSCRIBE news", `["subscribe", "news", :1]`)
	}
	// The second round would meet any duplicate of the first.
	for round := range 2 {
		for _, addr := range group.Addrs() {
			message := fmt.Sprint(round, "@", addr)
			do(t, nodetest.Dial(t, addr), "PUBLISH news "+message)
			for _, listener := range listeners {
				listener.Expect("", `["message", "news", "`+message+`"]`)
			}
		}
	}
}

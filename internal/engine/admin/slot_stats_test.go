package admin_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

// startPeerCluster returns a connection to a peer that has every slot.
func startPeerCluster(t *testing.T, program string, flags ...string) *nodetest.Conn {
	conn := nodetest.Dial(t, nodetest.StartPeer(t, program, append(flags, "--cluster-enabled", "yes")...))
	conn.Expect("CLUSTER ADDSLOTSRANGE 0 16383", "+OK")
	conn.Await("CLUSTER INFO", "...cluster_state:ok...")
	return conn
}

// expectSameReplies compares all but times.
func expectSameReplies(t *testing.T, ours, theirs *nodetest.Conn, commands ...string) {
	times := regexp.MustCompile(`(-usec|-us|-ms)", :\d+`)
	for _, command := range commands {
		if got, want := times.ReplaceAllString(ours.Do(command), "$1"), times.ReplaceAllString(theirs.Do(command), "$1"); got != want {
			t.Errorf("%s\n got %s\nwant %s", command, got, want)
		}
	}
}

func TestSlotStatsAreValkeys(t *testing.T) {
	t.Parallel()
	valkey := startPeerCluster(t, nodetest.Valkey, "--cluster-databases", "2")
	ours := nodetest.Dial(t, holdfasttest.Cluster(t, 1, 0, "cluster-databases 2").Masters()[0])
	expectSameReplies(t, ours, valkey,
		"MSET {a}1 x {a}2 y", "SET b z", "SELECT 1", "SET {a}1 other", "SELECT 0",
		"CLUSTER SLOT-STATS ORDERBY key-count LIMIT 3", "CLUSTER SLOT-STATS ORDERBY cpu-usec",
		"CONFIG SET cluster-slot-stats-enabled yes",
		"MGET {a}1 {a}2", "INCR b", "PING", "SET c 1", "GET c",
		"CLUSTER SLOT-STATS ORDERBY network-bytes-in LIMIT 5", "CLUSTER SLOT-STATS ORDERBY NETWORK-BYTES-OUT DESC LIMIT 5",
		"CLUSTER SLOT-STATS ORDERBY key-count ASC LIMIT 2", "CLUSTER SLOT-STATS SLOTSRANGE 3299 3301",
		"CONFIG RESETSTAT", "CLUSTER SLOT-STATS SLOTSRANGE 3300 3300",
		"CLUSTER SLOT-STATS SLOTSRANGE 2 1", "CLUSTER SLOT-STATS SLOTSRANGE 0 16384", "CLUSTER SLOT-STATS SLOTSRANGE 0", "CLUSTER SLOT-STATS ORDERBY x",
		"CLUSTER SLOT-STATS ORDERBY key-count LIMIT 0", "CLUSTER SLOT-STATS ORDERBY key-count ASC DESC", "CLUSTER SLOT-STATS ORDERBY key-count LIMIT")
}

func TestHotKeysOfChosenSlotsAreRedis(t *testing.T) {
	t.Parallel()
	redis := startPeerCluster(t, nodetest.Redis)
	ours := nodetest.Dial(t, holdfasttest.Cluster(t, 1, 0).Masters()[0])
	expectSameReplies(t, ours, redis,
		"HOTKEYS START METRICS 1 NET SLOTS 2 1", "HOTKEYS START METRICS 1 NET SLOTS 2 1 1", "HOTKEYS START METRICS 1 NET SLOTS 1 16384",
		"HOTKEYS START METRICS 1 NET SLOTS 0", "HOTKEYS START METRICS 1 NET SLOTS 1 1 SLOTS 1 2",
		"HOTKEYS START METRICS 1 NET SLOTS 3 3300 8 7", "SET a 1", "SET b 1", "HOTKEYS GET", "HOTKEYS STOP",
		"HOTKEYS START METRICS 1 NET SAMPLE 2147483647 SLOTS 1 3300", "GET b", "HOTKEYS GET")
}

func TestASlotsStatisticsStayWithItsShard(t *testing.T) {
	t.Parallel()
	cluster := holdfasttest.Cluster(t, 2, 0, "cluster-slot-stats-enabled cpu")
	home, slot := cluster.MasterOf("a"), slots.Of([]byte("a"))
	conn, query := nodetest.Dial(t, home), fmt.Sprintf("CLUSTER SLOT-STATS SLOTSRANGE %d %[1]d", slot)
	conn.Expect(`EVAL "for i = 1, 1000 do redis.call('INCR', KEYS[1]) end" 1 a`, "nil")
	conn.Expect("CLUSTER SLOT-STATS ORDERBY cpu-usec LIMIT 1", fmt.Sprintf(`[[:%d, ["key-count", :1, "cpu-usec", :...]]]`, slot))
	cluster.MoveSlots(slot, slot, cluster.MasterOf("b"))
	conn.Await(query, "[]")
	conn.Expect(fmt.Sprint("HOTKEYS START METRICS 1 CPU SLOTS 1 ", slot), fmt.Sprintf("-ERR slot %d not handled by this node", slot))

	// A script counts as one request and one reply, and so does a command that has waited.
	conn = nodetest.Dial(t, cluster.MasterOf("b"))
	conn.Expect("CONFIG SET cluster-slot-stats-enabled net", "+OK")
	conn.Expect(`EVAL "return redis.call('GET', KEYS[1])" 1 a`, `"1000"`)
	conn.Expect("BLPOP {a} 0.01", "*nil")
	conn.Expect(query, `[[:..., ["key-count", :1, "network-bytes-in", :102, "network-bytes-out", :15]]]`)
	conn.Do("CONFIG RESETSTAT")
	conn.Do("MULTI")
	conn.Do("GET a")
	conn.Expect("EXEC", `["1000"]`)
	conn.Expect(query, `[[:..., ["key-count", :1, "network-bytes-in", :49, "network-bytes-out", :23]]]`)
}

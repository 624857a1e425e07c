package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// startPeerCluster returns two masters. The first has the slots of {b} and {c}.
func startPeerCluster(t *testing.T, name string, args ...string) (first, second *process) {
	args = append(args, "--cluster-enabled", "yes")
	first, second = startPeer(t, name, args...), startPeer(t, name, args...)
	first.expect("CLUSTER ADDSLOTSRANGE 0 8191", "+OK")
	second.expect("CLUSTER ADDSLOTSRANGE 8192 16383", "+OK")
	first.expect("CLUSTER MEET "+second.words(), "+OK")
	for _, p := range []*process{first, second} {
		wait.Until(t, "the cluster is up", func() bool { return strings.Contains(p.do("CLUSTER INFO").Text, "cluster_state:ok") })
	}
	return first, second
}

func startFollower(master *process) *process {
	replica := startNode(master.t)
	replica.expect("REPLICAOF "+master.words(), "+OK")
	replica.awaitInfo("master_link_status", "up")
	return replica
}

func TestNodesFollowTheMastersOfARedisClusterThroughAMoveOfSlots(t *testing.T) {
	t.Parallel()
	source, target := startPeerCluster(t, nodetest.Redis)
	source.expect("MSET {b}1 one {b}2 two", "+OK")
	source.expect("SET {c}1 stays", "+OK")
	ofSource, ofTarget := startFollower(source), startFollower(target)
	target.expect(fmt.Sprint("CLUSTER MIGRATION IMPORT ", movingSlot, movingSlot+1), `"`)
	ofTarget.await("MGET {b}1 {b}2", `["one", "two"]`)
	ofSource.await("KEYS *", `["{c}1"]`)
	source.expectInfo("sync_full", "1")
	target.expectInfo("sync_full", "1")
}

func TestNodesFollowTheMastersOfAValkeyClusterThroughAMoveOfSlots(t *testing.T) {
	t.Parallel()
	source, target := startPeerCluster(t, nodetest.Valkey, fourDatabases...)
	source.in(2).expect("MSET {b}1 one {b}2 two", "+OK")
	source.in(1).expect("SET {c}1 flushed", "+OK")
	source.expect("SET {f}1 stays", "+OK")
	ofSource := startFollower(source)
	source.expect("DEBUG SLOTMIGRATION PREVENT-PAUSE 1", "+OK")
	source.expect(fmt.Sprint("CLUSTER MIGRATESLOTS SLOTSRANGE ", movingSlot, movingSlot+1, " NODE ", target.do("CLUSTER MYID").Text), "+OK")
	wait.Until(t, "the keys have arrived", func() bool { return strings.Contains(target.do("INFO commandstats").Text, "cmdstat_set:calls=2") })
	ofTarget := startFollower(target) // Its snapshot tells of the move.
	source.expect("DEBUG SLOTMIGRATION PREVENT-PAUSE 0", "+OK")
	target.await("SET {b}3 three", "+OK")
	source.expect("CLUSTER FLUSHSLOT 7365", "+OK")
	ofTarget.await("GET {b}3", `"three"`)
	ofTarget.in(2).expect("MGET {b}1 {b}2", `["one", "two"]`)
	ofSource.awaitInfo("db1", "")
	ofSource.awaitInfo("db2", "")
	ofSource.expect("GET {f}1", `"stays"`)
	source.expectInfo("sync_full", "1")
	target.expectInfo("sync_full", "1")
}

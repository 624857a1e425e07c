package clustertest

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

const (
	// tinyLimit leaves a replica about 45 MB. mostOfTiny fits once, and not twice.
	tinyLimit  = "-d 220000"
	mostOfTiny = 34 * megabyte
)

// cutAfter passes one connection on to a server, and ends it after so many bytes of the answer.
func cutAfter(t *testing.T, server string, bytes int64) (addr string, cut <-chan struct{}) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	done := make(chan struct{})
	go func() {
		defer close(done)
		client, err := listener.Accept()
		if listener.Close(); err != nil {
			return
		}
		defer client.Close()
		if upstream, err := net.Dial("tcp", server); err == nil {
			defer upstream.Close()
			go func() { _, _ = io.Copy(upstream, client) }()
			_, _ = io.CopyN(client, upstream, bytes)
		}
	}()
	return listener.Addr().String(), done
}

func TestAReplicaWithoutRoomForTwoCopiesSyncsSafely(t *testing.T) {
	t.Parallel()
	first, second := harness.StartStandalone(t, "--save", ""), harness.StartStandalone(t, "--save", "")
	mustFill(t, first.Client(), "first", mostOfTiny)
	mustFill(t, second.Client(), "second", mostOfTiny)
	replica := harness.StartStandaloneUnder(t, tinyLimit)
	requireDataOf := func(master *harness.Process, key string) {
		t.Helper()
		got, err := replica.Do("EXISTS", key)
		if keys := replica.Info("db0"); got != int64(1) || keys != master.Info("db0") {
			t.Fatalf("the replica has %q, and of %s %v, %v", keys, key, got, err)
		}
	}
	follow(t, replica, first.Addr())
	awaitLink(t, replica)

	// A master that dies just before the end of its snapshot costs nothing.
	dying, died := cutAfter(t, second.Addr(), mostOfTiny-megabyte)
	follow(t, replica, dying)
	<-died
	harness.Eventually(t, "the sync has failed", func() bool { return strings.Contains(replica.Log(), "cannot use what the master sent") })
	requireDataOf(first, "first0")

	follow(t, replica, second.Addr())
	reader, whole := replica.Client(), first.Client().DBSize(t.Context()).Val()
	for replica.Info("master_link_status") == "down" {
		if keys, err := reader.DBSize(t.Context()).Result(); keys != whole && (err == nil || !strings.HasPrefix(err.Error(), "LOADING")) {
			t.Fatalf("during the sync the replica shows %d of %d keys: %v", keys, whole, err)
		}
	}
	requireDataOf(second, "second0")

	// This cannot even be looked at beside the old data.
	mustRun(t, first.Client(), "FLUSHALL SYNC")
	if err := setMany(t, first.Client(), "single", 1, mostOfTiny); err != nil {
		t.Fatal(err)
	}
	follow(t, replica, first.Addr())
	awaitLink(t, replica)
	requireDataOf(first, "single0")

	// What will not fit even by itself leaves the old data alone.
	mustFill(t, second.Client(), "more", mostOfTiny)
	follow(t, replica, second.Addr())
	harness.Eventually(t, "the replica gives up", func() bool { return strings.Contains(replica.Log(), "does not fit in its memory") })
	requireDataOf(first, "single0")
	harness.Stop(replica)
}

func TestAReplicaThatIsTooSmallIsReportedAndStaysUp(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Metrics: true})
	master, small := g.Master(1), g.AddNodeUnder(tinyLimit)
	g.MustCLI("add-node", small.Addr(), "--yes")
	client, room := master.Client(), int64(small.Metrics()["holdfast_memory_room_bytes"])
	reported := func() bool {
		output, _ := g.CLI("status")
		return strings.Contains(output, small.Addr()+" is too small")
	}
	mustFill(t, client, "early", room/100*92)
	harness.Eventually(t, "status warns", reported)
	if !g.InSync(small) {
		t.Error("the warning came only after the replica had stopped following")
	}
	mustRefuse(t, g, small.Addr()+" is too small", "check")

	mustFill(t, client, "late", room/4)
	harness.Eventually(t, "the metrics tell", func() bool {
		counted := false
		for series, value := range g.Leader().Metrics() {
			counted = counted || strings.HasPrefix(series, "holdfast_shard_replicas_too_small") && value == 1
		}
		return counted && small.Metrics()["holdfast_replica_out_of_memory"] == 1
	})
	if g.InSync(small) || !reported() {
		t.Error("a replica that has stopped following passes for sound")
	}
	mustRefuse(t, g, "too small to be a replica", "add-node", g.AddNodeUnder(tinyLimit).Addr(), "--yes")

	mustRun(t, client, "FLUSHALL", "SET k v")
	harness.Eventually(t, "the replica is back", func() bool { return g.InSync(small) && !reported() })
}

func TestAFullShardRefusesWritesAndSurvivesItsMaster(t *testing.T) {
	t.Parallel()
	g := harness.StartSentinels(t, harness.Options{DownAfter: calm})
	g.AddNodeUnder(tightLimit, "--memory-ceiling", "64mb")
	g.AddNodeUnder(tightLimit, "--memory-ceiling", "64mb")
	g.AwaitRegistered(2)
	g.MustCLI("create", "--yes")
	master, replica := g.Master(1), g.Replicas(1)[0]
	requireOOM(t, "filling the shard", setMany(t, master.Client(), "k", 1<<15, blockBytes))
	keys, shard := master.Client().DBSize(t.Context()).Val(), g.Shard(1)
	g.AwaitWhole()
	g.MustCLI("check")
	master.Kill()
	g.AwaitFailover(shard)
	requireKeys(t, replica, keys)
	requireOOM(t, "filling its next master", setMany(t, replica.Client(), "more", 1<<15, blockBytes))
}

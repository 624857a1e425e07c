package clustertest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// With restart-recovery manual, the shard would wait if it could not show that it lost nothing.
// The other settings only make snapshots and rewrites frequent.
func TestShardThatIsKilledWholeKeepsEveryWriteAtTheDefaults(t *testing.T) {
	options := harness.Options{
		Replicas: 1, DownAfter: 3 * harness.DownAfter, SentinelArgs: []string{"--restart-recovery", "manual"},
		NodeArgs: []string{"--save", "1 1", "--auto-aof-rewrite-min-size", "10kb"},
	}
	inBothShapes(t, options, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		for range 3 {
			master := g.Master(1)
			harness.Eventually(t, "the file is rewritten under the load", func() bool {
				load.awaitWrites()
				return master.Client().BgRewriteAOF(t.Context()).Err() == nil
			})
			for _, p := range g.Processes() {
				p.Kill()
			}
			for _, p := range g.Processes() {
				p.Start()
			}
			g.AwaitQuorum()
			g.AwaitWhole()
			if warning := g.Shard(1).Warning; warning != "" {
				t.Error(warning)
			}
		}
		load.finish()
	})
}

func TestKilledProcessKeepsEveryWriteWithAppendfsyncEverysec(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{NodeArgs: []string{"--appendonly", "yes", "--appendfsync", "everysec"}})
	load := startLoad(t, g)
	for range 3 {
		g.Nodes[0].Kill()
		g.Nodes[0].Start()
		load.awaitWrites()
	}
	load.finish()
}

func TestKilledStandaloneNodeKeepsEveryWriteAtTheDefaults(t *testing.T) {
	t.Parallel()
	node := harness.StartStandalone(t)
	client := redis.NewClient(&redis.Options{Addr: node.Addr(), MaxRetries: -1})
	defer client.Close()
	var acknowledged [4]atomic.Int64
	for round := range int64(5) {
		var writers sync.WaitGroup
		for i := range acknowledged {
			writers.Go(func() {
				for n, err := acknowledged[i].Load(), error(nil); err == nil; n, err = client.Incr(t.Context(), fmt.Sprint(i)).Result() {
					acknowledged[i].Store(n)
				}
			})
		}
		enough := acknowledged[0].Load() + 20
		harness.Eventually(t, "writes are acknowledged", func() bool { return acknowledged[0].Load() > enough })
		mustRun(t, client, []string{"BGSAVE", "BGREWRITEAOF"}[round%2])
		node.Kill()
		writers.Wait()
		node.Start()
		harness.Eventually(t, "the node has loaded", func() bool { return client.DBSize(t.Context()).Err() == nil })
		for i := range acknowledged {
			if kept, _ := client.Get(t.Context(), fmt.Sprint(i)).Int64(); kept < acknowledged[i].Load() {
				t.Fatalf("%d of %d writes were kept", kept, acknowledged[i].Load())
			}
		}
	}
}

// A peer that passed over padding would also take it for the end of a torn value.
func TestPeersRefuseTheFilesOfAKilledNodeUntilItsPaddingIsCut(t *testing.T) {
	for _, peer := range []string{"valkey-server", "redis-server"} {
		t.Run(peer, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(peer); err != nil {
				t.Skip(err)
			}
			node := harness.StartStandalone(t)
			// The second write waits for the padding that follows the first.
			mustRun(t, node.Client(), "SET k first", "SET k last")
			node.Kill()
			port := freeport.For(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			refused := exec.CommandContext(ctx, peer, "--bind", "127.0.0.1", "--port", fmt.Sprint(port), "--dir", node.Dir(), "--appendonly", "yes")
			if output, _ := refused.CombinedOutput(); !bytes.Contains(output, []byte("Bad file format")) {
				t.Fatalf("it said: %s", output)
			}
			if output, err := exec.Command(harness.Binary("holdfast"), "check-file", filepath.Join(node.Dir(), "appendonlydir"), "--fix", "--yes").CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			defer nodetest.RunPeer(t, peer, port, node.Dir(), "--appendonly", "yes")()
			nodetest.Dial(t, nodetest.AwaitListener(t, fmt.Sprint(port))).Await("GET k", `"last"`)
		})
	}
}

func TestCommandCutOutOfTheMastersFileNeverLeavesItsReplicaDifferent(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, NodeArgs: []string{"--appendonly", "yes"}})
	master := g.Master(1)
	mustRun(t, master.Client(), "MSET a 1 b 2", "FLUSHALL", "SET c 3")
	for _, p := range g.Sentinels {
		p.Kill()
	}
	for _, p := range g.Nodes {
		p.Kill()
	}
	dir := filepath.Join(master.Dir(), "appendonlydir")
	increment := filepath.Join(dir, "appendonly.aof.1.incr.aof")
	text, err := os.ReadFile(increment)
	if err == nil {
		err = os.WriteFile(increment, regexp.MustCompile(`(?i)\*1\r\n\$8\r\nFLUSHALL\r\n`).ReplaceAll(text, nil), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command(harness.Binary("holdfast"), "check-file", dir).CombinedOutput(); err == nil {
		t.Errorf("the edit was not noticed: %s", output)
	}
	if output, err := exec.Command(harness.Binary("holdfast"), "check-file", increment, "--accept-edit", "--yes").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	for _, p := range g.Processes() {
		p.Start()
	}
	g.AwaitQuorum()
	g.AwaitWhole()
	// The replica's files are the ones that are complete.
	for _, node := range g.Nodes {
		if keys, err := node.Client().Keys(t.Context(), "*").Result(); fmt.Sprint(keys) != "[c]" {
			t.Errorf("%s has %q: %v", node, keys, err)
		}
	}
}

package clustertest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A doubt is a command that has run and committed, and whose reply never reached the proxy.
type doubt struct {
	t     *testing.T
	group *harness.Group
	key   string
	// mend lets the proxy reach the nodes again.
	mend func()
	// answered closes once the client has its reply or its err.
	answered chan struct{}
	reply    any
	err      error
}

// startProxied starts a group whose proxy can be cut off, and is more patient than any test.
func startProxied(t *testing.T, options harness.Options) *harness.Group {
	options.Proxies, options.Valved, options.Metrics, options.ProxyArgs = 1, true, true, []string{"--hold-timeout", "300"}
	return harness.Start(t, options)
}

// loseReply sends a command that makes a key of a shard, or deletes it.
func loseReply(t *testing.T, g *harness.Group, shard topology.ShardID, name string) *doubt {
	d := &doubt{t: t, group: g, key: keyIn(g.Shard(shard)), answered: make(chan struct{})}
	client, master := g.Proxies[0].Client(), g.Master(shard).Client()
	existed, err := client.Exists(t.Context(), d.key).Result()
	if err != nil {
		t.Fatal(err)
	}
	endSilence := g.Network.OneWay(harness.Silence, g.Nodes, g.Proxies)
	go func() {
		defer close(d.answered)
		d.reply, d.err = client.Do(t.Context(), name, d.key).Result()
	}()
	harness.Eventually(t, "the command has committed", func() bool {
		exists, err := master.Exists(t.Context(), d.key).Result()
		return err == nil && exists != existed
	})
	d.mend = g.Network.Between(harness.Reset, g.Nodes, g.Proxies)
	endSilence()
	harness.Eventually(t, "the proxy has lost its link", func() bool { return g.Proxies[0].Metrics()["holdfast_proxy_clients_held"] == 1 })
	return d
}

// settle is for an INCR. It returns an error unless that has counted once, and so many replies came from receipts.
func (d *doubt) settle(recovered float64) error {
	d.mend()
	<-d.answered
	proxy := d.group.Proxies[0]
	stored, counted := proxy.Client().Get(d.t.Context(), d.key).Val(), proxy.Metrics()[recoveredMetric]
	if d.reply != int64(1) || stored != "1" || counted != recovered {
		return errors.Join(fmt.Errorf("INCR answered %v; the key is %q; %v replies were recovered", d.reply, stored, counted), d.err)
	}
	return nil
}

func (d *doubt) mustBeClosed() {
	d.t.Helper()
	d.mend()
	<-d.answered
	closed := d.group.Proxies[0].Metrics()[`holdfast_proxy_clients_closed_total{reason="in_doubt"}`]
	if !errors.Is(d.err, io.EOF) && !errors.Is(d.err, syscall.ECONNRESET) || closed != 1 {
		d.t.Errorf("the client got %.50v, %v, and the proxy has closed %v in doubt", d.reply, d.err, closed)
	}
}

func (d *doubt) killMaster() {
	before := d.group.Shard(1)
	d.group.Master(1).Kill()
	d.group.AwaitFailover(before)
}

// A story runs a node's program, or with "" the real one, and returns the promise that it broke. Broken variants name theirs.
type story func(t *testing.T, program string) error

var receiptStories = map[string]story{
	"a failover": func(t *testing.T, program string) error {
		d := loseReply(t, startProxied(t, harness.Options{Replicas: 1, NodeProgram: program}), 1, "INCR")
		d.killMaster()
		return d.settle(1)
	},
	"a restart of the shard": func(t *testing.T, program string) error {
		g := startProxied(t, harness.Options{Replicas: 1, DefaultFiles: true, NodeProgram: program})
		d := loseReply(t, g, 1, "INCR")
		restart(g.Nodes, func(int) {})
		return d.settle(1)
	},
	"a full sync": func(t *testing.T, program string) error {
		g := startProxied(t, harness.Options{NodeProgram: program})
		d, late := loseReply(t, g, 1, "INCR"), g.AddNode()
		late.AwaitAnswer()
		g.MustCLI("add-node", late.Addr(), "--replica-of", g.Master(1).Addr(), "--yes")
		g.AwaitWhole()
		if syncs := g.Master(1).Info("sync_full"); syncs == "0" {
			t.Fatal("the new replica needed no full sync")
		}
		// The proxy reaches that node, so it may have its answer before it is mended.
		d.killMaster()
		return d.settle(1)
	},
	"a file that ends after a receipt": func(t *testing.T, program string) error {
		g := startProxied(t, harness.Options{DefaultFiles: true, NodeProgram: program})
		d := loseReply(t, g, 1, "INCR")
		restart(g.Nodes, func(int) {
			path, text := readIncrement(t, g.Nodes[0])
			end := bytes.Index(text, []byte("*2\r\n$4\r\nINCR\r\n"))
			if end < 0 || !bytes.HasSuffix(text[:end], []byte(":1\r\n\r\n")) {
				t.Fatalf("no write follows a receipt in %.2000q", text)
			}
			if err := os.Truncate(path, int64(end)); err != nil {
				t.Fatal(err)
			}
		})
		return d.settle(0)
	},
	"a stream that ends after a receipt": func(t *testing.T, program string) error {
		const size = 16 << 20
		g := startProxied(t, harness.Options{Replicas: 1, DownAfter: calm, NodeProgram: program})
		before, master, replicas, client := g.Shard(1), g.Master(1), g.Replicas(1), g.Proxies[0].Client()
		mustRun(t, client, "SET other 1")
		taken, appended := infoNumber(replicas[0], "total_net_repl_input_bytes"), make(chan *redis.IntCmd, 1)
		g.Network.OneWay(harness.Slow, []*harness.Process{master}, replicas)
		go func() { appended <- client.Append(t.Context(), "key", strings.Repeat("v", size)) }()
		harness.Eventually(t, "the replica has the start of the write", func() bool {
			return infoNumber(replicas[0], "total_net_repl_input_bytes") > taken+10_000
		})
		g.Network.Between(harness.Reset, []*harness.Process{master}, replicas)
		master.Kill()
		g.AwaitFailover(before)
		if reply, stored := <-appended, client.StrLen(t.Context(), "key"); reply.Val() != size || stored.Val() != size {
			return errors.Join(fmt.Errorf("APPEND answered %d; then %v", reply.Val(), stored), reply.Err())
		}
		return nil
	},
	"a move of the slot": func(t *testing.T, program string) error {
		g := startProxied(t, harness.Options{Shards: 2, DownAfter: calm, NodeProgram: program})
		d := loseReply(t, g, 1, "INCR")
		g.MustCLI("reshard", "--slots", fmt.Sprint(slots.Of([]byte(d.key))), "--to", g.Master(2).Addr(), "--yes")
		return d.settle(1)
	},
}

// readIncrement reads the newest part of a node's append-only file.
func readIncrement(t *testing.T, node *harness.Process) (path string, text []byte) {
	paths, _ := filepath.Glob(filepath.Join(node.Dir(), "appendonlydir", "*.incr.aof"))
	if len(paths) == 0 {
		t.Fatal(node, " has no append-only file")
	}
	text, err := os.ReadFile(slices.Max(paths))
	if err != nil {
		t.Fatal(err)
	}
	return slices.Max(paths), text
}

//test:waiting
func TestACommandWhoseReplyIsLostAppliesOnceThrough(t *testing.T) {
	t.Parallel()
	for name, run := range receiptStories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := run(t, ""); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAClientInDoubtIsClosedIfItsShardIsRemoved(t *testing.T) {
	t.Parallel()
	g := startProxied(t, harness.Options{Shards: 2, DownAfter: calm})
	d := loseReply(t, g, 2, "INCR")
	g.MustCLI("remove-node", g.Master(2).Addr(), "--yes")
	harness.Eventually(t, "the proxy knows of it", func() bool { return g.Proxies[0].Metrics()["holdfast_proxy_shards"] == 1 })
	d.mustBeClosed()
	if got := g.Proxies[0].Client().Get(t.Context(), d.key); got.Val() != "1" {
		t.Error(got)
	}
}

func TestAClientInDoubtIsClosedByAFailoverInAsyncMode(t *testing.T) {
	t.Parallel()
	d := loseReply(t, startProxied(t, harness.Options{Replicas: 1, NodeArgs: []string{"--commit-mode", "async"}}), 1, "INCR")
	d.killMaster()
	d.mustBeClosed()
}

func TestAHugeReplyStaysOutOfTheLogAndClosesItsClientIfItIsLost(t *testing.T) {
	t.Parallel()
	const size = 100 << 20
	g := startProxied(t, harness.Options{DownAfter: calm, DefaultFiles: true})
	master, key := g.Master(1), keyIn(g.Shard(1))
	// This makes a huge value out of a short command.
	fill, before := fmt.Sprintf("SETRANGE %s %d x", key, size-1), infoNumber(master, "master_repl_offset")
	mustRun(t, master.Client(), fill)
	if value, err := g.Proxies[0].Client().GetDel(t.Context(), key).Bytes(); len(value) != size {
		t.Fatalf("got %d bytes: %v", len(value), err)
	}
	mustRun(t, master.Client(), fill)
	loseReply(t, g, 1, "GETDEL").mustBeClosed()
	if grown := infoNumber(master, "master_repl_offset") - before; grown <= 0 || grown > 10_000 {
		t.Errorf("the log grew by %d bytes", grown)
	}
}

func TestTheReceiptsOfADeadProxyLapse(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, Proxies: 1, Valved: true, Metrics: true, DefaultFiles: true})
	peers := startFollowers(t, g.Master(1))
	loseReply(t, g, 1, "INCR")
	g.Proxies[0].Kill()
	keeps := func(node *harness.Process) bool {
		mustRun(t, node.Client(), "SAVE")
		snapshot, err := os.ReadFile(filepath.Join(node.Dir(), "dump.rdb"))
		if err != nil {
			t.Fatal(err)
		}
		return bytes.Contains(snapshot, []byte(receiptsField))
	}
	time.Sleep(45 * time.Second)
	if !keeps(g.Nodes[0]) || !keeps(g.Nodes[1]) {
		t.Fatal("the receipts were not kept for a minute")
	}
	harness.Eventually(t, "the receipts have lapsed", func() bool {
		time.Sleep(time.Second)
		return !slices.ContainsFunc(g.Nodes, keeps)
	})
	if err := judgeFollowers(t, g.Master(1), peers); err != nil {
		t.Error(err)
	}
}

package clustertest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

const receiptsField = "holdfast-receipts-1"

var peerPrograms = []string{nodetest.Redis, nodetest.Valkey}

// A peer is a Redis or a Valkey.
type peer struct {
	*redis.Client
	program, log string
}

func startPeerIn(t *testing.T, program, dir string, flags ...string) peer {
	port, log := freeport.For(t), filepath.Join(t.TempDir(), "log")
	t.Cleanup(nodetest.RunPeer(t, program, port, dir, append(flags, "--logfile", log)...))
	p := peer{redis.NewClient(&redis.Options{Addr: nodetest.AwaitListener(t, fmt.Sprint(port))}), program, log}
	t.Cleanup(func() { p.Close() })
	harness.Eventually(t, program+" has loaded its files", func() bool { return p.Ping(t.Context()).Err() == nil })
	return p
}

func (p peer) info(t *testing.T, section, field string) string {
	return p.InfoMap(t.Context(), section).Item(section, field)
}

var complaint = regexp.MustCompile(`(?im)^.*\b(error|critical|unknown|unexpected|corrupt|lost|truncat\w+)\b.*$`)

// judge returns what the peer has complained of, and how its data differs.
func (p peer) judge(t *testing.T, want [databases]map[string]string) error {
	log, err := os.ReadFile(p.log)
	if line := complaint.Find(log); line != nil {
		err = fmt.Errorf("%s logged: %.300s", p.program, line)
	}
	if diff := cmp.Diff(want, allContents(t, p.Client)); diff != "" {
		err = errors.Join(err, fmt.Errorf("the data of %s differs: %.2000s", p.program, diff))
	}
	return err
}

func startFollowers(t *testing.T, master *harness.Process) (peers []peer) {
	for _, program := range peerPrograms {
		p := startPeerIn(t, program, t.TempDir(), "--replicaof", "127.0.0.1", portOf(master.Addr()))
		harness.Eventually(t, program+" has synced", func() bool { return p.info(t, "Replication", "master_link_status") == "up" })
		peers = append(peers, p)
	}
	return peers
}

func judgeFollowers(t *testing.T, master *harness.Process, peers []peer) (err error) {
	for _, p := range peers {
		harness.Eventually(t, p.program+" has the whole log", func() bool {
			return p.info(t, "Replication", "master_repl_offset") == master.Info("master_repl_offset")
		})
		if failed := p.info(t, "Stats", "unexpected_error_replies"); failed != "0" {
			err = errors.Join(err, fmt.Errorf("%s could not run %s commands", p.program, failed))
		}
		err = errors.Join(err, p.judge(t, allContents(t, master.Client())))
	}
	return err
}

// writeInEveryWay gives receipts to each form of entry that a log has.
func writeInEveryWay(t *testing.T, g *harness.Group) {
	ctx, client := t.Context(), g.AddProxy().Client()
	conn := client.Conn()
	defer conn.Close()
	popped := make(chan error)
	go func() { popped <- client.BLMove(ctx, "queue", "taken", "LEFT", "RIGHT", 0).Err() }()
	harness.Eventually(t, "the pop blocks", func() bool { return g.Master(1).Info("blocked_clients") == "1" })
	replies, err := conn.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, command := range [][]any{
			{"SET", "a", "\r\n\x00"}, {"GET", "a"}, {"APPEND", "a", "b"}, {"MSET", "b", 1, "c", 2}, {"SET", "expiring", 1, "EX", 1000},
			{"RPUSH", "queue", 1, 2}, {"PUBLISH", "channel", "message"}, {"SET", "long", strings.Repeat("v", 1<<20)},
			{"SETRANGE", "huge", 9 << 20, "x"}, {"GETDEL", "huge"},
			{"SELECT", 1}, {"INCR", "a"}, {"MULTI"}, {"INCR", "a"}, {"SELECT", 2}, {"ZADD", "b", 1, 2}, {"EXEC"},
			{"EVAL", "redis.call('HSET', KEYS[1], 'f', 1) return redis.call('XADD', KEYS[2], '*', 'f', 1)", 2, "c", "d"},
		} {
			p.Do(ctx, command...)
		}
		return nil
	})
	if err = errors.Join(err, <-popped); err != nil {
		t.Fatalf("%v in %.2000v", err, replies)
	}
	for _, kind := range []string{"H1.o", "H1+r", "H1+v", "H1.f"} {
		harness.Eventually(t, "the log has a memo that starts with "+kind, func() bool {
			_, text := readIncrement(t, g.Master(1))
			return bytes.Contains(text, []byte("\r\n"+kind))
		})
	}
}

func peersFollowAndLoad(t *testing.T, options harness.Options) error {
	for _, program := range peerPrograms {
		harness.Tool(t, program)
	}
	options.Proxies, options.DefaultFiles, options.DownAfter = 1, true, calm
	g := harness.Start(t, options)
	master := g.Master(1)
	// The snapshots that they are sent have receipts already.
	mustRun(t, g.Proxies[0].Client(), "SET early 1")
	peers := startFollowers(t, master)
	writeInEveryWay(t, g)
	if err := judgeFollowers(t, master, peers); err != nil {
		return err
	}
	if syncs := master.Info("sync_full") + " and " + master.Info("sync_partial_ok"); syncs != "2 and 0" {
		return fmt.Errorf("two peers took %s full and partial syncs", syncs)
	}

	want := allContents(t, master.Client())
	mustRun(t, master.Client(), "SAVE")
	harness.Stop(master)
	if snapshot, err := os.ReadFile(filepath.Join(master.Dir(), "dump.rdb")); !bytes.Contains(snapshot, []byte(receiptsField)) {
		t.Fatal("the snapshot has no receipts: ", err)
	}
	var err error
	for _, program := range peerPrograms {
		for unused, appendOnly := range map[string]string{"dump.rdb": "yes", "appendonlydir": "no"} {
			dir := t.TempDir()
			if err := errors.Join(os.CopyFS(dir, os.DirFS(master.Dir())), os.RemoveAll(filepath.Join(dir, unused))); err != nil {
				t.Fatal(err)
			}
			err = errors.Join(err, startPeerIn(t, program, dir, "--appendonly", appendOnly).judge(t, want))
		}
	}
	return err
}

func TestRedisAndValkeyFollowANodeWithSessionsAndLoadItsFiles(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]harness.Options{"single shard": {}, "cluster": {Shards: 1, NodeArgs: withDatabases}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := peersFollowAndLoad(t, options); err != nil {
				t.Error(err)
			}
		})
	}
}

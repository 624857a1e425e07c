package node_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

var peers = []string{nodetest.Valkey, nodetest.Redis}

func startPeer(t *testing.T, name string, args ...string) *process {
	t.Helper()
	p := newProcess(t)
	p.startAsPeer(name, args...)
	return p
}

// startAsPeer runs Valkey or Redis in the process's directory.
func (p *process) startAsPeer(name string, args ...string) {
	p.t.Helper()
	flags := []string{"--logfile", filepath.Join(p.dir, "log"), "--repl-diskless-sync-delay", "0"}
	kill := nodetest.RunPeer(p.t, name, p.port, p.dir, append(flags, args...)...)
	p.stop = func() error {
		p.stop = func() error { return nil }
		p.do("SHUTDOWN NOW")
		kill()
		return nil
	}
	p.await("PING", "+PONG")
}

// Digests are compared between the two ends of a chain, which are of the same kind.
func TestChainThroughAPeerAndHoldfast(t *testing.T) {
	for _, name := range peers {
		t.Run(name, func(t *testing.T) { testChain(t, name) })
	}
}

func testChain(t *testing.T, name string) {
	peer := func(args ...string) func(*testing.T) *process {
		return func(t *testing.T) *process { return startPeer(t, name, args...) }
	}
	holdfast := func(t *testing.T) *process { return startNode(t) }
	for name, kinds := range map[string][2]func(*testing.T) *process{
		"at the ends":              {peer("--repl-diskless-sync", "yes"), holdfast},
		"at the ends, with a file": {peer("--repl-diskless-sync", "no"), holdfast},
		"in the middle":            {holdfast, peer()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, middle, last := kinds[0](t), kinds[1](t), kinds[0](t)
			master.expect("DEBUG POPULATE 20000", "+OK")
			writeEveryType(master, "before")
			stop := keepWriting(master)
			middle.expect("REPLICAOF "+master.words(), "+OK")
			middle.awaitInfo("master_link_status", "up")
			last.expect("REPLICAOF "+middle.words(), "+OK")
			last.awaitInfo("master_link_status", "up")
			stop()
			writeEveryType(master, "after")
			last.awaitDataOf(master)

			for _, p := range []*process{middle, last} {
				p.expect("CLIENT KILL TYPE master", ":1")
				c := master.connect()
				c.expect("INCR counter", ":")
				c.expect("WAIT 1 0", ":1")
				last.awaitDataOf(master)
			}
			master.expectInfo("sync_full", "1")
			middle.expectInfo("sync_full", "1")
		})
	}
}

func TestAPeersDeadlinesOfFieldsArriveInAFullSyncAndAfterIt(t *testing.T) {
	for _, name := range peers {
		t.Run(name, func(t *testing.T) {
			master, replica := startPeer(t, name), startNode(t)
			master.expect("HSET h before 1 after 1", ":2")
			master.expect("HEXPIREAT h 4000000000 FIELDS 1 before", "[:1]")
			replica.expect("REPLICAOF "+master.words(), "+OK")
			replica.awaitInfo("master_link_status", "up")
			master.expect("HEXPIREAT h 4000000001 FIELDS 1 after", "[:1]")
			replica.await("HEXPIRETIME h FIELDS 2 before after", "[:4000000000, :4000000001]")
		})
	}
}

// writeEveryType makes small and large values of the types that all three servers have.
func writeEveryType(p *process, prefix string) {
	p.t.Helper()
	var pairs strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&pairs, " %d element-%d", i, i)
	}
	c := p.connect()
	for _, command := range []string{
		"SET @number 12", "SET @text " + strings.Repeat("compressible", 50) + " EX 100000", "INCRBYFLOAT @float 1.5",
		"RPUSH @list a 1", "SADD @intset 1 2 3", "SPOP @intset", "SADD @set a b", "HSET @hash f v", "ZADD @zset 1.5 a -inf b",
		"RPUSH @biglist" + pairs.String(), "SADD @bigset" + pairs.String(), "HSET @bighash" + pairs.String(), "ZADD @bigzset" + pairs.String(),
		"XADD @stream * f v", "XADD @stream * f w", "XGROUP CREATE @stream g 0", "XREADGROUP GROUP g c COUNT 1 STREAMS @stream >",
		"EVAL \"redis.call('INCR', KEYS[1]) redis.call('INCR', KEYS[1])\" 1 @scripted", "PUBLISH channel message",
		"FUNCTION LOAD \"#!lua name=@lib\\nredis.register_function{function_name='@f', flags={'no-writes'}, callback=function() return 7 end}\"",
		"SELECT 9", "SET @elsewhere 1",
	} {
		c.send(strings.ReplaceAll(command, "@", prefix))
		if reply := c.read(); reply.Type == '-' {
			p.t.Fatalf("%.60s => %v", command, reply)
		}
	}
}

// The data goes from one kind of server to the other and back, and each writes its files anew.
func TestFilesMoveBetweenAPeerAndHoldfast(t *testing.T) {
	for _, name := range peers {
		for format, args := range map[string][]string{
			"snapshot":                  {"--save", "3600 1", "--appendonly", "no"},
			"append-only file":          appendOnly,
			"append-only file, no base": {"--appendonly", "yes", "--aof-use-rdb-preamble", "no"},
		} {
			t.Run(name+"/"+format, func(t *testing.T) {
				t.Parallel()
				p := newProcess(t)
				peer, holdfast := func() { p.startAsPeer(name, args...) }, func() { p.start(args...) }
				rewrite := func() {
					if format == "snapshot" {
						return
					}
					p.expect("BGREWRITEAOF", "+Background")
					p.awaitInfo("aof_rewrite_in_progress", "0")
				}
				for round, start := range [][2]func(){{peer, holdfast}, {holdfast, peer}} {
					start[0]()
					writeEveryType(p, fmt.Sprint("base", round))
					rewrite()
					writeEveryType(p, fmt.Sprint("increment", round))
					digest := p.do("DEBUG DIGEST").String()
					p.mustStop()

					start[1]()
					p.expect(fmt.Sprintf("FCALL base%df 0", round), ":7")
					p.expect(fmt.Sprintf("XPENDING increment%dstream g", round), "[:1")
					rewrite()
					p.mustStop()

					start[0]()
					p.expect("DEBUG DIGEST", digest)
					p.mustStop()
				}
			})
		}
	}
}

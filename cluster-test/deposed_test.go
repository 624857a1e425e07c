package clustertest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// A line is a bare connection, as a client has that learns of a failover only by being closed.
type line struct {
	net.Conn
	replies *bufio.Reader
}

func dialLine(t *testing.T, p *harness.Process) line {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	l := line{conn, bufio.NewReader(conn)}
	l.expect(t, "PING", "+PONG")
	return l
}

// expect sends commands in one piece, and compares how each line of their replies begins.
func (l line) expect(t *testing.T, commands string, want ...string) {
	t.Helper()
	fmt.Fprint(l, strings.ReplaceAll(commands, "; ", "\r\n"), "\r\n")
	for _, prefix := range want {
		if got, err := l.replies.ReadString('\n'); !strings.HasPrefix(got, prefix) {
			t.Fatalf("%s: got %q, %v; want %s", commands, got, err, prefix)
		}
	}
}

func (l line) awaitClose(t *testing.T) {
	t.Helper()
	if _, err := io.ReadAll(l.replies); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stays open")
	}
}

func TestNoSentinelSendsAClientBackToTheMasterThatClosedIt(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, Valved: true})
	for round := range 6 {
		old, next, leader := g.Master(1), g.Replicas(1)[0], g.Leader()
		switch lagging := allBut(g.Sentinels, leader)[0]; round {
		case 3:
			g.Network.OneWay(harness.Slow, []*harness.Process{leader}, []*harness.Process{lagging})
		case 4:
			g.Network.Cut(lagging, g.Sentinels...)
		}
		var clients sync.WaitGroup
		for _, sentinel := range g.Sentinels {
			conn, asker := dialLine(t, old), sentinel.Client()
			mustRun(t, asker, "PING")
			clients.Go(func() {
				conn.awaitClose(t)
				named, err := asker.Do(t.Context(), "SENTINEL", "get-master-addr-by-name", "mymaster").StringSlice()
				// One that is cut off may ask the new master before that has its lease.
				if addr := strings.Join(named, ":"); addr != next.Addr() && (addr != "" || round < 3) {
					t.Errorf("round %d: %s names %q, %v, after %s closed its clients", round, sentinel, addr, err, old)
				}
			})
		}
		if round < 5 {
			g.MustCLI("failover", "--yes")
		} else {
			harness.Stop(old)
			old.Start()
		}
		clients.Wait()
		g.Network.Heal()
		g.AwaitWhole()
		g.AwaitSentinels()
	}
}

func TestAClientThatWritesToAFormerMasterIsSentAway(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm})
	old := g.Master(1)
	dialLine(t, g.Replicas(1)[0]).expectToStay(t)
	g.MustCLI("failover", "--yes")
	g.AwaitWhole()

	pipeline := dialLine(t, old)
	pipeline.expect(t, "GET k", "$-1")
	pipeline.expect(t, "SET k v; SET k w; PING", "-READONLY", "-READONLY", "+PONG")
	pipeline.awaitClose(t)

	transaction := dialLine(t, old)
	transaction.expect(t, "MULTI; SET k v", "+OK", "-READONLY")
	transaction.expect(t, "EXEC", "-EXECABORT")
	transaction.awaitClose(t)

	script := dialLine(t, old)
	script.expect(t, `EVAL "return redis.call('del', 'k')" 0`, "-READONLY")
	script.awaitClose(t)

	deliberate := dialLine(t, old)
	deliberate.expect(t, "READONLY", "+OK")
	deliberate.expectToStay(t)
}

func (l line) expectToStay(t *testing.T) {
	t.Helper()
	l.expect(t, "SET k v", "-READONLY You can't write against a read only replica.")
	l.expect(t, "GET k", "$-1")
}

//test:waiting
func TestARestartedMasterClosesTheClientsThatCameBeforeItsFailover(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm})
	for _, blank := range []bool{false, true} {
		old, next := g.Master(1), g.Replicas(1)[0]
		for _, sentinel := range g.Sentinels {
			sentinel.Freeze()
		}
		if old.Kill(); blank {
			old.Wipe()
		}
		old.Start()
		old.AwaitAnswer()
		early := dialLine(t, old)
		for _, sentinel := range g.Sentinels {
			sentinel.Resume()
		}
		early.awaitClose(t)
		if g.AwaitWhole(); g.Master(1) != next {
			t.Fatal("the replica is not master")
		}
		late := dialLine(t, old)
		late.expect(t, "SET k v", "-READONLY")
		late.awaitClose(t)
	}
}

func TestASpareSendsClientsToTheMaster(t *testing.T) {
	inBothShapes(t, harness.Options{DownAfter: calm}, func(t *testing.T, g *harness.Group) {
		spare, master := g.AddNode(), g.Master(1)
		harness.Eventually(t, "it is a spare", func() bool { return spare.Info("holdfast_role") == "spare" })
		if !g.Status().Group.Cluster {
			if role, port := spare.Info("role"), spare.Info("master_port"); role != "slave" || port != portOf(master.Addr()) {
				t.Errorf("it has the role %q, and its master the port %q", role, port)
			}
			conn := dialLine(t, spare)
			conn.expect(t, "GET k", "-MASTERDOWN")
			conn.awaitClose(t)
			return
		}
		key := keyIn(g.Shard(1))
		if _, err := spare.Do("GET", key); !strings.HasPrefix(fmt.Sprint(err), "MOVED") || !strings.HasSuffix(err.Error(), master.Addr()) {
			t.Errorf("it answers %v", err)
		}
		mustRun(t, spare.ClusterClient(), "SET "+key+" v", "SET "+keyIn(g.Shard(2))+" v")
	})
}

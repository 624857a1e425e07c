package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/sentinel"
)

func TestKeysThatHaveMovedAreSetAsideIfTheirOwnerHasALossBeforeThePurge(t *testing.T) {
	t.Parallel()
	g := startGroup(t, calm, "--cluster-enabled", "yes", "--cluster-databases", "2", "--appendonly", "yes")
	m := move{group: g, source: g.addNode(), target: g.addNode()}
	g.create([]*process{m.source}, []*process{m.target})
	wait.Until(t, "the feature level has risen", func() bool { return m.source.topology().Level >= topology.LevelLosses })
	m.source.in(1).expect("SET {b}k v", "+OK")
	m.beginUndecided()
	held(t, m.target, "EXISTS {b}k")
	m.source.expect("CLIENT PAUSE 600000 WRITE", "+OK") // The purge waits for that to end.
	launch(m.sentinel, sentinel.Run, []string{"--sentinels", m.sentinel.addr(), "--down-after-milliseconds", fmt.Sprint(calm)})
	wait.Until(t, "the slots have moved", func() bool { return len(m.source.shard().Stale) > 0 })

	owner, id := m.target.shard(), m.target.id()
	m.target.mustStop()
	if err := os.RemoveAll(filepath.Join(m.target.dir, "appendonlydir")); err != nil {
		t.Fatal(err)
	}
	m.target.start(g.args...)
	wait.Until(t, "the sentinel knows of the restart", func() bool { return m.source.topology().Node(id).Member() != owner.Master })
	ask(g, control.Failover, message.FailoverRequest{Group: topology.DefaultGroup, Shard: owner.ID, Epoch: owner.Epoch, Target: id, AcceptDataLoss: true})
	wait.Until(t, "the source knows of the loss", func() bool { return m.source.shard().KeepStale })
	m.source.expect("CLIENT UNPAUSE", "+OK")
	wait.Until(t, "the purge has ended", func() bool { return len(m.source.shard().Stale) == 0 })

	copies, _ := filepath.Glob(filepath.Join(m.source.dir, "set-aside", "*.rdb"))
	if len(copies) != 1 {
		t.Fatalf("the copies are %q", copies)
	}
	opener := newProcess(t)
	if err := os.Link(copies[0], filepath.Join(opener.dir, "dump.rdb")); err != nil {
		t.Fatal(err)
	}
	opener.start("--appendonly", "no")
	opener.in(1).expect("GET {b}k", `"v"`)
}

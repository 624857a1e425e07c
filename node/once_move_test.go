package node_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func (c *client) expectSilence() {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	if _, err := c.replies.Peek(1); !os.IsTimeout(err) {
		c.t.Fatalf("a reply has come: %s", c.read())
	}
}

func TestInAClusterATokenBelongsToItsCommandsSlot(t *testing.T) {
	m := startMove(t)
	here := fmt.Sprint(" ", m.source.addr())
	m.target.connect().story(once("a", "INCR {b}n"), "-MOVED 3300"+here, once("a", "PUBLISH news one"), "-MOVED 0"+here)
	m.sourceReplica.connect().story("READONLY", "+OK", once("a", "GET {b}n"), "-MOVED 3300"+here)
	m.source.connect().story(once("a", "INCR {b}n"), ":1", once("a", "INCR {b}m"), tokenReused, once("a", "INCRBY {c}n 2"), ":2",
		once("a", "PUBLISH news one"), ":0", once("b", "MSET {b}1 v {c}1 v"), "-CROSSSLOT",
		once("b", "FLUSHALL"), "-ERR HOLDFAST ONCE cannot wrap FLUSHALL: in a cluster",
		"MULTI", "+OK", "PUBLISH news two", "+QUEUED", once("b", "EXEC"), "-EXECABORT Transaction discarded because of: In a cluster")
	m.sourceReplica.expect("CLUSTER FAILOVER", "+OK")
	m.sourceReplica.await("GET {b}n", `"1"`)
	m.sourceReplica.connect().story(once("a", "INCR {b}n"), ":1", once("a", "PUBLISH news two"), tokenReused)
}

func TestTokensMoveWithWholeSlots(t *testing.T) {
	m := startMove(t)
	m.source.expect(once("stays", "INCR {c}n"), ":1")
	m.source.useTokens("copied")
	job := m.beginHidden(2 * stroll)
	m.target.expect("CLIENT PAUSE 600000 WRITE", "+OK")
	m.source.useTokens("followed")
	m.source.expect("FLUSHALL", "+OK")
	m.source.expect("MSET {b}copied 2000 {b}followed 2000", "+OK")
	m.target.expect("CLIENT UNPAUSE", "+OK")
	m.awaitEnd(job)
	m.source.connect().story(once("copied0", "INCR {b}copied"), m.moved(), once("stays", "INCR {c}n"), ":1", "EXISTS {c}n", ":0")
	m.targetReplica.expect("CLUSTER FAILOVER", "+OK")
	m.targetReplica.await("GET {b}copied", `"2000"`)
	m.targetReplica.expectInfo("holdfast_once_tokens", "4002")
	m.targetReplica.useTokens("copied")
	m.targetReplica.useTokens("followed")
}

func TestATargetForgetsTheTokensOfAMoveThatIsCancelled(t *testing.T) {
	m := startMove(t)
	m.source.useTokens("a")
	job := m.begin(stroll / 4)
	wait.Until(t, "tokens reach the target's replica", func() bool { return m.targetReplica.info("holdfast_once_tokens") != "0" })
	ask(m.group, control.CancelJob, message.CancelJobRequest{Group: topology.DefaultGroup, Job: job})
	m.awaitEnd(job)
	m.target.awaitInfo("holdfast_once_tokens", "0")
	m.targetReplica.awaitInfo("holdfast_once_tokens", "0")
	m.source.useTokens("a")
}

func TestTokensMoveKeyByKey(t *testing.T) {
	m := startMove(t)
	m.source.useTokens("n")
	m.open()
	m.source.expect(once("open", "APPEND {b}1 +"), ":4")
	m.source.expect("MIGRATE "+m.target.words()+` "" 0 60000 KEYS {b}1 {b}n`, "+OK")
	m.source.connect().story(once("open", "APPEND {b}1 +"), ":4", once("asked", "APPEND {b}1 +"), "-ASK", once("news", "SPUBLISH {b} v"), "-TRYAGAIN")
	m.target.expectAsking(once("asked", "APPEND {b}1 +"), ":5")
	m.target.expectAsking(once("asked", "APPEND {b}1 +"), ":5")
	m.source.expect("MIGRATE "+m.target.words()+" {b}2 0 60000", "+OK")
	m.target.expect(setSlot("NODE", m.target.id()), "+OK")
	m.targetReplica.expect("CLUSTER FAILOVER", "+OK")
	m.targetReplica.await("GET {b}1", `"one++"`)
	m.targetReplica.connect().story(once("open", "APPEND {b}1 +"), ":4", once("asked", "APPEND {b}1 +"), ":5", "GET {b}1", `"one++"`)
	m.targetReplica.useTokens("n")
}

func TestTokensReturnFromASlotThatIsClosedAgain(t *testing.T) {
	m := startMove(t)
	m.open()
	m.target.expectAsking(once("a", "INCR {b}n"), ":1")
	m.target.expectAsking("DEL {b}n", ":1")
	m.source.connect().story(setSlot("STABLE"), "+OK", once("a", "INCR {b}n"), ":1", "EXISTS {b}n", ":0")
}

func TestTokensWaitUntilTheWholeGroupCanKeepThem(t *testing.T) {
	g := startGroup(t, calm)
	ask(g, control.Register, message.RegisterRequest{
		Group: topology.DefaultGroup, Host: "127.0.0.1", Port: freeport.For(t), CommitMode: topology.Sync, Level: topology.LevelLosses,
		Member: topology.Member{Node: topology.NewID[topology.NodeID](), Run: topology.NewID[topology.RunID]()},
	})
	master := g.addNode()
	g.create([]*process{master})
	master.connect().story(once("a", "INCR n"), "-ERR HOLDFAST ONCE needs feature level 2", "EXISTS n", ":0")
}

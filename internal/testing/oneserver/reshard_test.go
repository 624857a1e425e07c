package oneserver_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/severalkeys"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestSlotsMoveUnderWritesOfSeveralKeys(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 2, 1, "enable-debug-command yes")
	source, target := group.MasterOf("b"), group.MasterOf("a")
	group.MoveSlots(slots.Count/2, slots.Count-1, source)
	c, model := nodetest.Dial(t, group.Proxy()), nodetest.Start(t).Dial()
	// These make each attempt take a while, and that of the slot of {b} take two snapshots.
	for _, conn := range []*nodetest.Conn{c, model} {
		fill(t, conn, "SET filler%d "+strings.Repeat("v", 500), 4000)
		fill(t, conn, "SET {b}%d v", 9000)
	}
	replica := nodetest.Dial(t, group.ReplicasOf(source)[0])

	random := rand.New(rand.NewPCG(1, 0))
	write := func() {
		lines := []string{severalkeys.Draw(random)}
		if random.IntN(8) == 0 {
			lines = []string{"MULTI", lines[0], severalkeys.Draw(random), "EXEC"}
		}
		got := lastReply(c, lines)
		if strings.HasPrefix(got, "-CROSSSLOT") && strings.Contains(strings.Join(lines, " "), "EVAL") {
			return
		}
		if want := lastReply(model, lines); got != want {
			t.Fatalf("%.200q => %.200s, want %.200s", lines, got, want)
		}
	}
	for range 200 {
		write()
	}
	// The load has no LPUSH, so the source has logged one in place of a command that met the move.
	for round := 0; !strings.Contains(replica.Do("INFO commandstats"), "cmdstat_lpush:"); round++ {
		if round == 5 {
			t.Fatal("no command on several slots met a move")
		} else if round > 0 {
			group.MoveSlots(0, slots.Count/2-1, source)
		}
		moveHalfDuring(t, group, target, func() {
			lastReply(c, []string{"RPUSH {a}probe 1", "RPOPLPUSH {a}probe {b}probe"})
			write()
		})
	}

	compareKeys(c, model)
	for _, master := range group.Masters() {
		a, b := nodetest.Dial(t, master), nodetest.Dial(t, group.ReplicasOf(master)[0])
		wait.Until(t, "a replica has its master's data", func() bool { return a.Do("DEBUG DIGEST") == b.Do("DEBUG DIGEST") })
	}
}

func compareKeys(c, model *nodetest.Conn) {
	for _, key := range severalkeys.Keys() {
		reads := []string{"DEBUG DIGEST-VALUE " + key}
		// A stream's digest has the times of its deliveries, which the model cannot match.
		if model.Do("TYPE "+key) == "+stream" {
			reads = []string{"XRANGE " + key + " - +", "XINFO GROUPS " + key, "XPENDING " + key + " g", "EXPIRETIME " + key}
		}
		for _, read := range reads {
			c.Expect(read, model.Do(read))
		}
	}
}

// moveHalfDuring repeats some work until the lower slots have moved, slowly and with no failed attempt.
func moveHalfDuring(t *testing.T, group *holdfasttest.Group, target string, work func()) {
	watcher, client := nodetest.Dial(t, target), control.NewClient(control.Dialer{})
	defer client.Close()
	shard := topologyAt(t, watcher).ShardOf(topology.NodeID(do(t, watcher, "HOLDFAST ID").Text))
	started, err := control.StartJob.Ask(t.Context(), control.NewSentinels(client, group.SentinelAddrs()), message.StartJobRequest{
		Group: group.Name(), Token: topology.NewID[string](), BytesPerSecond: 500 << 10,
		Moves: []topology.Move{{Slots: []slots.Range{{Last: slots.Count/2 - 1}}, Target: shard.ID}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for id := started.RunningJob().ID; ; work() {
		if job := topologyAt(t, watcher).Job(id); job != nil && job.Problem != "" {
			t.Fatal("an attempt failed: ", job.Problem)
		} else if job != nil && job.State != topology.JobRunning {
			return
		}
	}
}

func lastReply(c *nodetest.Conn, lines []string) (reply string) {
	c.Send(lines...)
	for range lines {
		reply = c.Receive()
	}
	return reply
}

func topologyAt(t *testing.T, c *nodetest.Conn) *topology.Group {
	var group topology.Group
	if err := json.Unmarshal([]byte(do(t, c, "HOLDFAST TOPOLOGY").Text), &group); err != nil {
		t.Fatal(err)
	}
	return &group
}

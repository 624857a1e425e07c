package dispatch_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func commandsOf(lines []string) (commands []resp.Command) {
	for _, line := range lines {
		commands = append(commands, resp.Command{Args: bytes.Fields([]byte(line))})
	}
	return commands
}

func startReplica(t *testing.T) *nodetest.Node {
	if runtime.GOMAXPROCS(0) == 1 {
		t.Skip("lanes need two cores")
	}
	node := nodetest.Start(t, "--enable-debug-command", "yes")
	node.Engine.SetState(dispatch.State{Role: dispatch.Replica})
	return node
}

func TestLanesGiveTheDataThatOneCommandAtATimeGives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	writes := []string{"APPEND s@ @", "SET s@ @", "DEL s@", "RPUSH l@ @", "LPOP l@", "HINCRBY h@ f @", "ZADD z@ @ m@", "PEXPIREAT l@ 99999999999999"}
	barriers := []string{"MSET s@ a s@ b", "SELECT 1", "SELECT 0", "LMOVE l@ l@ LEFT RIGHT", "MULTI;INCR n;SET s@ x;EXEC", "SWAPDB 0 1"}
	var lines []string
	for range 8000 {
		line := writes[random.IntN(len(writes))]
		if random.IntN(1000) == 0 {
			line = barriers[random.IntN(len(barriers))]
		}
		for strings.Contains(line, "@") {
			line = strings.Replace(line, "@", strconv.Itoa(random.IntN(200)), 1)
		}
		lines = append(lines, strings.Split(line, ";")...)
	}
	fast, plain := startReplica(t), startReplica(t)
	inLanes, inTurn := fast.Engine.NewApplier(0), plain.Engine.NewApplier(0)
	if err := inLanes.Apply(commandsOf(lines)); err != nil || inLanes.RunInLanes() < len(lines)/4 {
		t.Fatalf("%d commands ran in lanes: %v", inLanes.RunInLanes(), err)
	}
	for i := range lines {
		if err := inTurn.Apply(commandsOf(lines[i : i+1])); err != nil {
			t.Fatal(err)
		}
	}
	fast.Dial().Expect("DEBUG DIGEST", plain.Dial().Do("DEBUG DIGEST"))
}

func TestAFailureInALaneIsReported(t *testing.T) {
	var lines []string
	for i := range 2000 {
		lines = append(lines, fmt.Sprint("SET k", i, " text"))
	}
	lines[1000] = "INCR k1"
	applier := startReplica(t).Engine.NewApplier(0)
	if err := applier.Apply(commandsOf(lines)); err == nil || applier.RunInLanes() != len(lines) {
		t.Errorf("%d commands ran in lanes: %v", applier.RunInLanes(), err)
	}
}

func TestAReadOnAReplicaSeesAPrefixOfTheLogWhileLanesRun(t *testing.T) {
	const keys = 1000
	node := startReplica(t)
	var lines, names []string
	for i := range keys {
		lines, names = append(lines, fmt.Sprint("INCR k", i)), append(names, fmt.Sprint("k", i))
	}
	applier, commands := node.Engine.NewApplier(0), commandsOf(lines)
	var done atomic.Bool
	var applying sync.WaitGroup
	applying.Go(func() {
		for !done.Load() && applier.Apply(commands) == nil {
		}
	})
	conn := node.Dial()
	conn.Await("EXISTS k999", ":1")
	for range 15 {
		conn.Send("MGET " + strings.Join(names, " "))
		reply, err := conn.ReadValue()
		if err != nil {
			t.Error(err)
			break
		}
		// Each round of the log counts the keys up in order, so the counts fall at most once.
		falls := 0
		for i := 1; i < keys; i++ {
			if reply.Elements[i].Text != reply.Elements[i-1].Text {
				falls++
			}
		}
		if falls > 1 {
			t.Errorf("a read saw %d changes of the count", falls)
		}
	}
	done.Store(true)
	applying.Wait()
}

func TestLanesServeOnlyALogOfThisNodesOwn(t *testing.T) {
	var commands []resp.Command
	for i := range 600 {
		var w resp.Writer
		args := bytes.Fields(fmt.Append(nil, "SET k", i, " v"))
		w.Command(args...)
		commands = append(commands, resp.Command{Args: args, Raw: w.Buffer})
	}
	node := nodetest.Start(t)
	node.Tap()
	if err := node.Engine.NewApplier(0).Apply(commands); err != nil {
		t.Error("a node that logs could not replay its file:", err)
	}
	node.Engine.SetState(dispatch.State{Paused: true})
	loader, done := node.Engine.NewLoader()
	defer done()
	if loader.Apply(commands) == nil {
		t.Error("a paused master took an import")
	}
}

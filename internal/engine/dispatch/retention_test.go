package dispatch_test

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// longerBatches each leave more in a client's scratch space than one GET overwrites.
var longerBatches = map[string]string{
	"a pipeline":                 strings.Repeat("SET k v;", 40) + "SET k v",
	"more keys than are kept":    "PING;MSET" + strings.Repeat(" k v", 5000),
	"elements of one collection": "HSET h a 1;HSET h b 2;HSET h c 3",
	"a transaction":              "MULTI;SET a 1;SET b 2;EXEC",
	"a script":                   "PING;EVAL return(redis.call('MSET',KEYS[1],1,KEYS[2],2)) 2 a b",
}

// commandsIn returns commands that all point into one buffer, as those of a socket do.
func commandsIn(lines string) ([]resp.Command, weak.Pointer[byte]) {
	buffer := append(make([]byte, 0, 64<<10), lines...)
	var commands []resp.Command
	for line := range bytes.SplitSeq(buffer, []byte(";")) {
		commands = append(commands, resp.Command{Args: bytes.Fields(line)})
	}
	return commands, weak.Make(&buffer[0])
}

func runBatch(client *dispatch.Client, commands []resp.Command) {
	client.PlanBatch(commands)
	client.BeginBatch()
	for _, command := range commands {
		client.Run(command)
	}
	client.EndBatch()
}

func TestAClientLetsGoOfEarlierInput(t *testing.T) {
	engine := nodetest.Start(t).Engine
	for name, lines := range longerBatches {
		var reply resp.Writer
		client := engine.NewSocketlessClient(1, &reply)
		commands, buffer := commandsIn(lines)
		runBatch(client, commands)
		if bytes.Contains(reply.Buffer, []byte("-ERR")) {
			t.Fatalf("%s got %q", name, reply.Buffer)
		}
		commands, _ = commandsIn("GET k")
		runBatch(client, commands)
		if runtime.GC(); buffer.Value() != nil {
			t.Errorf("after a shorter batch, the client still holds the input of %s", name)
		}
		runtime.KeepAlive(client)
	}
}

// An applier outlives each link to a master, and each link has a buffer of its own.
func TestAnApplierHoldsNoInputBetweenCalls(t *testing.T) {
	applier := nodetest.Start(t).Engine.NewApplier(0)
	for name, lines := range longerBatches {
		commands, buffer := commandsIn(lines)
		if err := applier.Apply(commands); err != nil {
			t.Fatal(err)
		}
		if runtime.GC(); buffer.Value() != nil {
			t.Errorf("the applier still holds the input of %s", name)
		}
	}
	runtime.KeepAlive(applier)
}

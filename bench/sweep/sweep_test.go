package sweep

import (
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// untimed gives the reasons why commands have no case. Nor has any HELP.
var untimed = map[string]string{
	"neither Valkey nor Redis has it without a module": "bf.add bf.card bf.debug bf.exists bf.info bf.insert bf.loadchunk bf.madd bf.mexists " +
		"bf.reserve bf.scandump holdfast|dropslots holdfast|id holdfast|once holdfast|topology",
	"it ends the connection or the server, or turns the connection into a stream": "quit shutdown monitor sync psync",
	"its time is that of files or of another server, which other rows measure": "save bgsave bgrewriteaof migrate restore-asking " +
		"acl|load acl|save config|rewrite cluster|saveconfig",
	"only servers send it": "replconf trimslots cluster|syncslots",
	"an operator sends it once, to change the group": "replicaof slaveof failover cluster|addslots cluster|addslotsrange cluster|bumpepoch " +
		"cluster|delslots cluster|delslotsrange cluster|failover cluster|flushslot cluster|flushslots cluster|forget cluster|meet " +
		"cluster|replicate cluster|reset cluster|set-config-epoch cluster|setslot",
	"an operator sends it once, to change the node": "acl|setuser acl|deluser client|pause client|unpause client|import-source config|resetstat " +
		"function|delete function|flush function|restore script|flush memory|purge hotkeys|start hotkeys|stop hotkeys|reset",
	"it is for a person who looks into a problem, and the servers' answers differ": "debug pfdebug pfselftest lolwut script|debug " +
		"latency|doctor latency|graph memory|doctor memory|malloc-stats hotkeys|get",
	"it needs a script that is stuck":                    "script|kill function|kill",
	"it needs a node's id, which differs by server":      "cluster|replicas cluster|slaves cluster|count-failure-reports",
	"it needs a policy that would change the other rows": "object|freq",
}

func TestEachCommandHasACaseOrAReason(t *testing.T) {
	timed := map[string]bool{}
	for _, c := range allCases() {
		for command := range strings.SplitSeq(strings.ToLower(c.request), " ; ") {
			words := append(strings.Fields(command), "")
			if words[0] == "]" || strings.HasSuffix(words[0], "[") {
				words = words[1:]
			}
			timed[words[0]], timed[words[0]+"|"+words[1]] = true, true
		}
	}
	excused := map[string]bool{}
	for _, names := range untimed {
		for name := range strings.FieldsSeq(names) {
			excused[name] = true
		}
	}
	conn := nodetest.Dial(t, holdfasttest.Node(t).Addr())
	conn.Send("COMMAND LIST")
	list, err := conn.ReadValue()
	if err != nil || len(list.Elements) == 0 {
		t.Fatalf("COMMAND LIST gave %v, %v", list, err)
	}
	isContainer := map[string]bool{}
	for _, item := range list.Elements {
		if container, _, found := strings.Cut(item.Text, "|"); found {
			isContainer[container] = true
		}
	}
	for _, item := range list.Elements {
		name := item.Text
		if timed[name] == excused[name] && !isContainer[name] && !strings.HasSuffix(name, "|help") {
			t.Errorf("%s needs either a case or a reason in untimed", name)
		}
		delete(excused, name)
	}
	for name := range excused {
		t.Errorf("untimed names %s, which is no command", name)
	}
}

func TestHoldfastAnswersEachRequest(t *testing.T) {
	addr := holdfasttest.Node(t, "appendonly no").Addr()
	for _, c := range allCases() {
		if c.size != c.on.sizes[0] || c.numbers || c.venue == Cluster {
			continue
		}
		c.keys, c.bystanders = 1, min(c.bystanders, 1)
		s, err := c.open(addr, c.loading())
		if err == nil {
			_, err = s.send(1)
		}
		if s.close(); err != nil {
			t.Errorf("%s: %v", c.name(), err)
		}
	}
}

func TestAnErrorReplyFailsTheCase(t *testing.T) {
	conn, err := dial(holdfasttest.Node(t).Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := conn.do("SET a text ; MULTI ; GET a ; INCR a ; EXEC", place{}); err == nil || !strings.Contains(err.Error(), "not an integer") {
		t.Errorf("an error inside EXEC's reply gave %v", err)
	}
}

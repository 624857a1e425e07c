package node_test

import (
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/node"
)

const secretName = "b840fc02d524045429941cc15f59e41cb7be6c52"

// renames also swaps INCR and DECR, and disables what other commands are logged as.
var renames = []string{
	"--rename-command", "FLUSHALL", "", "--rename-command", "MODULE", "", "--rename-command", "CONFIG", secretName,
	"--rename-command", "set", "Put", "--rename-command", "SREM", "", "--rename-command", "SELECT", "use",
	"--rename-command", "INCR", "swap", "--rename-command", "DECR", "INCR", "--rename-command", "swap", "DECR",
	"--rename-command", "MULTI", "begin", "--rename-command", "OBJECT", "",
}

func TestRenamedCommandsAnswerAsInValkey(t *testing.T) {
	valkey, ours := startPeer(t, nodetest.Valkey, renames...).connect(), startNode(t, renames...).connect()
	for _, command := range []string{
		"FLUSHALL", "SET k v", "PUT k v", "put k", "put k w", "GET k", "INCR n", "INCR n", "DECR n", "swap n", "OBJECT", "OBJECT HELP", "OBJECT x",
		"CONFIG", "CONFIG GET port", secretName, strings.ToUpper(secretName) + " GET timeout", secretName + " nonsense", secretName + " GET rename-command",
		"begin", "INCR n", "put k x", "EXEC", "begin", "FLUSHALL", "EXEC",
		`EVAL "return redis.call('incr','n')" 0`, `EVAL "return redis.call('put','k','y')" 0`,
		`EVAL "return redis.pcall('flushall')" 0`, `EVAL "return redis.pcall('set','k','z')" 0`, `EVAL "return redis.acl_check_cmd('put','k','z')" 0`,
		"COMMAND INFO flushall set config|get", "COMMAND DOCS flushall", "COMMAND GETKEYS put k v", "COMMAND GETKEYS set k v",
		"COMMAND LIST FILTERBY PATTERN flusha*", "COMMAND LIST FILTERBY PATTERN set",
		"ACL SETUSER u +set +flushall", "ACL SETUSER u +put", "ACL DRYRUN u put k v", "ACL DRYRUN u set k v",
	} {
		valkey.send(command)
		ours.send(command)
		if got, want := ours.read().String(), valkey.read().String(); got != want {
			t.Errorf("%s\n got %s\nwant %s", command, got, want)
		}
	}
	ours.expect("COMMAND INFO put", `[["set", :-3`)
}

func TestAQuotedCommandHidesItsPasswordUnderEitherName(t *testing.T) {
	n := startNode(t, "--rename-command", "AUTH", "login", "--rename-command", "CONFIG", secretName, "--slowlog-log-slower-than", "0")
	monitor, c := n.connect(), n.connect()
	monitor.expect("MONITOR", "+OK")
	for _, quoted := range []string{"HELLO 2 AUTH u hunter", "AUTH hunter", "login hunter", secretName + " SET requirepass hunter"} {
		for _, quoting := range []string{"COMMAND GETKEYS ", "COMMAND GETKEYSANDFLAGS ", "ACL DRYRUN default "} {
			c.send(quoting + quoted)
			c.read()
		}
	}
	c.expect("ECHO last", `"last"`)
	var monitored string
	for !strings.Contains(monitored, "last") {
		line := monitor.read()
		if line.Type == '-' {
			t.Fatal(line)
		}
		monitored += line.Text + "\n"
	}
	for _, shown := range []string{monitored, n.do("SLOWLOG GET -1").String()} {
		if strings.Contains(shown, "hunter") || !strings.Contains(shown, "(redacted)") {
			t.Errorf("want every password redacted in\n%s", shown)
		}
	}
}

func writeByNewNames(c *client) {
	c.t.Helper()
	for _, command := range []string{
		"use 1", "put k v", "INCR n", "SADD s a b", "SPOP s", "begin", "INCR n", "put other v", "EXEC", `EVAL "return redis.call('incr','n')" 0`,
	} {
		if c.send(command); c.read().Type == '-' {
			c.t.Fatal(command, "failed")
		}
	}
	c.expect("GET n", `"-3"`)
}

func TestRenamedCommandsReachReplicasAndFilesByTheirOwnNames(t *testing.T) {
	master, alike, plain := startNode(t, append(renames, "--appendonly", "yes")...), startNode(t, renames...), startNode(t)
	alike.follow(master)
	plain.follow(master)
	writeByNewNames(master.connect())
	alike.awaitDataOf(master)
	plain.awaitDataOf(master)
	digest := master.do("DEBUG DIGEST").String()
	for _, args := range [][]string{renames, nil} {
		master.mustStop()
		master.start(append(args, "--appendonly", "yes")...)
		master.expect("DEBUG DIGEST", digest)
	}
}

func TestAReplicaTakesTheNewNamesThatValkeyLogs(t *testing.T) {
	rename := []string{"--rename-command", "FLUSHALL", "wipe"}
	master, replica := startPeer(t, nodetest.Valkey, rename...), startNode(t, rename...)
	master.expect("SET k v", "+OK")
	replica.follow(master)
	master.expect("wipe", "+OK")
	replica.await("DBSIZE", ":0")
	replica.expectInfo("master_link_status", "up")
}

func TestAGroupNeedsNoneOfTheCommandsThatClientsSee(t *testing.T) {
	args := renames
	for _, name := range strings.Fields("PING PSYNC SYNC REPLCONF REPLICAOF SLAVEOF FAILOVER AUTH HELLO ROLE PUBLISH") {
		args = append(args, "--rename-command", name, "")
	}
	g := startGroup(t, calm, args...)
	master, replica := g.addNode(), g.addNode()
	g.create([]*process{master, replica})
	writeByNewNames(master.connect())
	g.failOver(master)
	replica.await("put after v", "+OK")
	master.awaitDataOf(replica)
}

func TestAMistakeInRenameCommandStopsTheStart(t *testing.T) {
	for want, words := range map[string][]string{`no command "flushal"`: {"FLUSHAL", ""}, "that of another command": {"GET", "SET"}} {
		err := node.Run(t.Context(), settingsOf[config.Node](newProcess(t), append([]string{"--rename-command"}, words...)...))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", words, err, want)
		}
	}
}

func TestSlotsMoveWhateverIsDisabled(t *testing.T) {
	var args []string
	for _, name := range strings.Fields("MSET RESTORE RESTORE-ASKING ASKING SELECT MULTI EXEC DEL UNLINK PING") {
		args = append(args, "--rename-command", name, "")
	}
	m := startMove(t, append(args, "--rename-command", "SET", "put")...)
	m.source.expect("put {b}k v", "+OK")
	m.awaitEnd(m.begin(0))
	m.target.expect("GET {b}k", `"v"`)
	m.targetReplica.awaitDataOf(m.target)
}

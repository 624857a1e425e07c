package node_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func (p *process) awaitSyncError(cause string) {
	p.t.Helper()
	wait.Until(p.t, "INFO says: "+cause, func() bool { return strings.Contains(p.info("holdfast_sync_error"), cause) })
}

func TestAReplicaThatCannotTakeItsMastersDataStopsAskingAndSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		peer, before, after, cause, retry string
		flags                             []string
	}{
		"a module's type":            {peer: nodetest.Redis, before: "VADD k VALUES 2 1 1 e", cause: "vectorset"},
		"a command":                  {peer: nodetest.Redis, after: "VADD k VALUES 2 1 1 e", cause: `unknown command "VADD"`},
		"a database in the snapshot": {before: "COPY kept k DB 9", cause: "database 9", retry: "CONFIG SET repl-timeout 61"},
		"a database in the log":      {after: `EVAL "redis.call('SELECT', 9) redis.call('SET', 'kept', 'wrong')" 0`, cause: "database 9"},
		"on a writable replica": {
			after: `EVAL "redis.call('SET', 'k', 1) redis.call('SELECT', 9) redis.call('SET', 'kept', 'wrong')" 0`, cause: "database 9",
			flags: []string{"--replica-read-only", "no"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, replica := newProcess(t), startNode(t, append(c.flags, "--databases", "4")...)
			if c.peer != "" {
				master.startAsPeer(c.peer)
			} else {
				master.start()
			}
			master.expect("SET kept right", "+OK")
			follow := "REPLICAOF " + master.words()
			if c.before != "" {
				master.expect(c.before, ":1")
			}
			replica.expect(follow, "+OK")
			if c.after != "" {
				replica.await("GET kept", `"right"`)
				master.do(c.after)
			}
			replica.awaitSyncError(c.cause)
			time.Sleep(1500 * time.Millisecond) // Any other failure is tried again within a second.
			master.expectInfo("sync_full", "1")
			if c.after != "" {
				replica.expect("GET kept", `"right"`)
			}
			if log := replica.log(); !strings.Contains(log, "not asked again") {
				t.Error(log)
			}

			master.expect("FLUSHALL", "+OK")
			master.expect("SET cured 1", "+OK")
			if c.retry == "" {
				c.retry = follow
			}
			replica.expect(c.retry, "+OK")
			replica.await("GET cured", `"1"`)
			replica.awaitInfo("holdfast_sync_error", "")
			replica.expect(follow, "+OK Already connected")
		})
	}
}

func TestAReplicaOfAShardTriesAgainByItself(t *testing.T) {
	t.Parallel()
	g := startGroup(t, calm, "--commit-mode", "async")
	master, replica := g.addNode(), g.addNode("--databases", "4")
	g.create([]*process{master, replica})
	master.in(9).expect("SET k v", "+OK")
	replica.awaitSyncError("database 9")
	master.expect("FLUSHALL", "+OK")
	master.expect("SET k cured", "+OK")
	replica.await("GET k", `"cured"`)
	replica.awaitInfo("holdfast_sync_error", "")
}

func TestAToolGetsASnapshotOfOnlyTheFunctions(t *testing.T) {
	for _, tool := range []string{"redis-cli", "valkey-cli"} {
		t.Run(tool, func(t *testing.T) {
			if _, err := exec.LookPath(tool); err != nil {
				t.Skipf("%s is not on PATH", tool)
			}
			master, loader := startNode(t), newProcess(t)
			writeEveryType(master, "some")
			host, port, _ := strings.Cut(master.words(), " ")
			file := filepath.Join(loader.dir, "dump.rdb")
			if output, err := exec.CommandContext(t.Context(), tool, "-h", host, "-p", port, "--functions-rdb", file).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			loader.start("--appendonly", "no")
			loader.expect("FCALL somef 0", ":7")
			loader.expect("DBSIZE", ":0")
			master.expect("REPLCONF rdb-no-compress 1 rdb-no-checksum 1", "+OK")
			master.expect(`REPLCONF rdb-filter-only "functions keys"`, "-ERR Unsupported rdb-filter-only option: keys")
		})
	}
}

package clustertest

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// tightLimit leaves a node about 190 MB: 85 for a derived maxmemory, and 110 as a replica.
const tightLimit = "-d 310000"

func mustInfo(t *testing.T, p *harness.Process, field string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(p.Info(field), 10, 64)
	if err != nil {
		t.Fatalf("%s has no %s: %v", p, field, err)
	}
	return n
}

// setMany sets keys to values of a size that do not compress, and returns the first error.
func setMany(t *testing.T, client redis.Cmdable, prefix string, count, size int) error {
	value := make([]byte, size)
	_, _ = rand.Read(value)
	for done := 0; done < count; {
		pipeline := client.Pipeline()
		for end := min(done+max(megabyte/size, 1), count); done < end; done++ {
			pipeline.Set(t.Context(), fmt.Sprint(prefix, done), value, 0)
		}
		if _, err := pipeline.Exec(t.Context()); err != nil {
			return err
		}
	}
	return nil
}

const blockBytes = 32 << 10

// mustFill adds about so many bytes, in keys that take blockBytes each.
func mustFill(t *testing.T, client redis.Cmdable, prefix string, bytes int64) (keys int64) {
	t.Helper()
	if err := setMany(t, client, prefix, int(bytes/blockBytes), blockBytes-256); err != nil {
		t.Fatal(err)
	}
	return bytes / blockBytes
}

func requireOOM(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "OOM ") {
		t.Fatalf("%s: %v, want OOM", what, err)
	}
}

// requireNoMemory is for a script, where either a write or the interpreter finds that nothing is left.
func requireNoMemory(t *testing.T, what string, err error) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), "not enough memory") {
		requireOOM(t, what, err)
	}
}

func TestAFullNodeAnswersOOMAndStaysUp(t *testing.T) {
	t.Parallel()
	for limit, sizes := range map[string][]int{tightLimit: {500, 5000, megabyte}, "-v 1560000": {megabyte}} {
		node := harness.StartStandaloneUnder(t, limit)
		client, ctx := node.Client(), t.Context()
		for _, size := range sizes {
			mustRun(t, client, "FLUSHALL SYNC")
			requireOOM(t, "filling the node", setMany(t, client, "k", 1<<30/size, size))
			mustRun(t, client, "SAVE", "GET k0")
		}
		shown, used := client.ConfigGet(ctx, "maxmemory").Val()["maxmemory"], mustInfo(t, node, "used_memory")
		if limit := mustInfo(t, node, "maxmemory"); fmt.Sprint(limit) != shown || used < limit || used > limit+4*megabyte {
			t.Errorf("a full node uses %d bytes; INFO shows the limit %d, and CONFIG GET %s", used, limit, shown)
		}

		// Each of these passes the check that comes before a command.
		mustRun(t, client, "FLUSHALL SYNC")
		mustRun(t, client, fmt.Sprint("SETRANGE sparse ", 500*megabyte, " x"))
		requireOOM(t, "BITOP", client.BitOpNot(ctx, "dense", "sparse").Err())
		requireNoMemory(t, "a script", client.Eval(ctx, "local v = string.rep('v', 2^16) for i = 1, 2^14 do redis.call('set', i, v) end", nil).Err())
		if err := client.Eval(ctx, "local t = {} for i = 1, 2^14 do t[i] = string.rep('v', 2^16) .. i end", nil).Err(); !strings.Contains(fmt.Sprint(err), "not enough memory") {
			t.Errorf("a script that keeps a gigabyte: %v", err)
		}
		mustRun(t, client, "DEL 1")
	}
}

func peakResidentBytes(t *testing.T, p *harness.Process) (bytes int64) {
	status, err := os.ReadFile(fmt.Sprint("/proc/", p.PID(), "/status"))
	if err != nil {
		t.Skip("this system has no /proc: ", err)
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &bytes); err != nil {
		t.Fatal(err)
	}
	return bytes << 10
}

func TestAClientThatReadsNoRepliesTakesLittleAtTheDefaults(t *testing.T) {
	t.Parallel()
	node := harness.StartStandalone(t)
	if err := setMany(t, node.Client(), "k", 2, megabyte); err != nil {
		t.Fatal(err)
	}
	const repeats = 3000
	patient := nodetest.Dial(t, node.Addr())
	if _, err := io.WriteString(patient, strings.Repeat("GET k0\r\n", repeats)); err != nil {
		t.Fatal(err)
	}
	nodetest.Dial(t, node.Addr()).Expect("MGET"+strings.Repeat(" k0", repeats), nodetest.Closed)
	transaction := nodetest.Dial(t, node.Addr())
	_, _ = io.WriteString(transaction, "MULTI\r\n"+strings.Repeat("GET k0\r\n", repeats)+"EXEC\r\n")
	if size, _ := io.CopyN(io.Discard, transaction, megabyte); size == megabyte {
		t.Error("a transaction's reply of 3 GB is being sent")
	}
	if _, err := io.CopyN(io.Discard, patient, 300*megabyte); err != nil {
		t.Error("a paused pipeline does not go on: ", err)
	}
	if peak := peakResidentBytes(t, node); peak > 1<<30 {
		t.Errorf("a node with 2 MB of data took %d MB", peak>>20)
	}
}

func TestClientsShareABoundUnderAnRlimit(t *testing.T) {
	t.Parallel()
	node := harness.StartStandaloneUnder(t, "-d 500000", "--save", "")
	client := node.Client()
	mustRun(t, client, "SETRANGE small 999 x", "SETRANGE large 1000000 x")

	// Neither the commands nor the replies fit in the sockets, and all are written before any is read.
	const count = 100_000
	batch := nodetest.Dial(t, node.Addr())
	if _, err := io.WriteString(batch, strings.Repeat("GET small"+strings.Repeat(" ", 100)+"\r\n", count)+"PING\r\n"); err != nil {
		t.Fatal(err)
	}
	replies := bufio.NewReader(batch)
	_, err := replies.Discard(count * len("$1000\r\n\r\n"+strings.Repeat("x", 1000)))
	if last, _ := replies.ReadString('\n'); last != "+PONG\r\n" {
		t.Fatalf("a long pipeline ends with %q: %v", last, err)
	}

	requireOOM(t, "filling the node", setMany(t, client, "k", 1<<15, blockBytes))
	flood(t, nodetest.Dial(t, node.Addr()), "", strings.Repeat("GET large\r\n", 1<<10))
	flood(t, nodetest.Dial(t, node.Addr()), "*2\r\n$4\r\nECHO\r\n$500000000\r\n", strings.Repeat("v", megabyte))
	for range 60 {
		_, _ = io.WriteString(nodetest.Dial(t, node.Addr()), "MGET"+strings.Repeat(" large", 20)+"\r\n")
	}
	harness.Eventually(t, "the largest clients are closed", func() bool { return mustInfo(t, node, "evicted_clients") >= 50 })
	mustRun(t, client, "GET small")
}

func follow(t *testing.T, replica *harness.Process, addr string) {
	t.Helper()
	mustRun(t, replica.Client(), "REPLICAOF "+strings.Replace(addr, ":", " ", 1))
}

func awaitLink(t *testing.T, replica *harness.Process) {
	t.Helper()
	harness.Eventually(t, "the replica follows", func() bool { return replica.Info("master_link_status") == "up" })
}

func TestADerivedLimitNeverEvictsWhatANodeWasGiven(t *testing.T) {
	t.Parallel()
	cache := []string{"--maxmemory-policy", "allkeys-lru", "--appendonly", "no"}
	master, replica := harness.StartStandalone(t, cache...), harness.StartStandaloneUnder(t, tightLimit, cache...)
	derived := mustInfo(t, replica, "maxmemory")
	keys := mustFill(t, master.Client(), "synced", derived+derived/16)
	follow(t, replica, master.Addr())
	awaitLink(t, replica)
	keys += mustFill(t, master.Client(), "streamed", derived/16)
	harness.Stop(master)
	mustRun(t, replica.Client(), "REPLICAOF NO ONE")
	master.Ulimit = tightLimit
	master.Start()
	for _, node := range []*harness.Process{master, replica} {
		client := node.Client()
		harness.Eventually(t, "the node takes a write", func() bool { return client.Set(t.Context(), "new", 1, 0).Err() == nil })
		if got, limit := client.DBSize(t.Context()).Val(), mustInfo(t, node, "maxmemory"); got != keys+1 || limit < mustInfo(t, node, "used_memory") {
			t.Errorf("%s has %d of %d keys, under the limit %d", node, got, keys+1, limit)
		}
		mustFill(t, client, "later", 8*megabyte)
		if mustInfo(t, node, "evicted_keys") == 0 {
			t.Errorf("%s has no limit any more", node)
		}
	}
}

func TestUpDividesTheMemoryAmongItsNodes(t *testing.T) {
	t.Parallel()
	whole, port := mustInfo(t, harness.StartStandalone(t), "maxmemory"), freeport.BlockFor(t, upProcesses)
	startUp(t, t.TempDir(), port, "--shards", "2", "--replicas", "0")
	shown := nodetest.Dial(t, fmt.Sprint("127.0.0.1:", port)).Do("CONFIG GET maxmemory")
	var each int64
	if _, err := fmt.Sscanf(shown, `["maxmemory", "%d"]`, &each); err != nil || each <= whole/4 || each > whole/2 {
		t.Errorf("each of two nodes has %s, and one alone %d", shown, whole)
	}
}

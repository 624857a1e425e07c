package clustertest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// upProcesses is three shards with a replica each, three sentinels and a proxy.
const upProcesses = 10

// An up is a run of holdfast up.
type up struct{ harness.Command }

func startUp(t testing.TB, dir string, port int, flags ...string) up {
	t.Helper()
	u := up{harness.StartCommand(t, append([]string{harness.Binary("holdfast"), "up", "--dir", dir, "--port", fmt.Sprint(port)}, flags...)...)}
	t.Cleanup(u.stop)
	u.AwaitOutput("The cluster is ready")
	return u
}

func (u up) stop() {
	u.Signal(syscall.SIGINT)
	u.AwaitOrKill(time.Minute)
}

func clusterAt(t testing.TB, port int) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{fmt.Sprint("127.0.0.1:", port)}})
	t.Cleanup(func() { client.Close() })
	return client
}

//test:waiting
func TestUpStopsEverythingAndStartsAgainFromItsDirectory(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), freeport.BlockFor(t, upProcesses)
	first := startUp(t, dir, port)
	if err := clusterAt(t, port).Set(t.Context(), "greeting", "hello", 0).Err(); err != nil {
		t.Fatal(err)
	}
	proxy := fmt.Sprint("127.0.0.1:", port+upProcesses-1)
	if line, _, _ := strings.Cut(first.Output(), "\n"); !strings.HasSuffix(line, " "+proxy) {
		t.Errorf("up begins with %q", line)
	}
	if got := nodetest.Dial(t, proxy).Do("GET greeting"); got != `"hello"` {
		t.Errorf("the proxy has %s", got)
	}
	inDatabase := func() *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: proxy, DB: 15})
		t.Cleanup(func() { client.Close() })
		return client
	}
	mustRun(t, inDatabase(), "SET greeting goodbye")
	if first.stop(); !first.State().Success() {
		t.Fatalf("up ended with %v", first.State())
	}
	for i := range upProcesses {
		if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port+i)); err == nil {
			conn.Close()
			t.Errorf("port %d is still open", port+i)
		}
	}

	second := startUp(t, dir, port)
	if got, err := clusterAt(t, port).Get(t.Context(), "greeting").Result(); got != "hello" {
		t.Errorf("after a restart the key is %q, %v", got, err)
	}
	if got, err := inDatabase().Get(t.Context(), "greeting").Result(); got != "goodbye" {
		t.Errorf("after a restart the key in database 15 is %q, %v", got, err)
	}
	last := fmt.Sprint("127.0.0.1:", port+upProcesses-2)
	sentinel := redis.NewClient(&redis.Options{Addr: last, MaxRetries: -1})
	defer sentinel.Close()
	// The cluster is ready once two of its sentinels are.
	harness.Eventually(t, "the last sentinel answers", func() bool { return sentinel.Ping(t.Context()).Err() == nil })
	sentinel.Shutdown(t.Context())
	second.AwaitOutput("sentinel " + last + " has ended")
}

//test:waiting
func TestUpStopsAndNamesANodeThatCannotSave(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), freeport.BlockFor(t, upProcesses)
	u := startUp(t, dir, port, "--shards", "1", "--replicas", "0")
	nodetest.Dial(t, fmt.Sprint("127.0.0.1:", port)).Expect("SET k v", "+OK")
	// Not even root can put a file in the place of a directory.
	snapshot := filepath.Join(dir, fmt.Sprint("node-", port), "dump.rdb")
	if err := errors.Join(os.RemoveAll(snapshot), os.Mkdir(snapshot, 0o755)); err != nil {
		t.Fatal(err)
	}
	u.stop()
	_, cause, _ := strings.Cut(u.Output(), fmt.Sprintf("node 127.0.0.1:%d did not stop cleanly (exit status 1)", port))
	if u.State().ExitCode() != 1 || !strings.Contains(cause, "dump.rdb") {
		t.Fatalf("up ended with %v:\n%s", u.State(), u.Output())
	}

	if err := os.Remove(snapshot); err != nil {
		t.Fatal(err)
	}
	startUp(t, dir, port, "--shards", "1", "--replicas", "0")
	nodetest.Dial(t, fmt.Sprint("127.0.0.1:", port)).Expect("GET k", `"v"`)
}

func TestValkeyToolsWorkUnmodified(t *testing.T) {
	t.Parallel()
	cli, benchmark := harness.Tool(t, "valkey-cli"), harness.Tool(t, "valkey-benchmark")
	first := freeport.BlockFor(t, upProcesses)
	startUp(t, t.TempDir(), first)
	port := fmt.Sprint(first)
	for _, step := range []struct {
		command []string
		want    []string
	}{
		{[]string{cli, "-c", "-p", port, "set", "foo", "in the last shard"}, []string{"OK"}},
		{[]string{cli, "-c", "-p", port, "get", "foo"}, []string{"in the last shard"}},
		{[]string{cli, "--cluster", "check", "127.0.0.1:" + port}, []string{"1 keys in 3 primaries", "All nodes agree", "All 16384 slots covered"}},
		{[]string{benchmark, "--cluster", "-p", port, "-t", "set,get", "-n", "3000", "-c", "6", "-r", "100", "--csv"}, []string{`"SET",`, `"GET",`}},
	} {
		output, err := exec.CommandContext(t.Context(), step.command[0], step.command[1:]...).CombinedOutput()
		for _, want := range step.want {
			if err != nil || !strings.Contains(string(output), want) || strings.Contains(string(output), "WARN") {
				t.Fatalf("%v: %v, and want %q without a warning in:\n%s", step.command, err, want, output)
			}
		}
	}
}

func BenchmarkUpUntilReady(b *testing.B) {
	port := freeport.BlockFor(b, upProcesses)
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		up := startUp(b, b.TempDir(), port)
		times = append(times, time.Since(start))
		up.stop()
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "worst-ms")
}

//test:waiting
func TestUpStaysUpForAShardThatWaitsForItsOperator(t *testing.T) {
	t.Parallel()
	dir, port, flags := t.TempDir(), freeport.BlockFor(t, upProcesses), []string{"--shards", "1", "--replicas", "0"}
	startUp(t, dir, port, flags...).stop()
	for _, name := range []string{"appendonlydir", "dump.rdb"} {
		if err := os.RemoveAll(filepath.Join(dir, fmt.Sprint("node-", port), name)); err != nil {
			t.Fatal(err)
		}
	}
	u := up{harness.StartCommand(t, append([]string{harness.Binary("holdfast"), "up", "--dir", dir, "--port", fmt.Sprint(port)}, flags...)...)}
	t.Cleanup(u.stop)
	u.AwaitOutput("needs what is advised above")
	failover := exec.Command(harness.Binary("holdfast"), "failover", "--accept-data-loss", "--yes", "--sentinels", fmt.Sprint("127.0.0.1:", port+1))
	if output, err := failover.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

package holdfasttest_test

import (
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// The tests that are not parallel look at the whole process.

func filesIn(dir string) (files []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return nil
	})
	return files
}

func TestNothingIsWrittenAndNothingIsLeft(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Chdir(dir)
	before := goleak.IgnoreCurrent()
	var addrs []string
	output := runTest(func(inner testing.TB) {
		node, g := holdfasttest.Node(inner), holdfasttest.Cluster(inner, 2, 1)
		addrs = append(append(g.Addrs(), g.SentinelAddrs()...), node.Addr())
		ask(node.Addr(), "SET k v")
		ask(g.MasterOf("k"), "SET k v")
		// Gossip is then left with probes that nobody answers.
		g.Kill(g.MasterOf("k"))
		if files := filesIn(dir); files != nil {
			t.Errorf("the servers have written %v", files)
		}
		if ask(node.Addr(), "SAVE"); len(filesIn(dir)) == 0 {
			t.Error("SAVE has written elsewhere")
		}
	})
	if output != "" {
		t.Errorf("a test that passed was told: %s", output)
	}
	if err := goleak.Find(before); err != nil {
		t.Error(err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	for _, addr := range addrs {
		client, _ := net.ResolveTCPAddr("tcp", addr)
		for _, port := range []int{client.Port, client.Port + topology.BusOffset} {
			if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
				conn.Close()
				t.Errorf("port %d is still open", port)
			}
		}
	}
}

func TestTheMemoryOfTheDataIsGivenBack(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	mappedBytes := func() (pages int) {
		text, _ := os.ReadFile("/proc/self/statm")
		if _, err := fmt.Sscan(string(text), &pages); err != nil {
			t.Fatal(err)
		}
		return pages * os.Getpagesize()
	}
	// A node with a key maps 34 MB, so these would leave twice the margin for Go's own mappings.
	const nodes, margin = 60, 1 << 30
	before := mappedBytes()
	for range nodes {
		t.Run("", func(t *testing.T) { expect(t, holdfasttest.Node(t).Addr(), "SET k v", "OK") })
	}
	if grown := mappedBytes() - before; grown > margin {
		t.Errorf("%d MB more are mapped", grown>>20)
	}
}

func TestTheProcessKeepsItsLimitsAndItsEnvironmentToItself(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	t.Setenv("HOLDFAST_REQUIREPASS", "for a real server")
	t.Setenv("HOLDFAST_CLUSTER_SECRET", "for a real server")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	expect(t, holdfasttest.Node(t, "maxmemory 10mb").Addr(), "SET k v", "OK")
	expect(t, holdfasttest.Shard(t, 1).Masters()[0], "SET k v", "OK")
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		t.Errorf("Go's memory limit is now %d", limit)
	}
}

func TestIdleClientsForceNoCollection(t *testing.T) {
	forced := func() uint32 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.NumForcedGC
	}
	before, node := forced(), holdfasttest.Node(t)
	// A real node collects once these have given up their buffers.
	const clients = 100
	for range clients {
		client := redis.NewClient(&redis.Options{Addr: node.Addr()})
		defer client.Close()
		if err := client.Echo(t.Context(), make([]byte, 30<<10)).Err(); err != nil {
			t.Fatal(err)
		}
	}
	// The node looks at its clients once a second, and ends this one at a later look than that which finds the others idle.
	expect(t, node.Addr(), "CONFIG SET timeout 3", "OK")
	last, err := net.Dial("tcp", node.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer last.Close()
	_, _ = last.Read(make([]byte, 1))
	if count := forced() - before; count != 0 {
		t.Errorf("%d collections were forced", count)
	}
}

func TestRunningOutOfDescriptorsIsNamed(t *testing.T) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	output := runTest(func(inner testing.TB) {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}); err != nil {
			inner.Fatalf("%v", err)
		}
		defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) }()
		holdfasttest.Node(inner)
	})
	if !strings.Contains(output, "too many open files") {
		t.Errorf("the test was told: %s", output)
	}
}

func TestAFailedTestShowsTheLogs(t *testing.T) {
	t.Parallel()
	var g *holdfasttest.Group
	output := runTest(func(inner testing.TB) {
		g = holdfasttest.Shard(inner, 0)
		inner.Errorf("a failure")
	})
	for _, want := range []string{"the log of node " + g.Addrs()[0], "Ready to accept connections", "the log of sentinel", "elected leader"} {
		if !strings.Contains(output, want) {
			t.Errorf("%q is not in:\n%s", want, output)
		}
	}
}

func TestMistakesFailTheTestAndSayWhy(t *testing.T) {
	t.Parallel()
	f := new(fakeTest)
	defer f.end()
	var node *holdfasttest.Server
	var shard, cluster *holdfasttest.Group
	if output := f.try(func() {
		node, shard, cluster = holdfasttest.Node(f), holdfasttest.Shard(f, 1), holdfasttest.Cluster(f, 2, 0, "down-after-milliseconds 400")
		cluster.Kill(cluster.Masters()[1])
	}); output != "" {
		t.Fatal(output)
	}
	for _, mistake := range []struct {
		make func()
		want string
	}{
		{func() { holdfasttest.Node(f, "maxmemroy 1mb") }, `"maxmemroy 1mb": `},
		{func() { holdfasttest.Node(f, "requirepass", "secret") }, "requirepass takes one value"},
		{func() { holdfasttest.Node(f, "port 6379") }, "port cannot be set"},
		{func() { holdfasttest.Node(f, "dir .") }, "dir cannot be set"},
		{func() { holdfasttest.Node(f, "aclfile /no/such/file") }, "/no/such/file"},
		{func() { holdfasttest.Shard(f, 1, "cluster-enabled yes") }, "cluster-enabled cannot be set"},
		{func() { holdfasttest.Shard(f, 1, "metrics-port 7100") }, "for Node alone"},
		{func() { shard.Proxy("requirepass secret") }, "the nodes check the passwords"},
		{func() { shard.Proxy("port 6379") }, "port cannot be set"},
		{func() { shard.Proxy("group other") }, "group cannot be set"},
		{func() { holdfasttest.Shard(f, -1) }, "0 replicas or more, not -1"},
		{func() { holdfasttest.Cluster(f, 0, 1) }, "1 shard or more, not 0"},
		{func() { holdfasttest.Cluster(f, 2, math.MaxInt) }, "at most 30 nodes"},
		{func() { node.AdvanceClock(-time.Second) }, "only forward"},
		{func() { shard.AdvanceClock(math.MaxInt64) }, "at most 100 years"},
		{node.Restart, "is running: Kill it first"},
		{func() { node.Kill(); node.Kill() }, "is not running"},
		{func() { shard.Kill(node.Addr()) }, "the group has no node"},
		{func() { shard.Failover(shard.ReplicasOf(shard.Masters()[0])[0]) }, "is no master"},
		{func() { shard.MoveSlots(0, 1, shard.Masters()[0]) }, "use Cluster"},
		{func() { cluster.Failover(cluster.Masters()[0]) }, "no running replica"},
		{func() { cluster.MoveSlots(5, 4, cluster.Masters()[0]) }, "no range of slots"},
		{func() { cluster.MoveSlots(0, 16384, cluster.Masters()[0]) }, "no range of slots"},
		{func() { cluster.MoveSlots(0, 1, cluster.Masters()[1]) }, "Restart it first"},
		{func() { f.end(); f.output.Reset(); node.Restart() }, "the servers have ended"},
	} {
		if got := f.try(mistake.make); !strings.HasPrefix(got, "holdfasttest: ") || !strings.Contains(got, mistake.want) {
			t.Errorf("got %q, want %q", got, mistake.want)
		}
	}
}

// ownBuildFlags lets another build use what was compiled for this test.
func ownBuildFlags() (flags []string) {
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-race" || setting.Key == "-tags" || setting.Key == "-trimpath" {
			flags = append(flags, setting.Key+"="+setting.Value)
		}
	}
	return flags
}

// TestAModuleOutsideTheCheckoutUsesIt needs only what building this module has put in the module cache.
func TestAModuleOutsideTheCheckoutUsesIt(t *testing.T) {
	t.Parallel()
	const module = "github.com/holdfast-kv/holdfast"
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	// Our own requirements stand in for what go mod tidy would fetch and write.
	requirements := strings.Replace(read("../go.mod"), module, "example.com/shop", 1)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":       fmt.Sprintf("%s\nrequire %s v0.0.0\n\nreplace %[2]s => %q\n", requirements, module, root),
		"go.sum":       read("../go.sum"),
		"shop_test.go": read("testdata/shop_test.go"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args ...string) string {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off", "GORACE=atexit_sleep_ms=0")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, output)
		}
		return string(output)
	}
	// Without a package's name, go test shows all that the test prints.
	if output := run(append([]string{"test", "-count=1", "-vet=off"}, ownBuildFlags()...)...); !strings.HasPrefix(output, "PASS\nok ") {
		t.Errorf("it printed:\n%s", output)
	}
	imported := run("list", "-deps", module+"/holdfasttest")
	for _, unwanted := range []string{"cobra", "nohangup", "go-redis"} {
		if strings.Contains(imported, unwanted) {
			t.Errorf("holdfasttest imports %s", unwanted)
		}
	}
}

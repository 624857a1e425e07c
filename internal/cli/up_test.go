package cli

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/internal/cli/child"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// startUp returns all that holdfast up has printed once it is ready. TestMain puts holdfast on the PATH.
func startUp(t *testing.T, args ...string) (greeting string, stop func()) {
	log := filepath.Join(t.TempDir(), "output")
	up := must(child.Start(append([]string{must(exec.LookPath("holdfast")), "up"}, args...), log))
	stop = func() {
		up.Terminate()
		up.AwaitOrKill(time.Minute)
	}
	t.Cleanup(stop)
	wait.Until(t, "up has greeted or failed", func() bool {
		greeting = string(must(os.ReadFile(log)))
		return strings.Contains(greeting, "Ctrl-C") || strings.Contains(greeting, "holdfast: ")
	})
	return greeting, stop
}

func TestUpRunsASingleShardForSentinelClients(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	ctx, port := t.Context(), freeport.BlockFor(t, 6)
	place := []string{"--dir", t.TempDir(), "--port", fmt.Sprint(port)}
	sentinels := fmt.Sprintf("127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", port+2, port+3, port+4)
	expect := func(output string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(output, part) {
				t.Fatalf("%q is not in:\n%s", part, output)
			}
		}
	}
	// A cluster has no database 3, and takes no keys of two slots in one command.
	connect := func() *redis.Client {
		client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "mymaster", SentinelAddrs: strings.Split(sentinels, ","), DB: 3})
		t.Cleanup(func() { client.Close() })
		return client
	}

	greeting, stop := startUp(t, append(place, "--single-shard")...)
	expect(greeting, "The shard is ready", fmt.Sprint("redis-cli -p ", port), "ask the sentinels "+sentinels+" for the master mymaster")
	first := connect()
	must(first.MSet(ctx, "a", 1, "b", 2).Result())
	first.Close()
	must(exec.Command("holdfast", "failover", "--yes", "--sentinels", sentinels).Output())
	stop()

	greeting, _ = startUp(t, append(place, "--shards", "1")...)
	expect(greeting, fmt.Sprintf("holds a shard made with --port %d --single-shard --replicas 1", port))

	greeting, _ = startUp(t, append(place, "--single-shard")...)
	expect(fmt.Sprint(must(connect().MGet(ctx, "a", "b").Result())), "[1 2]")
	for _, label := range []string{"Connect:  ", "Direct:   "} {
		_, named, _ := strings.Cut(greeting, label+"redis-cli -p ")
		master := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + strings.Fields(named)[0], DB: 3})
		defer master.Close()
		expect(must(master.Info(ctx, "replication").Result()), "role:master")
		expect(must(master.Get(ctx, "b").Result()), "2")
	}
}

func TestUpFindsItsProxyAPortUnlessItWasGivenOne(t *testing.T) {
	first := freeport.BlockFor(t, 9)
	shape := layout{Port: first, Shards: 1}
	if port, metricsPort, err := shape.proxyPorts(); port != first+4 || metricsPort != 0 || err != nil {
		t.Errorf("got %d and %d, %v", port, metricsPort, err)
	}
	shape.metricsPort = first + 4
	if port, metricsPort, err := shape.proxyPorts(); shape.isMembers(port) || port == 0 || metricsPort != first+8 || err != nil {
		t.Errorf("where the metrics follow the sentinels, got %d and %d, %v", port, metricsPort, err)
	}
	taken := must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+4)))
	defer taken.Close()
	shape.metricsPort = 0
	if port, _, err := shape.proxyPorts(); port == first+4 || port == 0 || err != nil {
		t.Errorf("where the port is taken, got %d, %v", port, err)
	}
	shape.proxyPort = first + 4
	if _, _, err := shape.proxyPorts(); !strings.Contains(fmt.Sprint(err), "another --proxy-port") {
		t.Errorf("where the given port is taken, got %v", err)
	}
}

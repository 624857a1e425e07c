package clustertest

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/testing/certtest"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestAGroupTakesUpTLSOneProcessAtATime(t *testing.T) {
	t.Parallel()
	g, files := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, DownAfter: calm}), certtest.New(t)
	load, tlsPorts := startLoad(t, g), map[*harness.Process]string{}
	for _, p := range slices.Concat(g.Sentinels, g.Nodes) {
		tlsPorts[p] = fmt.Sprint(freeport.For(t))
		harness.Stop(p)
		p.Args = slices.Concat(p.Args, files.Flags(), []string{"--tls-port", tlsPorts[p]})
		p.Start()
		g.AwaitQuorum()
		g.AwaitWhole()
	}

	first, second := g.Master(1), g.Master(2)
	for kind, port := range map[string]func(*harness.Process) string{
		"plain": func(p *harness.Process) string { return portOf(p.Addr()) },
		"TLS":   func(p *harness.Process) string { return tlsPorts[p] },
	} {
		dial := func(p *harness.Process) *nodetest.Conn {
			if kind == "TLS" {
				return nodetest.DialTLS(t, "127.0.0.1:"+port(p), files.Client())
			}
			return nodetest.Dial(t, p.Addr())
		}
		node, sentinel, events := dial(first), dial(g.Sentinels[0]), dial(g.Sentinels[1])
		node.Expect("GET "+keyIn(g.Shard(2)), "-MOVED ... 127.0.0.1:"+port(second))
		key := keyIn(g.Shard(1)) // No client writes it.
		slot := slots.Of([]byte(key))
		node.Expect(fmt.Sprint("CLUSTER SETSLOT ", slot, " MIGRATING ", idOf(t, second)), "+OK")
		node.Expect("GET "+key, "-ASK ... 127.0.0.1:"+port(second))
		node.Expect(fmt.Sprint("CLUSTER SETSLOT ", slot, " STABLE"), "+OK")
		node.Expect("CLUSTER SLOTS", fmt.Sprintf(`...:%s, ...:%s, ...`, port(first), port(second)))
		node.Expect("CLUSTER NODES", fmt.Sprintf(`... 127.0.0.1:%s@...`, port(second)))
		node.Expect("CLUSTER SHARDS", fmt.Sprintf(`..."port", :%s, "tls-port", :%s...`, portOf(second.Addr()), tlsPorts[second]))
		sentinel.Await("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster-2", fmt.Sprintf(`["127.0.0.1", %q]`, port(second)))
		sentinel.Await("SENTINEL SENTINELS mymaster-2", fmt.Sprintf(`..."port", %q...`, port(g.Sentinels[2])))
		replica := g.Replicas(2)[0]
		sentinel.Await("SENTINEL REPLICAS mymaster-2", fmt.Sprintf(`..."port", %q..."master-port", %q...`, port(replica), port(second)))

		events.Do("SUBSCRIBE +switch-master")
		g.MustCLI("failover", replica.Addr(), "--yes")
		// A sentinel that lags may first announce an earlier failover.
		for want := fmt.Sprintf(`"mymaster-2 127.0.0.1 %s 127.0.0.1 %s"]`, port(second), port(replica)); ; {
			if event := events.Receive(); strings.HasSuffix(event, want) {
				break
			} else if event == nodetest.Closed {
				t.Fatalf("the sentinel did not announce %s", want)
			}
		}
		second = replica
		g.AwaitWhole()
	}

	next := files.Another("next")
	g.MustCLI("config", "set", "tls-cert-file", next.Cert, "tls-key-file", next.Key, "--yes")
	for _, p := range g.Nodes {
		if _, err := p.Do("CONFIG", "SET", "tls-cluster", "yes"); err != nil {
			t.Fatal(err)
		}
		load.awaitWrites()
	}
	harness.Eventually(t, "the nodes shut out a CLI without TLS", func() bool {
		output, _ := g.CLI("keys", "--big")
		return strings.Contains(output, "requires TLS")
	})
	g.AwaitWhole()
	load.finish()
	g.MustCLI(append([]string{"check", "--data"}, files.Flags()...)...)
}

func TestUpSecurePrintsCommandsThatWorkAndNoSecret(t *testing.T) {
	t.Parallel()
	cli, dir := harness.Tool(t, "valkey-cli"), t.TempDir()
	u := startUp(t, dir, freeport.BlockFor(t, upProcesses), "--secure", "--shards", "2", "--replicas", "0",
		"--metrics-port", fmt.Sprint(freeport.BlockFor(t, upProcesses)))
	printed := func(label string) string {
		return regexp.MustCompile(label + `: +(.*?)(    \(|\n)`).FindStringSubmatch(u.Output())[1]
	}
	shell := func(line string) string {
		output, _ := exec.Command("sh", "-c", line).CombinedOutput()
		return strings.TrimSpace(string(output))
	}
	connect := strings.Replace(printed("Connect"), "redis-cli", cli, 1)
	// These keys are on different shards.
	for _, key := range []string{"a", "b"} {
		if got := shell(connect + " incr " + key); got != "1" {
			t.Errorf("%s: %s", connect, got)
		}
	}
	if got := shell(strings.Replace(printed("Direct"), "redis-cli", cli, 1) + " incr a"); got != "2" {
		t.Errorf("past the proxy: %s", got)
	}
	if got := shell(connect[strings.Index(connect, cli):] + " get a"); !strings.Contains(got, "NOAUTH") {
		t.Errorf("without the password: %s", got)
	}
	if got := shell(strings.Replace(printed("Inspect"), "holdfast", harness.Binary("holdfast"), 1) + " --json"); !strings.Contains(got, `"shards"`) {
		t.Errorf("status: %s", got)
	}
	trust, err := credentials.Tool{CACertFile: dir + "/secrets/ca.crt", ServerName: "127.0.0.1"}.Config()
	password, unread := config.ReadSecrets(dir+"/secrets/password", 1)
	if err != nil || unread != nil {
		t.Fatal(err, unread)
	}
	browser := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	for login, want := range map[string]int{"": http.StatusUnauthorized, "me:" + password[0] + "@": http.StatusOK} {
		page, err := browser.Get(strings.Replace(printed("Watch"), "//", "//"+login, 1))
		if err != nil {
			t.Fatal(err)
		}
		if page.Body.Close(); page.StatusCode != want {
			t.Errorf("the page answers %s, want %d", page.Status, want)
		}
	}
	processes := shell("ps -ww -A -o args")
	if !strings.Contains(processes, dir+"/secrets/password") {
		t.Fatalf("the nodes are not among the processes:\n%s", processes)
	}
	for _, name := range []string{"password", "cluster-secret"} {
		secret, err := os.ReadFile(filepath.Join(dir, "secrets", name))
		if err != nil || strings.Contains(processes+u.Output(), strings.TrimSpace(string(secret))) {
			t.Errorf("the %s is shown, or missing: %v", name, err)
		}
	}
}

func TestDataMovesOverTLSToAndFromValkey(t *testing.T) {
	t.Parallel()
	files := certtest.New(t)
	flagsFor := func(port string) []string {
		return append(files.Flags(), "--tls-port", port, "--tls-replication", "yes", "--tls-cluster", "yes")
	}
	theirPort, ourPort := fmt.Sprint(freeport.For(t)), fmt.Sprint(freeport.For(t))
	theirs := nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Valkey, append(flagsFor(theirPort), "--repl-diskless-sync-delay", "0")...))
	ours := nodetest.Dial(t, harness.StartStandalone(t, flagsFor(ourPort)...).Addr())

	theirs.Expect("SET in 1", "+OK")
	ours.Expect("REPLICAOF 127.0.0.1 "+theirPort, "+OK")
	ours.Await("GET in", `"1"`)
	theirs.Expect("INFO replication", "...port="+ourPort+",...")
	ours.Expect("REPLICAOF NO ONE", "+OK")
	ours.Expect("SET moved 2", "+OK")
	ours.Expect("MIGRATE 127.0.0.1 "+theirPort+" moved 0 30000", "+OK")

	g := harness.Start(t, harness.Options{DownAfter: calm})
	from := []string{"import", "--from", "127.0.0.1:" + theirPort, "--yes"}
	mustRefuse(t, g, "add --from-tls", from...)
	mustRefuse(t, g, "unknown authority", append(from, "--from-tls")...)
	from = append(from, "--from-tls-ca-cert-file", files.CA, "--from-tls-cert-file", files.Cert, "--from-tls-key-file", files.Key)
	mustRefuse(t, g, "not elsewhere", append(from, "--from-tls-server-name", "elsewhere")...)
	g.MustCLI(from...)
	nodetest.Dial(t, g.Master(1).Addr()).Expect("MGET in moved", `["1", "2"]`)

	ours.Expect("SET out 3", "+OK")
	theirs.Expect("REPLICAOF 127.0.0.1 "+ourPort, "+OK")
	theirs.Await("GET out", `"3"`)
	ours.Expect("INCR out", ":4")
	theirs.Await("GET out", `"4"`)
}

package clustertest

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func awaitInEveryLog(t *testing.T, g *harness.Group, text string) {
	t.Helper()
	for _, p := range g.Processes() {
		harness.Eventually(t, fmt.Sprintf("%s logs %q", p, text), func() bool { return strings.Contains(p.Log(), text) })
	}
}

func TestASecureGroupFailsOverAndReshards(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, Secure: true}, func(t *testing.T, g *harness.Group) {
		filled, load := fill(t, g, 1000), startLoad(t, g)
		before, master := g.Shard(1), g.Master(1)
		master.Kill()
		g.AwaitFailover(before)
		load.awaitWrites()
		master.Start()
		g.AwaitWhole()
		if g.Status().Group.Cluster {
			g.MustCLI("reshard", "--slots", "0-999", "--to", g.Master(2).Addr(), "--yes")
			awaitJob(t, g)
			subscription := g.Master(1).Client().Subscribe(t.Context(), "news")
			defer subscription.Close()
			harness.Eventually(t, "a message crosses the cluster", func() bool {
				_, _ = g.Master(2).Do("PUBLISH", "news", "m")
				received, _ := subscription.ReceiveTimeout(t.Context(), 100*time.Millisecond)
				_, isMessage := received.(*redis.Message)
				return isMessage
			})
		}
		g.MustCLI("backup", filepath.Join(t.TempDir(), "backup"))
		load.finish(filled)
		g.MustCLI("check", "--data")
	})
}

func TestTheSecretAndCertificatesRotateUnderLoad(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 1, Replicas: 1, Secure: true, DownAfter: calm})
	load, before, old, next := startLoad(t, g), g.Shard(1), g.Security.Secrets()[0], rand.Text()
	replica := g.Replicas(1)[0]

	g.Security.SetSecrets(old, next)
	g.Security.Renew("renewed")
	awaitInEveryLog(t, g, "secrets=2")
	awaitInEveryLog(t, g, "read the TLS certificates again")
	g.Security.SetSecrets(next)
	awaitInEveryLog(t, g, "secrets=1")
	harness.Eventually(t, "the link of the old secret is replaced", func() bool {
		return g.Master(1).Info("sync_partial_ok") != "0" && replica.Info("master_link_status") == "up"
	})
	g.AwaitWhole()

	load.finishWithoutErrors()
	if after := g.Shard(1); after.Epoch != before.Epoch || after.InSync.Version != before.InSync.Version {
		t.Errorf("the shard went from %+v to %+v", before, after)
	}
	mustRefuse(t, g, "wrong cluster-secret", "status", "--cluster-secret", old)
}

// The outsider has a valid certificate, so that the secret alone keeps it out.
func TestAProcessWithoutTheSecretCanDoNothing(t *testing.T) {
	t.Parallel()
	for name, encrypted := range map[string]bool{"with TLS": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := harness.Start(t, harness.Options{Secure: true, Unencrypted: !encrypted, DownAfter: calm})
			guess := []string{"--cluster-secret", "guess"}
			o := outsider{t, g, append(g.Security.Flags(), guess...), control.Dialer{Credentials: g.Security.Watched(guess...)}}
			if _, err := g.Master(1).Do("SET", "k", "v"); err != nil {
				t.Fatal(err)
			}
			before := g.Status()
			o.cannotJoin()
			o.cannotReplicate()
			o.cannotVote()
			o.cannotCommand()
			if after := g.Status(); len(after.Group.Nodes) != 1 || len(after.Sentinels) != 3 || after.Group.Epoch != before.Group.Epoch {
				t.Errorf("the group is now %+v", after)
			}
		})
	}
}

type outsider struct {
	t      *testing.T
	group  *harness.Group
	flags  []string
	dialer control.Dialer
}

// start runs a process of the outsider's until the test ends, and returns once it has logged a text.
func (o outsider) start(binary string, port int, text string, args ...string) {
	o.t.Helper()
	argv := slices.Concat([]string{harness.Binary(binary), "--port", fmt.Sprint(port), "--dir", o.t.TempDir()}, o.flags, args)
	harness.StartCommand(o.t, argv...).AwaitOutput(text)
}

func (o outsider) cannotOpen(p *harness.Process, streams ...control.Stream) {
	o.t.Helper()
	for _, stream := range streams {
		if _, err := o.dialer.Dial(o.t.Context(), p.Addr(), "", stream); err == nil || !strings.Contains(err.Error(), "wrong cluster-secret") {
			o.t.Errorf("the stream %s of %s: %v", stream, p, err)
		}
	}
}

func (o outsider) cannotJoin() {
	o.start("node", freeport.For(o.t), "wrong cluster-secret", "--sentinels", strings.Join(o.group.SentinelAddrs(), ","))
	o.cannotOpen(o.group.Master(1), control.StreamGossip, "gossip-packets", "publish-1")
}

func (o outsider) cannotReplicate() {
	master := o.group.Master(1)
	o.cannotOpen(master, "replication", "heartbeat", "migrate-1", "backup-1", "backup-2", "backup-any-1", "load-1", "load-live-1", "part-1")
	args := append([]string{"--replicaof"}, strings.Split(master.Addr(), ":")...)
	if o.group.Security.Encrypted {
		args = append(args, "--tls-replication", "yes")
	}
	o.start("node", freeport.For(o.t), "the master wants a password", args...)
	if syncs := master.Info("sync_full"); syncs != "0" {
		o.t.Errorf("the master has served %s syncs", syncs)
	}
}

func (o outsider) cannotVote() {
	port := freeport.For(o.t)
	addr := fmt.Sprint("127.0.0.1:", port)
	o.start("sentinel", port, "sentinel started", "--sentinels", strings.Join(append(o.group.SentinelAddrs(), addr), ","))
	// Not even an operator's invitation helps.
	mustRefuse(o.t, o.group, "cluster-secret", "sentinels", "add", addr, "--yes", "--timeout", "2s")
	for _, sentinel := range o.group.Sentinels {
		o.cannotOpen(sentinel, control.StreamRaft, "calls")
	}
}

func (o outsider) cannotCommand() {
	o.cannotOpen(o.group.Master(1), "calls")
	for _, args := range [][]string{{"status"}, {"failover", "--yes"}, {"config", "set", "maxmemory", "1", "--yes"}} {
		mustRefuse(o.t, o.group, "wrong cluster-secret", append(args, "--cluster-secret", "guess")...)
	}
	for p, commands := range map[*harness.Process][]string{
		o.group.Master(1):    {"GET k", "PSYNC ? -1", "CLUSTER FAILOVER", "SHUTDOWN"},
		o.group.Sentinels[0]: {"SENTINEL FAILOVER " + topology.DefaultGroup, "SUBSCRIBE +switch-master", "SHUTDOWN"},
	} {
		conn := dialAsStranger(o.t, o.group, p)
		for _, command := range commands {
			conn.Expect(command, "-NOAUTH ...")
		}
	}
}

func dialAsStranger(t *testing.T, g *harness.Group, p *harness.Process) *nodetest.Conn {
	if g.Security == nil || !g.Security.Encrypted {
		return nodetest.Dial(t, p.Addr())
	}
	return nodetest.DialTLS(t, p.Addr(), g.Security.Client())
}

func TestNoSecretIsShown(t *testing.T) {
	t.Parallel()
	const marker = "hunter"
	talkative := []string{"--loglevel", "debug", "--tls-key-file-pass", marker + "-key"}
	g := harness.Start(t, harness.Options{
		Replicas: 1, Secure: true, Metrics: true, DownAfter: calm,
		NodeArgs: append(talkative, "--slowlog-log-slower-than", "0"), SentinelArgs: talkative,
	})
	login := "AUTH " + g.Security.User + " " + g.Security.Password
	monitor, conn, sentinel := dialAsStranger(t, g, g.Master(1)), dialAsStranger(t, g, g.Master(1)), dialAsStranger(t, g, g.Sentinels[0])
	monitor.Expect(login, "+OK")
	monitor.Expect("MONITOR", "+OK")
	sentinel.Expect(login, "+OK")

	shown := map[string]string{}
	for _, command := range []string{
		login, "AUTH hunter", "AUTH app hunter", "HELLO 2 AUTH app hunter", "hello 2 setname n auth app hunter",
		"ACL SETUSER app on >hunter +ping", "CONFIG SET timeout 0 MasterAuth hunter primaryuser hunter",
		"CONFIG SET cluster-secret hunter", "CONFIG SET tls-client-key-file-pass hunter",
		"MIGRATE " + strings.Replace(g.Master(1).Addr(), ":", " ", 1) + " absent 0 1 AUTH2 app hunter",
		"MULTI", "AUTH app hunter2", "CONFIG SET masterauth hunter2", "EXEC",
		"SLOWLOG GET -1", "INFO everything", "ACL LOG", "ACL LIST", "CLIENT LIST", "CONFIG GET cluster-* tls-*", "HOLDFAST TOPOLOGY", "ECHO last",
	} {
		shown[command] = conn.Do(command)
	}
	for !strings.Contains(shown["MONITOR"], "last") {
		shown["MONITOR"] += monitor.Receive()
	}
	if !strings.Contains(shown["MONITOR"], "(redacted)") || !strings.Contains(shown["SLOWLOG GET -1"], "(redacted)") {
		t.Errorf("the commands with secrets are missing from\n%s\n%s", shown["MONITOR"], shown["SLOWLOG GET -1"])
	}
	shown["a sentinel"] = sentinel.Do("SENTINEL CONFIG GET *") + sentinel.Do("INFO")
	for _, args := range []string{"config set requirepass hunter3 --yes --json", "status --json", "events"} {
		shown["holdfast "+args] = g.MustCLI(strings.Fields(args)...)
	}
	shown["a refused CLI"], _ = g.CLI("status", "--cluster-secret", marker)
	help := exec.Command(harness.Binary("holdfast"), "import", "--help")
	help.Env = append(os.Environ(), "HOLDFAST_CLUSTER_SECRET="+marker, "HOLDFAST_FROM_PASSWORD="+marker)
	output, _ := help.CombinedOutput()
	shown["--help"] = string(output)
	for _, p := range g.Processes() {
		_, shown["the metrics of "+p.Name()] = harness.Get(p.URL("/metrics"))
		_, shown["the page of "+p.Name()] = harness.Get(p.URL("/"))
		shown["the log of "+p.Name()] = p.Log()
	}
	for where, text := range shown {
		for _, secret := range append(g.Security.Secrets(), marker, g.Security.Password) {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s shows a secret: %s", where, text[max(0, at-80):at+len(secret)])
			}
		}
	}
}

func TestProtectedModeWantsAPasswordFromOtherMachines(t *testing.T) {
	t.Parallel()
	harness.Sandbox(t, func() {
		const outside = "192.0.2.1"
		if output, err := exec.Command("ip", "address", "add", outside, "dev", "lo").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		node := harness.StartStandalone(t, "--bind", "127.0.0.1", outside)
		local, addr := nodetest.Dial(t, node.Addr()), outside+":"+portOf(node.Addr())
		nodetest.Dial(t, addr).Expect("", "-DENIED ...")
		local.Expect("CONFIG SET requirepass p", "+OK")
		nodetest.Dial(t, addr).Expect("AUTH p", "+OK")
		local.Expect("ACL SETUSER default nopass", "+OK")
		nodetest.Dial(t, addr).Expect("", "-DENIED ...")
		local.Expect("ACL SETUSER default off", "+OK")
		nodetest.Dial(t, addr).Expect("PING", "-NOAUTH ...")
	})
}

func TestTheManualsSentinelUserFindsTheMasterAndNoMore(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../docs/security.md")
	if err != nil {
		t.Fatal(err)
	}
	flags := []string{"--requirepass", "root"}
	for line := range strings.Lines(string(manual)) {
		if strings.HasPrefix(line, "user ") {
			flags = append(flags, strings.Fields("--"+line)...)
		}
	}
	g := harness.Start(t, harness.Options{DownAfter: calm, SentinelArgs: flags})
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: topology.DefaultGroup, SentinelAddrs: g.SentinelAddrs(), SentinelUsername: "app", SentinelPassword: "PASSWORD",
	})
	defer client.Close()
	mustRun(t, client, "SET k v")
	sentinel := nodetest.Dial(t, g.SentinelAddrs()[0])
	sentinel.Expect("AUTH root", "-WRONGPASS ...")
	sentinel.Expect("AUTH app PASSWORD", "+OK")
	sentinel.Expect("SENTINEL FAILOVER "+topology.DefaultGroup, "-NOPERM ...")
	sentinel.Expect("SHUTDOWN", "-NOPERM ...")
	sentinel.Expect("SUBSCRIBE +switch-master", `["subscribe", ...`)
}

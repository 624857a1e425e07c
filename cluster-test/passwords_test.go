package clustertest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func replaceFile(t *testing.T, path string, lines ...string) string {
	t.Helper()
	if err := renameio.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// manualCommands returns the lines of a page that start with a prefix.
func manualCommands(t *testing.T, page, prefix string) (commands []string) {
	t.Helper()
	text, err := os.ReadFile("../docs/" + page)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, prefix) {
			commands = append(commands, strings.TrimSpace(line))
		}
	}
	if len(commands) == 0 {
		t.Fatalf("no line of %s starts with %q: %v", page, prefix, err)
	}
	return commands
}

// A rotation is a shard whose sentinels have other passwords than its nodes: theirs end in "-s".
type rotation struct {
	*harness.Group
	t *testing.T
}

// startRotation adds a user for the harness, which then sees the group whatever the default user's password is.
func startRotation(t *testing.T, nodeArgs, sentinelArgs []string) rotation {
	g := harness.StartSentinels(t, harness.Options{Replicas: 1, Secure: true, Unencrypted: true, DownAfter: calm})
	own := strings.Fields(fmt.Sprintf("--aclfile= --user %s on >%s ~* &* +@all", g.Security.User, g.Security.Password))
	for _, p := range g.Sentinels {
		p.Kill()
		p.Args = slices.Concat(p.Args, own, sentinelArgs)
		p.Start()
	}
	for range 2 {
		g.AddNode(slices.Concat(own, nodeArgs)...)
	}
	g.AwaitRegistered(2)
	g.MustCLI("create", "--replicas", "1", "--yes")
	g.AwaitWhole()
	g.AwaitSentinels()
	return rotation{g, t}
}

func (r rotation) client(password string) *redis.Client {
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: topology.DefaultGroup, SentinelAddrs: r.SentinelAddrs(), Password: password, SentinelPassword: password + "-s",
	})
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (r rotation) load(password string) load {
	l := load{Run: workload.Start(r.t.Context(), password, r.client(password)), t: r.t, group: r.Group}
	l.awaitWrites()
	return l
}

// await waits until old and new get these answers from every process.
func (r rotation) await(toOld, toNew string) {
	r.t.Helper()
	for suffix, processes := range map[string][]*harness.Process{"": r.Nodes, "-s": r.Sentinels} {
		for _, p := range processes {
			p.AwaitAnswer()
			conn := nodetest.Dial(r.t, p.Addr())
			conn.Await("AUTH old"+suffix, toOld)
			conn.Await("AUTH new"+suffix, toNew)
		}
	}
}

func (r rotation) restart(processes ...*harness.Process) {
	for _, p := range processes {
		p.Kill()
		p.Start()
	}
}

// run takes a recipe's two steps under load, with restarts after each.
func (r rotation) run(addNew, dropOld func()) {
	r.await("+OK", "-WRONGPASS ...")
	before := r.load("old")
	addNew()
	r.await("+OK", "+OK")
	after := r.load("new")
	before.finishWithoutErrors()

	r.restart(r.Sentinels[0], r.Replicas(1)[0])
	r.await("+OK", "+OK")
	r.AwaitWhole()
	dropOld()
	r.await("-WRONGPASS ...", "+OK")
	after.finishWithoutErrors()

	r.restart(r.Processes()...)
	r.await("-WRONGPASS ...", "+OK")
	harness.Eventually(r.t, "a new client writes", func() bool { return r.client("new").Set(r.t.Context(), "k", "v", 0).Err() == nil })
}

//test:waiting
func TestThePasswordRotatesByItsFile(t *testing.T) {
	t.Parallel()
	ofNodes, ofSentinels := filepath.Join(t.TempDir(), "password"), filepath.Join(t.TempDir(), "password")
	r := startRotation(t, []string{"--appendonly", "yes", "--requirepass-file", replaceFile(t, ofNodes, "old")}, []string{"--requirepass-file", replaceFile(t, ofSentinels, "old-s")})
	r.run(func() {
		replaceFile(t, ofNodes, "old", "new")
		replaceFile(t, ofSentinels, "old-s", "new-s")
		awaitInEveryLog(t, r.Group, `"read requirepass-file again" passwords=2`)
	}, func() {
		replaceFile(t, ofNodes, "new")
		replaceFile(t, ofSentinels, "new-s")
	})
}

//test:waiting
func TestThePasswordRotatesByCommands(t *testing.T) {
	t.Parallel()
	r := startRotation(t, []string{"--appendonly", "yes", "--requirepass", "old"}, []string{"--requirepass", "old-s"})
	steps := manualCommands(t, "security.md", "ACL SETUSER default")
	send := func(step, password string) func() {
		return func() {
			for suffix, processes := range map[string][]*harness.Process{"": r.Nodes[:1], "-s": r.Sentinels} {
				for _, p := range processes {
					conn := nodetest.Dial(t, p.Addr())
					conn.Expect("AUTH "+password+suffix, "+OK")
					conn.Expect(strings.NewReplacer("OLD", "old"+suffix, "NEW", "new"+suffix).Replace(step), "+OK")
				}
			}
		}
	}
	r.run(send(steps[0], "old"), send(steps[1], "new"))
	mustRefuse(t, r.Group, "would have no effect", "config", "set", "requirepass", "other", "--yes")
}

func TestSavedUsersDoNotBringAnOldPasswordBack(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"CONFIG REWRITE", "ACL SAVE"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			password, saved := replaceFile(t, dir+"/password", "old"), dir+"/node.conf"
			lines := []string{"requirepass-file " + password, "dir " + dir}
			if command == "ACL SAVE" {
				saved = replaceFile(t, dir+"/users.acl")
				lines = append(lines, "aclfile "+saved)
			}
			port := fmt.Sprint(freeport.For(t))
			argv := []string{harness.Binary("node"), replaceFile(t, dir+"/node.conf", lines...), "--port", port}
			start := func() (harness.Command, *nodetest.Conn) {
				node := harness.StartCommand(t, argv...)
				node.AwaitOutput("Ready to accept")
				return node, nodetest.Dial(t, "127.0.0.1:"+port)
			}
			node, conn := start()
			for _, line := range []string{"AUTH old", "ACL SETUSER app on >sesame", command} {
				conn.Expect(line, "+OK")
			}
			if info, err := os.Stat(saved); err != nil || info.Mode().Perm()&0o007 != 0 {
				t.Errorf("everybody may read the users' hashes: %v, %v", info.Mode(), err)
			}
			replaceFile(t, password, "new")
			node.AwaitOrKill(0)
			_, conn = start()
			conn.Expect("AUTH old", "-WRONGPASS ...")
			conn.Expect("AUTH new", "+OK")
			conn.Expect("AUTH app sesame", "+OK")
		})
	}
}

func TestADeclaredDefaultUserYieldsToTheGroupsPasswordAndNotToAFile(t *testing.T) {
	t.Parallel()
	file := replaceFile(t, filepath.Join(t.TempDir(), "password"), "old")
	r := startRotation(t, strings.Fields("--user default on >old +@all --requirepass-file "+file), nil)
	replica := r.Replicas(1)[0]
	replaceFile(t, file, "old", "new")
	harness.Eventually(t, "the node objects", func() bool { return strings.Contains(replica.Log(), "declares the default user") })
	nodetest.Dial(t, replica.Addr()).Expect("AUTH new", "-WRONGPASS ...")

	replaceFile(t, file, "old")
	r.MustCLI("config", "set", "requirepass", "shared", "--yes")
	r.restart(replica)
	replica.AwaitAnswer()
	conn := nodetest.Dial(t, replica.Addr())
	conn.Await("AUTH shared", "+OK")
	conn.Expect("AUTH old", "-WRONGPASS ...")
}

func TestTheGroupsPasswordDoesNotKeepAFilesOldOneAlive(t *testing.T) {
	t.Parallel()
	file := replaceFile(t, filepath.Join(t.TempDir(), "password"), "old", "new")
	r := startRotation(t, []string{"--requirepass-file", file}, nil)
	r.MustCLI("config", "set", "requirepass", "new", "--yes")
	replaceFile(t, file, "new")
	nodetest.Dial(t, r.Master(1).Addr()).Await("AUTH old", "-WRONGPASS ...")
}

func TestAUserWhoMayOnlyReadLearnsNoPassword(t *testing.T) {
	t.Parallel()
	reader := strings.Fields("--user reader on >r +holdfast +config|get +info")
	r := startRotation(t, reader, strings.Fields("--requirepass hunter --user reader on >r +sentinel"))
	admin := r.Master(1).Client()
	mustRun(t, admin, "ACL SETUSER app on >hunter ~app:*")
	r.MustCLI("config", "set", "requirepass", "hunter", "masterauth", "hunter", "timeout", "777", "--yes")

	node, sentinel := nodetest.Dial(t, r.Master(1).Addr()), nodetest.Dial(t, r.Sentinels[0].Addr())
	node.Expect("AUTH reader r", "+OK")
	sentinel.Expect("AUTH reader r", "+OK")
	for reply, kept := range map[string]string{
		node.Do("HOLDFAST TOPOLOGY"): "~app:*", node.Do("CONFIG GET *"): "777", sentinel.Do("SENTINEL CONFIG GET *"): "maxclients",
	} {
		if strings.Contains(reply, "hunter") || strings.Contains(reply, fmt.Sprintf("%x", sha256.Sum256([]byte("hunter")))) || !strings.Contains(reply, kept) {
			t.Errorf("want %s and no secret in %s", kept, reply)
		}
	}
	if got := admin.ConfigGet(t.Context(), "requirepass").Val()["requirepass"]; got != "hunter" {
		t.Errorf("an administrator sees %q", got)
	}
}

func TestTheManualsUserDoesAnApplicationsWorkAndNoMore(t *testing.T) {
	line := manualCommands(t, "operations.md", "ACL SETUSER app")[0]
	inBothShapes(t, harness.Options{Replicas: 1, DownAfter: calm}, func(t *testing.T, g *harness.Group) {
		ctx, admin := t.Context(), g.Master(1).Client()
		mustRun(t, admin, line)
		library := "#!lua name=lib\nredis.register_function('call', function(keys, args) return redis.call(unpack(args)) end)"
		if err := admin.FunctionLoad(ctx, library).Err(); err != nil {
			t.Fatal(err)
		}
		g.AwaitWhole()
		user, password, encryption := g.Security.Login()
		options := &redis.UniversalOptions{Addrs: g.NodeAddrs(), Username: "app", Password: "PASSWORD", TLSConfig: encryption, ClientName: "shop", ReadOnly: true}
		if !g.Status().Group.Cluster {
			options.Addrs, options.MasterName, options.ReadOnly = g.SentinelAddrs(), topology.DefaultGroup, false
			options.SentinelUsername, options.SentinelPassword = user, password
		}
		client := redis.NewUniversalClient(options)
		defer client.Close()
		mustRun(t, client, "SET app:a 1 EX 100", "HSET app:b f v", "XADD app:c * f v", "EXISTS app:a", "SCAN 0", "PUBLISH app:news m", "INFO", "ROLE", "WAIT 0 0")
		script := redis.NewScript("redis.call('TIME') return redis.call(unpack(ARGV))")
		_, inTransaction := client.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "app:a").Err() })
		subscription := client.Subscribe(ctx, "app:news")
		defer subscription.Close()
		_, subscribed := subscription.Receive(ctx)
		key := []string{"app:a"}
		if err := errors.Join(inTransaction, subscribed, script.Load(ctx, client).Err(), script.Run(ctx, client, key, "INCR", key[0]).Err(),
			client.FCall(ctx, "call", key, "INCR", key[0]).Err()); err != nil {
			t.Error(err)
		}

		conn := dialAsStranger(t, g, g.Master(1))
		conn.Expect("AUTH app PASSWORD", "+OK")
		for _, command := range []string{
			"FLUSHALL", "FLUSHDB", "SWAPDB 0 1", "GET other", "DEL other", "PUBLISH other m", "CONFIG GET requirepass", "CONFIG SET requirepass x",
			"ACL SETUSER app +@all", "ACL LIST", "ACL GETUSER default", "HOLDFAST TOPOLOGY", "HOLDFAST DROPSLOTS 0-16383", "MONITOR", "SLOWLOG GET",
			"PSYNC ? -1", "SYNC", "REPLICAOF NO ONE", "SHUTDOWN", "CLIENT KILL TYPE normal", "CLIENT PAUSE 1", "CLUSTER FAILOVER", "CLUSTER RESET",
			"CLUSTER GETKEYSINSLOT 0 1", "FUNCTION FLUSH", "FUNCTION DELETE lib", "FUNCTION LOAD REPLACE x", "FUNCTION RESTORE x", "SCRIPT FLUSH", "SCRIPT KILL",
		} {
			conn.Expect(command, "-NOPERM ...")
			for _, caller := range []string{`EVAL "return redis.call(unpack(ARGV))" 0 `, "FCALL call 0 "} {
				if reply := conn.Do(caller + command); !strings.HasPrefix(reply, "-") {
					t.Errorf("%s%s gives %s", caller, command, reply)
				}
			}
		}
		conn.Expect(`EVAL "return redis.call(unpack(ARGV))" 0 PING`, "+PONG")
		conn.Expect("FCALL call 0 PING", "+PONG")
	})
}

package clustertest

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

func logsIn(t *testing.T, p *harness.Process, user, password string) bool {
	client := redis.NewClient(&redis.Options{Addr: p.Addr(), Username: user, Password: password, MaxRetries: -1, DialerRetries: 1})
	defer client.Close()
	return client.ACLWhoAmI(t.Context()).Val() == user
}

func TestUserCreatedOnOneNodeReachesTheWholeGroup(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, DownAfter: calm}, func(t *testing.T, g *harness.Group) {
		ctx, replica := t.Context(), g.Replicas(1)[0]
		everywhere := func(want bool) {
			t.Helper()
			for _, node := range g.Nodes {
				harness.Eventually(t, "the change reaches "+node.String(), func() bool { return node.Info("run_id") != "" && logsIn(t, node, "ann", "sesame") == want })
			}
		}
		// The second command builds on the first, though another node gets it.
		if err := g.Master(1).Client().ACLSetUser(ctx, "ann", "on", ">sesame", "(~a:* +get)").Err(); err != nil {
			t.Fatal(err)
		}
		if err := replica.Client().ACLSetUser(ctx, "ann", "+acl|whoami").Err(); err != nil {
			t.Fatal(err)
		}
		if err := replica.Client().ACLSetUser(ctx, "ann", "off", "+nonsense").Err(); err == nil || !strings.Contains(err.Error(), "Unknown command") {
			t.Fatalf("a bad rule: %v", err)
		}
		g.MustCLI("failover", replica.Addr(), "--yes")
		g.MustCLI("add-node", g.AddNode().Addr(), "--replica-of", replica.Addr(), "--yes")
		everywhere(true)

		// A node remembers the group's users without the sentinels.
		for _, sentinel := range g.Sentinels {
			sentinel.Freeze()
		}
		last := g.Nodes[len(g.Nodes)-1]
		last.Kill()
		last.Start()
		everywhere(true)
		for _, sentinel := range g.Sentinels {
			sentinel.Resume()
		}

		if deleted, err := last.Client().ACLDelUser(ctx, "ann").Result(); deleted != 1 {
			t.Fatalf("deleted %d: %v", deleted, err)
		}
		everywhere(false)
	})
}

func TestFunctionsAndSettingsReachAShardThatJoinsLater(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm})
	ctx := t.Context()
	library := "#!lua name=lib\nredis.register_function('bump', function(keys) return redis.call('INCR', keys[1]) end)"
	// Cluster clients send it to every master.
	for _, node := range g.Nodes {
		if name, err := node.Client().FunctionLoad(ctx, library).Result(); name != "lib" {
			t.Fatalf("loaded %q: %v", name, err)
		}
	}
	if err := g.Nodes[0].Client().FunctionLoad(ctx, library+" ").Err(); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("other code under the same name: %v", err)
	}
	g.MustCLI("config", "set", "MAXMEMORY", "100mb", "commit-mode", "async", "--yes")

	late := g.AddShard()
	g.MustCLI("reshard", "--slots", "3300", "--to", late.Addr(), "--yes")
	client := late.Client()
	if got, err := client.FCall(ctx, "bump", []string{"b"}).Int(); got != 1 {
		t.Errorf("FCALL on the new shard: %d, %v", got, err)
	}
	if got := client.ConfigGet(ctx, "maxmemory").Val()["maxmemory"]; got != "104857600" || g.Shard(1).CommitMode != "async" || g.Shard(3).CommitMode != "async" {
		t.Errorf("maxmemory is %q, in %+v", got, g.Status().Group.Shards)
	}
	if err := client.FunctionDelete(ctx, "lib").Err(); err != nil {
		t.Fatal(err)
	}
	first := g.Nodes[0].Client()
	harness.Eventually(t, "the library is gone everywhere", func() bool { return len(first.FunctionList(ctx, redis.FunctionListQuery{}).Val()) == 0 })
}

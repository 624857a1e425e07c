package clustertest

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// splitBy returns the text of a dry run, and what its JSON says of each script.
func splitBy(t *testing.T, g *harness.Group, args ...string) (text string, splits map[string]string) {
	t.Helper()
	text, object, _ := strings.Cut(g.MustCLI(append(args, "--dry-run", "--json")...), "\n{")
	var outcome struct {
		Scripts []struct {
			Script, Function, Split string
			Keys                    []struct{ Slot, Shard int }
		} `json:"split_scripts"`
	}
	if err := json.Unmarshal([]byte("{"+object), &outcome); err != nil {
		t.Fatal(err, text)
	}
	splits = map[string]string{}
	for _, s := range outcome.Scripts {
		splits[s.Script+s.Function] = fmt.Sprint(s.Split, s.Keys)
	}
	return text, splits
}

func TestAPlanSaysWhichScriptsItWouldSplit(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, Proxies: 1, DownAfter: calm})
	ctx, proxy, first, second := t.Context(), g.Proxies[0].Client(), g.Master(1).Addr(), g.Master(2).Addr()
	// The slots of b, c and f are 3300, 7365 and 3168, all of shard 1.
	declared, hidden := redis.NewScript("return 1"), redis.NewScript("redis.call('GET', 'b') return redis.call('INCR', 'f')")
	tagged := redis.NewScript("return redis.call('MSET', KEYS[1], 1, '{b}other', 2)")
	many := redis.NewScript("for i = 1, 200 do redis.pcall('GET', i) end return redis.call('EXISTS', 'c')")
	for _, err := range []error{
		declared.Run(ctx, proxy, []string{"b", "{c}" + hostile}).Err(),
		tagged.Run(ctx, proxy, []string{"b"}).Err(),
		many.Run(ctx, g.Master(1).Client(), nil).Err(),
		proxy.FunctionLoad(ctx, "#!lua name=l\nredis.register_function('both', function(k) return redis.call('EXISTS', k[1], 'f') end)").Err(),
		proxy.Do(ctx, "HOLDFAST", "ONCE", "token", "FCALL", "both", 1, "c").Err(),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := proxy.TxPipelined(ctx, func(tx redis.Pipeliner) error { return hidden.Eval(ctx, tx, nil).Err() }); err != nil {
		t.Fatal(err)
	}
	expect := func(want map[string]string, args ...string) string {
		t.Helper()
		text, got := splitBy(t, g, args...)
		if !maps.Equal(got, want) || strings.Contains(text, "one hash tag") != (len(want) > 0) {
			t.Fatalf("%s splits %v, want %v:\n%s", args, got, want, text)
		}
		return text
	}
	expect(nil, "reshard", "--slots", "3301", "--to", second)
	expect(map[string]string{many.Hash(): "possible[]"}, "reshard", "--slots", "3168,3300,7365", "--to", second)
	expect(map[string]string{
		declared.Hash(): "during-job[{3300 2} {7365 2}]", hidden.Hash(): "during-job[{3300 2} {3168 2}]", "both": "during-job[{7365 2} {3168 2}]",
		many.Hash(): "during-job[{5649 2} {1584 2}]",
	}, "remove-node", first)

	// The old master still knows.
	g.MustCLI("failover", g.Replicas(1)[0].Addr(), "--yes")
	text := expect(map[string]string{declared.Hash(): "certain[{3300 2} {7365 1}]", hidden.Hash(): "certain[{3300 2} {3168 1}]"},
		"reshard", "--slots", "3300", "--to", second)
	for _, want := range []string{fmt.Sprintf(`"b" will be on shard 2, and %q on shard 1`, "{c}"+hostile), "Shard 1 has had its master for only"} {
		if !strings.Contains(text, want) {
			t.Errorf("the plan lacks %q:\n%s", want, text)
		}
	}
}

func TestAPlanKnowsTheScriptsOfTheSingleShardThatAClusterWas(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, DefaultFiles: true})
	const wide = "return(redis.call('INCR','f'))"
	mustRun(t, g.Master(1).Client(), "EVAL "+wide+" 1 b", "EVAL return(redis.call('INCR','{b}n')) 1 b")
	g.MustCLI("convert", "--yes")
	added := g.AddNode()
	g.MustCLI("add-node", added.Addr(), "--yes")
	text, got := splitBy(t, g, "reshard", "--slots", "3300", "--to", added.Addr())
	if !maps.Equal(got, map[string]string{redis.NewScript(wide).Hash(): "certain[{3300 2} {3168 1}]"}) {
		t.Errorf("it splits %v:\n%s", got, text)
	}
}

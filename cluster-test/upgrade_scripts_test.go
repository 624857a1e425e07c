package clustertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// looseScripts are what the last release compiled and Lua does not. Each gives 7.
func looseScripts() []string {
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprint("v", i))
	}
	return []string{
		";local a = 7;; return a",
		"local function f(n) return n end return f\n(7)",
		"if 1then return 7or 8 end",
		`return ('\263'):byte()`,
		"return ({1,,7})[2]",
		"return " + strings.Repeat("(", 900) + "7" + strings.Repeat(")", 900),
		strings.Repeat("do ", 900) + "return 7" + strings.Repeat(" end", 900),
		"local " + strings.Join(names, ",") + " v99 = 7 return (function() return " + strings.Join(names, " or ") + " end)()",
	}
}

func testScriptsOfARelease(t *testing.T, release string) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Release: release, DownAfter: calm, NodeArgs: []string{"--appendonly", "yes", "--enable-debug-command", "yes"}})
	master, replica, ctx := g.Master(1), g.Replicas(1)[0], t.Context()
	upgrade := func(p *harness.Process) {
		harness.Stop(p)
		p.Upgrade()
		p.Start()
		p.AwaitAnswer()
		g.AwaitWhole()
	}
	// The replica gets them from the master's log, and the master later from its own files.
	upgrade(replica)
	var shas []string
	for i, source := range looseScripts() {
		shas = append(shas, master.Client().ScriptLoad(ctx, source).Val())
		library := fmt.Sprintf("#!lua name=l%d\nredis.register_function{function_name='f%[1]d', flags={'no-writes'}, callback=function() %s end}", i, source)
		if err := master.Client().FunctionLoad(ctx, library).Err(); err != nil {
			t.Fatal(err)
		}
	}
	check := func(p *harness.Process) {
		t.Helper()
		for i, sha := range shas {
			for _, call := range [][]any{{"EVALSHA_RO", sha, 0}, {"FCALL_RO", fmt.Sprint("f", i), 0}} {
				if got, err := p.Client().Do(ctx, call...).Int(); got != 7 {
					t.Errorf("%s: %v for script %d gives %d, %v", p, call, i, got, err)
				}
			}
		}
	}
	check(master)
	check(replica)
	dump := master.Client().FunctionDump(ctx).Val()
	upgrade(master)
	check(master)

	client := g.Master(1).Client()
	mustRun(t, client, "DEBUG RELOAD")
	mustRun(t, client, "FUNCTION FLUSH")
	if err := client.FunctionRestore(ctx, dump).Err(); err != nil {
		t.Error(err)
	}
	check(g.Master(1))
	mustRun(t, client, "SCRIPT FLUSH")
	for _, source := range looseScripts() {
		if err := client.ScriptLoad(ctx, source).Err(); err == nil {
			t.Errorf("%.60q is taken as a new script", source)
		}
	}
}

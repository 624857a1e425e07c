package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/check"
	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

func TestFailureKeepsItsSeedLogsHistoryAndPicture(t *testing.T) {
	ops := []history.Op{
		{Workload: history.Register, Key: "k", Verb: history.Write, Arg: "kept", Outcome: history.Done, Call: 1, Return: 2},
		{Workload: history.Register, Key: "k", Verb: history.Read, Outcome: history.Done, Call: 3, Return: 4},
	}
	dir := filepath.Join(t.TempDir(), "report")
	err := Failure{
		Replay: "go test -fault-seed 7", Ops: ops, Violations: check.History(ops),
		Events: []history.Event{{What: "kill the master", Begin: 2, End: 3}}, Logs: map[string]string{"node-0": "fenced"},
	}.Save(dir)
	if err != nil {
		t.Fatal(err)
	}
	for name, wanted := range map[string][]string{
		"summary.txt":     {"-fault-seed 7", "kill the master", "no order explains read()"},
		"history.jsonl":   {`"arg":"kept"`},
		"node-0.log":      {"fenced"},
		"register-1.html": {"write(kept)", "kill the master"},
	} {
		content, err := os.ReadFile(filepath.Join(dir, name))
		for _, want := range wanted {
			if !strings.Contains(string(content), want) {
				t.Errorf("%s lacks %q: %v", name, want, err)
			}
		}
	}
}

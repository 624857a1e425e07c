package fault

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

var fullSetup = Setup{Options: harness.Options{Shards: 2, Replicas: 2, SmallDisks: true, DownAfter: time.Second}, AppendFsync: "always"}

func TestASeedDecidesThePlan(t *testing.T) {
	plan := func(seed uint64) string { return fmt.Sprint(Plan(seed, fullSetup, 20)) }
	if first := plan(1); first != plan(1) || first == plan(2) {
		t.Error("plans must be equal for one seed, and differ between seeds")
	}
}

func TestALongPlanHasEveryFaultWithAndWithoutAMigration(t *testing.T) {
	total, met := 0, map[string]bool{}
	for _, round := range Plan(1, fullSetup, 1000) {
		for _, step := range round.Steps {
			total++
			met[fmt.Sprint(step.Name, round.Migrate)] = true
		}
	}
	if total != 1000 || len(met) != 2*len(All()) {
		t.Errorf("%d faults of %d kinds, want 1000 of %d", total, len(met), 2*len(All()))
	}
}

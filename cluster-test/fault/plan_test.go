package fault

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

var fullSetup = Setup{Options: harness.Options{Shards: 2, Replicas: 2, Proxies: 2, SmallDisks: true, DownAfter: time.Second}, Files: DefaultFiles}

func TestASeedDecidesThePlan(t *testing.T) {
	plan := func(seed uint64) string { return fmt.Sprint(Plan(seed, fullSetup, 20)) }
	if first := plan(1); first != plan(1) || first == plan(2) {
		t.Error("plans must be equal for one seed, and differ between seeds")
	}
}

func TestALongPlanHasEveryFaultWithEachKindOfMigrationAndWithNone(t *testing.T) {
	total, met := 0, map[string]bool{}
	for _, round := range Plan(1, fullSetup, 1000) {
		for _, step := range round.Steps {
			if step.family < ofProxyLinks {
				total++
			}
			met[fmt.Sprint(step.Name, round.Migrate, round.ByKey)] = true
		}
	}
	if total != 1000 || len(met) != 3*len(All()) {
		t.Errorf("%d faults of %d kinds, want 1000 of %d", total, len(met), 3*len(All()))
	}
}

func TestOnlyAKillUnderWeakerFilesExcusesALoss(t *testing.T) {
	weaker := fullSetup
	weaker.Files = EverySecond
	for _, f := range All() {
		round := Single(fullSetup, f.Name)
		killsNodes := strings.HasPrefix(f.Name, "kill") && f.family == ofNodes
		if fullSetup.MayRecordLoss(round, true) || weaker.MayRecordLoss(round, true) != killsNodes || weaker.MayRecordLoss(round, false) != (f.Name == "kill every process") {
			t.Error(f.Name)
		}
	}
}

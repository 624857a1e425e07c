package clustertest

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/fault"
	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

var (
	faultSeed    = flag.Uint64("fault-seed", 1, "the seed of the fault suite's first run")
	faultRuns    = flag.Int("fault-runs", 2, "how many runs a cluster and a single shard each get, on fresh groups")
	faultsPerRun = flag.Int("faults-per-run", 8, "how many faults each run has")
	faultOnly    = flag.String("fault-only", "", "a pattern for the names of the faults to use")
	faultReports = flag.String("fault-reports", "../.cache/fault-reports", "the directory for the reports of failed runs")
)

// hasty is the fault suite's down-after-milliseconds.
const hasty = 500 * time.Millisecond

// longRun is a number of faults among which some are sure to lose a reply to a proxy, and to break off its attempts.
const longRun = 40

// setupFor goes through the setups as the seed rises. Odd seeds run at the plain defaults.
// Firewalls and small disks need root.
func setupFor(seed uint64, cluster bool) fault.Setup {
	// With this backlog most resyncs are full ones.
	tinyBacklog := []string{"--repl-backlog-size", "1kb"}
	setups := []fault.Setup{
		{Files: fault.DefaultFiles, Options: harness.Options{Shards: 2, Replicas: 2, Valved: true}},
		{Files: fault.DefaultFiles, Options: harness.Options{Shards: 3, Replicas: 1, Firewalled: true, SmallDisks: true}},
		{Files: fault.DefaultFiles, Options: harness.Options{Shards: 2, Replicas: 1, Firewalled: true}},
		{Files: fault.EverySecond, Options: harness.Options{Shards: 2, Replicas: 1, Valved: true, SmallDisks: true}},
		{Files: fault.DefaultFiles, Options: harness.Options{Shards: 3, Replicas: 1, Valved: true}},
		{Files: fault.NoFiles, Options: harness.Options{Shards: 2, Replicas: 2, Valved: true}},
		{Files: fault.DefaultFiles, Options: harness.Options{Shards: 2, Replicas: 2, Firewalled: true}},
		{Files: fault.DefaultFiles, Options: harness.Options{Shards: 2, Replicas: 2, Firewalled: true, SmallDisks: true, NodeArgs: tinyBacklog}},
		{Files: fault.DefaultFiles, Options: harness.Options{Shards: 2, Replicas: 1, Valved: true}},
		{Files: fault.Snapshots, Options: harness.Options{Shards: 2, Replicas: 2, Valved: true}},
	}
	setup := setups[(seed-1)%uint64(len(setups))]
	// The checks rely on a drain that ends in time, however slow the machine.
	setup.Proxies, setup.Metrics, setup.ProxyArgs = 2, true, []string{"--shutdown-timeout", "40"}
	if setup.DownAfter, setup.Only = hasty, regexp.MustCompile(*faultOnly); !cluster {
		setup.Shards = 0
	}
	return setup
}

// TestFaults is the fault suite. make torture-faults gives it more and longer runs.
func TestFaults(t *testing.T) {
	t.Parallel()
	for _, shape := range []string{"cluster", "single-shard"} {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			var passed []fault.Round
			for seed := *faultSeed; seed < *faultSeed+uint64(*faultRuns); seed++ {
				setup := setupFor(seed, shape == "cluster")
				rounds := fault.Plan(seed, setup, *faultsPerRun)
				replay := fmt.Sprintf("go test ./cluster-test -run TestFaults/%s -fault-seed %d -fault-runs 1 -faults-per-run %d -fault-only %q",
					shape, seed, *faultsPerRun, *faultOnly)
				t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
					whereItFits(t, setup, func() {
						r := startTrial(t, setup, seed, replay)
						mustSurvive(r, rounds)
						long := *faultsPerRun >= longRun && *faultOnly == ""
						if r.countReceipts(long); r.mix.Crosses() {
							r.countRecoveries(long)
						}
					})
					passed = append(passed, rounds...)
				})
			}
			if !t.Failed() && !harness.InSandbox() {
				logTally(t, passed)
			}
		})
	}
}

func whereItFits(t *testing.T, setup fault.Setup, run func()) {
	if setup.Firewalled || setup.SmallDisks {
		harness.Sandbox(t, run)
	} else {
		run()
	}
}

func mustSurvive(r *trial, rounds []fault.Round) {
	for _, round := range rounds {
		for _, violation := range r.play(round) {
			r.t.Error(violation)
		}
		if r.judgeLosses(round); r.t.Failed() {
			r.t.FailNow()
		}
	}
	r.finish()
}

func logTally(t *testing.T, rounds []fault.Round) {
	counts, migrating, byKey := map[string]int{}, map[string]int{}, map[string]int{}
	for _, round := range rounds {
		for _, step := range round.Steps {
			for _, name := range []string{step.Name, "(all)"} {
				if counts[name]++; round.ByKey {
					byKey[name]++
				} else if round.Migrate {
					migrating[name]++
				}
			}
		}
	}
	table := "passed   whole  by key"
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		table += fmt.Sprintf("\n%6d  %6d  %6d  %s", counts[name], migrating[name], byKey[name], name)
	}
	t.Log("\n" + table)
}

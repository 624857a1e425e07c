package clustertest

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/check"
	"github.com/holdfast-kv/holdfast/cluster-test/fault"
	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/variant"
)

var allVariants = flag.Bool("all-variants", false, "run the fault suite on every broken variant, and not only on two")

// huntRounds is how often a fault is tried before a flaw counts as missed. Most show in the first.
const huntRounds = 40

// huntSetup has one replica, for a cheap start, and a lease in which clients get much done.
func huntSetup(shards int) fault.Setup {
	return fault.Setup{Options: harness.Options{Shards: shards, Replicas: 1, Valved: true, DownAfter: harness.DownAfter}}
}

// hunt repeats a round until a workload shows a kind of violation, as in "set lost-write".
func hunt(t *testing.T, setup fault.Setup, round fault.Round, want string) {
	r := startTrial(t, setup, 1, "go test ./cluster-test -all-variants -run "+t.Name())
	for n := range huntRounds {
		// With its high bits set, a migration takes the slots of the sets.
		round.Choice = 1<<20 - 1 - n
		found := r.play(round)
		if i := slices.IndexFunc(found, func(v check.Violation) bool { return fmt.Sprint(v.Workload, " ", v.Kind) == want }); i >= 0 {
			t.Logf("round %d: %s", n+1, found[i])
			return
		}
	}
	t.Errorf("%d rounds showed no %s", huntRounds, want)
}

func TestFaultSuiteFindsTheLossesOfAsyncMode(t *testing.T) {
	t.Parallel()
	setup := huntSetup(0)
	setup.NodeArgs = []string{"--commit-mode", "async"}
	hunt(t, setup, fault.Single(setup, "isolate the master"), "set lost-write")
}

// exposure returns a group and a round in which a variant's flaw matters.
func exposure(name string) (fault.Setup, fault.Round) {
	if setup, round := proxiedExposure(name); setup.Proxies > 0 {
		return setup, round
	}
	switch cluster := huntSetup(2); name {
	case "moving-slots-not-paused", "migration-drops-the-log":
		round := fault.Single(cluster, "slow the sentinels' links")
		round.Migrate = true
		return cluster, round
	case "open-slot-keeps-doubtful-copies":
		round := fault.Single(cluster, "slow a replica's links")
		round.Migrate, round.ByKey = true, true
		return cluster, round
	case "direct-read-sees-half", "read-on-several-shards-sees-half", "pop-ignores-the-order-of-its-keys", "pipeline-loses-its-order", "replica-keeps-decisions":
		cluster.Proxies = 2
		return cluster, fault.Round{}.With("slow the proxies' links", 0, cluster.DownAfter)
	}
	return huntSetup(0), fault.Single(huntSetup(0), "isolate the master")
}

// proxiedExposure returns no proxy for a variant that needs none.
func proxiedExposure(name string) (fault.Setup, fault.Round) {
	const dropReplies, moment = "drop the master's replies to the proxies", harness.DownAfter / 4
	setup, dropped := huntSetup(0), fault.Round{}.With(dropReplies, 0, moment)
	setup.Proxies = 1
	switch name {
	case "write-without-receipt", "chain-without-receipt", "script-without-receipt", "transaction-without-receipt", "wake-up-without-receipt", "receipt-without-state":
		return setup, dropped
	case "receipt-not-logged", "replica-drops-receipts":
		return setup, fault.Round{}.With(dropReplies, 0, 2*moment).With("kill the master", moment, 2*moment)
	case "receipt-not-held":
		return setup, fault.Single(setup, "isolate the master").With(dropReplies, 0, moment/2)
	case "answer-not-held", "publish-not-held":
		return setup, fault.Single(setup, "isolate the master")
	case "watch-outlives-its-link":
		return setup, fault.Round{}.With("reset the proxies' links", 0, moment)
	case "cursor-taken-at-face-value":
		return setup, fault.Single(setup, "plan a failover")
	}
	return fault.Setup{}, fault.Round{}
}

// storyOf returns the story that catches a variant, or nil if a workload does.
func storyOf(v variant.Variant) func(t *testing.T, programs harness.Options) error {
	run := receiptStories[v.CaughtBy]
	if v.CaughtBy == "backups amid transfers" {
		run = backUpAmidTransfers
	}
	if run != nil {
		return func(t *testing.T, programs harness.Options) error { return run(t, programs.NodeProgram) }
	}
	if run := spanStories[v.CaughtBy]; run != nil {
		return func(t *testing.T, programs harness.Options) error { return run(newSpan(t, startSpan(t, programs))) }
	}
	if v.CaughtBy == "restores between writes" {
		return restoreBetweenWrites
	}
	if v.CaughtBy == "restores to seeded moments" {
		return func(t *testing.T, programs harness.Options) error {
			err := restoreToMoments(t, programs, 1, 2)
			if errors.Is(err, errGaps) && !strings.HasPrefix(v.Name, "stamp-") {
				t.Fatal("the variant does not explain that ", err)
			}
			return err
		}
	}
	if v.CaughtBy == "Redis and Valkey" {
		return peersFollowAndLoad
	}
	return nil
}

// proxyVariants break the holdfast command, as do those that begin with "restore-". All others break the node.
var proxyVariants = []string{"move-misses-earlier-commands", "pop-ignores-the-order-of-its-keys", "pipeline-loses-its-order"}

// buildVariant returns options that name only the broken program.
func buildVariant(t *testing.T, v variant.Variant) (programs harness.Options) {
	var err error
	if slices.Contains(proxyVariants, v.Name) || strings.HasPrefix(v.Name, "restore-") {
		programs.ProxyProgram, err = v.Build(t.TempDir(), "github.com/holdfast-kv/holdfast/cmd/holdfast")
	} else {
		programs.NodeProgram, err = v.Build(t.TempDir(), "github.com/holdfast-kv/holdfast/cmd/node")
	}
	if err != nil {
		t.Fatal(err)
	}
	return programs
}

// The simulator breaks the rules where they are decided. These break them where they are enforced.
func TestFaultSuiteCatchesBrokenVariants(t *testing.T) {
	t.Parallel()
	variants, err := variant.Load("testdata/variants")
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range variants {
		if _, err := v.Overlay(t.TempDir()); err != nil {
			t.Error(err)
		}
		// Each takes a build.
		if !*allVariants && v.Name != "lease-not-checked" && v.Name != "read-not-held" {
			continue
		}
		t.Run(v.Name, func(t *testing.T) {
			t.Parallel()
			programs := buildVariant(t, v)
			if run := storyOf(v); run != nil {
				err := run(t, programs)
				if err == nil {
					t.Fatal("it passes the story of", v.CaughtBy)
				}
				t.Log(err)
				return
			}
			setup, round := exposure(v.Name)
			setup.NodeProgram, setup.ProxyProgram = programs.NodeProgram, programs.ProxyProgram
			hunt(t, setup, round, v.CaughtBy)
		})
	}
}

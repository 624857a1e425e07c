package clustertest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/check"
	"github.com/holdfast-kv/holdfast/cluster-test/fault"
	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/history"
	"github.com/holdfast-kv/holdfast/cluster-test/report"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// servicePatience is how long a whole group may take to serve every workload.
const servicePatience = 30 * time.Second

const recoveredMetric = "holdfast_proxy_recovered_total"

// A trial joins the parts of the fault suite on one group.
type trial struct {
	t     *testing.T
	setup fault.Setup
	group *harness.Group
	mix   *workload.Mix
	// harmed is the shard of the last round's faults.
	harmed topology.ShardID
	// used are the workloads' slots.
	used []slots.Slot
	// migrate keeps slots moving, in the rounds that ask for it.
	migrate func(g *harness.Group, shard topology.ShardID, used []slots.Slot, choice int) (stop func())
	// lasting are the operations of earlier rounds on keys that are still in use.
	lasting  []history.Op
	outcomes map[history.Route]map[history.Outcome]int
	// scraped has the last metrics of each run of a node.
	scraped map[string]map[string]float64
	failure report.Failure
}

// startTrial keeps a report if the test fails, for whatever reason.
func startTrial(t *testing.T, setup fault.Setup, seed uint64, replay string) *trial {
	g := harness.Start(t, setup.HarnessOptions())
	g.Await("the feature level has risen", func(group *topology.Group) bool { return group.Level >= topology.LevelLosses })
	r := &trial{t: t, setup: setup, group: g, migrate: fault.Shuttle, outcomes: map[history.Route]map[history.Outcome]int{}, mix: workload.NewMix(workload.Target{
		Name: topology.DefaultGroup, Cluster: setup.Shards > 0, Nodes: g.NodeAddrs(), Sentinels: g.SentinelAddrs(), Patience: g.DownAfter(),
		Proxies: g.ProxyAddrs(), Login: g.Security.Login,
	}, seed)}
	r.scraped = map[string]map[string]float64{}
	r.failure = report.Failure{Replay: replay, Started: r.mix.Started()}
	t.Cleanup(func() {
		if r.mix.Stop(); t.Failed() {
			r.keepReport()
		}
	})
	for _, route := range r.mix.Routes() {
		r.outcomes[route] = map[history.Outcome]int{}
	}
	client := g.Client()
	for _, tag := range r.mix.Tags() {
		r.used = append(r.used, slots.Of([]byte(tag)))
		// This makes a copy take some time.
		harness.Eventually(t, "the group takes data", func() bool {
			return client.Set(t.Context(), tag+"padding", strings.Repeat(incompressible(0), 10), 0).Err() == nil
		})
	}
	return r
}

func (r *trial) keepReport() {
	r.failure.Ops, r.failure.Logs = r.mix.Ops(), map[string]string{}
	for _, p := range slices.Concat(r.group.Processes(), r.group.Proxies) {
		r.failure.Logs[p.Name()] = p.String() + "\n" + p.Log()
	}
	status, _ := r.group.CLI("status", "--timeout", "2s") // What it prints tells of any error.
	r.failure.Logs["status"] = status
	dir, err := filepath.Abs(filepath.Join(*faultReports, strings.ReplaceAll(r.t.Name(), "/", "-")+time.Now().Format("-0102-150405")))
	if err == nil {
		err = r.failure.Save(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot keep the report:", err)
	}
	r.t.Logf("%s\nThe report is in %s. To plan the same faults again:\n%s", r.failure.Notes[max(0, len(r.failure.Notes)-1):], dir, r.failure.Replay)
}

// play runs the workloads through one round of faults, and returns the promises that were broken.
func (r *trial) play(round fault.Round) []check.Violation {
	r.failure.Events, r.failure.Violations = nil, nil
	r.mix.Begin()
	stalled := r.awaitProgress()
	if stalled == nil {
		r.harm(round)
		stalled = r.awaitProgress()
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), servicePatience)
	defer cancel()
	if err := r.mix.Finish(ctx); err != nil {
		r.t.Fatal(err)
	}
	ops := check.JudgeClosings(r.mix.Ops(), check.Excuses{
		Loss: len(r.group.Status().Group.OpenLosses()) > 0, Killed: round.KillsProxy(), Drained: round.DrainsProxy(),
	})
	r.failure.Violations = slices.Concat(check.History(slices.Concat(r.lasting, ops)), stalled, r.leftovers(ctx))
	for _, op := range ops {
		if op.Verb != history.Listen {
			r.outcomes[op.Route][op.Outcome]++
		}
		if op.Workload == history.Set {
			r.lasting = append(r.lasting, op)
		}
	}
	return r.failure.Violations
}

// leftovers waits until no node, be it a replica, knows of any attempt.
func (r *trial) leftovers(ctx context.Context) (found []check.Violation) {
	for i := 0; r.mix.Crosses() && i < len(r.group.Nodes); i++ {
		node := r.group.Nodes[i]
		info := node.AllInfo()
		for ; attemptsIn(info) != noAttempts && ctx.Err() == nil; info = node.AllInfo() {
			time.Sleep(20 * time.Millisecond)
		}
		if left := attemptsIn(info); left != noAttempts {
			found = append(found, check.Violation{Workload: "attempts", Key: node.Name(), Kind: check.Leftover, Detail: left})
		}
		if r.setup.Metrics {
			r.scraped[info["run_id"]] = node.Metrics()
		}
	}
	return found
}

const noAttempts = "0 reservations, 0 decisions, 0 waiting"

func attemptsIn(info map[string]string) string {
	return fmt.Sprintf("%s reservations, %s decisions, %s waiting", info["holdfast_reservations"], info["holdfast_decisions"], info["holdfast_reservation_waiters"])
}

// harm returns once the group has recovered.
func (r *trial) harm(round fault.Round) {
	g := r.group
	shard := g.Status().Group.Owner(r.used[round.Choice%len(r.used)]).ID
	r.harmed = shard
	func() {
		if round.ByKey {
			defer fault.ShuttleKeys(g, shard, r.used, round.Choice)()
		} else if round.Migrate {
			defer r.migrate(g, shard, r.used, round.Choice)()
		}
		cast := fault.NewCast(g, shard, round.Choice)
		r.failure.Notes = append(r.failure.Notes, fmt.Sprintf("round %d at %.3fs: %v; migrating: %t, by key: %t; %s",
			len(r.failure.Notes)+1, r.mix.Now().Seconds(), round.Steps, round.Migrate, round.ByKey, cast))
		r.failure.Events = round.Inflict(cast, r.mix.Now)
	}()
	g.AwaitQuorum()
	g.Await("the last job has ended", func(group *topology.Group) bool { return group.RunningJob() == nil })
	// A shard that waits for an operator never is.
	g.AwaitWhole()
	for _, proxy := range g.Proxies {
		proxy.AwaitAnswer()
	}
	for _, shard := range g.Status().Group.Shards {
		if len(shard.Migrating)+len(shard.Importing) > 0 {
			r.t.Fatalf("the move of a slot could not be finished: %+v", shard)
		}
	}
}

// judgeLosses acknowledges those that the setup's files and the round's faults explain.
func (r *trial) judgeLosses(round fault.Round) {
	for _, loss := range r.group.Status().Group.OpenLosses() {
		if r.setup.MayRecordLoss(round, loss.Shard == r.harmed) {
			r.t.Logf("round %d recorded a loss, which excuses a proxy for closing clients", len(r.failure.Notes))
			r.group.MustCLI("acknowledge-loss", fmt.Sprint(loss.Shard), "--yes")
		} else {
			r.t.Errorf("shard %d has recorded a loss: %s", loss.Shard, loss.Reason)
		}
	}
}

func (r *trial) awaitProgress() []check.Violation {
	for since := r.mix.Now(); ; time.Sleep(20 * time.Millisecond) {
		if stalled := check.Progress(r.mix.Ops(), since, r.mix.Crosses(), r.mix.Routes()...); stalled == nil || r.mix.Now() > since+servicePatience {
			return stalled
		}
	}
}

// finish checks that replicas equal their masters and that no slot left keys behind.
func (r *trial) finish() {
	var output string
	defer func() {
		if r.t.Failed() {
			r.t.Log(output)
		}
	}()
	harness.Eventually(r.t, "the group passes its own check", func() bool {
		var err error
		output, err = r.group.CLI("check", "--data")
		return err == nil
	})
	group := r.group.Status().Group
	r.t.Logf("%d rounds; %d epochs; %d attempts to move slots", len(r.failure.Notes), group.Epoch, group.LastAttempt)
	for _, route := range r.mix.Routes() {
		counts := r.outcomes[route]
		r.t.Logf("requests, %s: %d done, %d refused, %d unknown", cmp.Or(route, "direct"), counts[history.Done], counts[history.Refused], counts[history.Unknown])
	}
}

// countReceipts tells how many of the living proxy's replies came from them.
func (r *trial) countReceipts(required bool) {
	metrics := r.group.Proxies[0].Metrics()
	r.t.Logf("the living proxy lost %.0f links, took %.0f replies from receipts, and sent %.0f frames again",
		metrics["holdfast_proxy_links_lost_total"], metrics[recoveredMetric], metrics["holdfast_proxy_resent_total"])
	if required && metrics[recoveredMetric] == 0 {
		r.t.Error("no reply was recovered, so the run shows nothing of receipts")
	}
}

// countRecoveries tells how many attempts the masters ended. It misses those of a node that was killed in the same round.
func (r *trial) countRecoveries(required bool) {
	var givenUp, finished float64
	for _, metrics := range r.scraped {
		givenUp += metrics[`holdfast_transactions_recovered_total{outcome="given_up"}`]
		finished += metrics[`holdfast_transactions_recovered_total{outcome="finished"}`]
	}
	r.t.Logf("in a proxy's place, masters gave up %.0f attempts and finished %.0f", givenUp, finished)
	if required && (givenUp == 0 || finished == 0) {
		r.t.Error("faults did not meet attempts both before and after their decisions, so the run shows too little of recovery")
	}
}

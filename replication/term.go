package replication

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/clock"
	"github.com/holdfast-kv/holdfast/internal/commit"
	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/topology"
)

// A term drives a commit.Tracker through one epoch of a master: it supplies the clock,
// enforces each verdict, and carries proposals to the sentinels.
type term struct {
	epoch  topology.Epoch
	gate   *log.Gate
	lease  *clock.Lease
	log    *log.Log
	logger *slog.Logger
	// notify is called when writes begin or cease to be refused.
	notify func()

	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	proposals chan struct{}

	// mu guards the fields below. It comes after Replicator.mu, and before the locks
	// of the gate and the lease.
	mu       sync.Mutex
	tracker  *commit.Tracker
	enforced commit.Verdict
	shard    Shard
	// minReplicas is the setting, which may be config.Unset.
	minReplicas int
	// closed says that the gate and the lease may belong to a later term.
	closed bool
}

// beginTerm is called under mu.
func (r *Replicator) beginTerm(shard Shard, gate *log.Gate, lease *clock.Lease) *term {
	var serveAfter clock.Instant
	if !shard.LeaseSurrendered {
		serveAfter = r.fence.ServeAfter(shard.Policy)
	}
	t := &term{
		epoch: shard.Epoch, gate: gate, lease: lease, log: r.log, logger: r.config.Logger, notify: r.notify,
		proposals: make(chan struct{}, 1), shard: shard, minReplicas: r.settings().MinReplicasToWrite,
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.tracker = commit.NewTracker(clock.Now(), commit.Term{
		Epoch: shard.Epoch, Policy: t.configuredPolicy(), Set: shard.Set, End: r.log.End(),
		ServeAfter: serveAfter, Resumed: r.synced == shard.Epoch,
	})
	t.enforced = t.tracker.Verdict()
	gate.Set(t.enforced.Committed)
	gate.SetDropping(t.enforced.DropHeld)
	lease.Set(t.enforced.LeaseExpiry)
	t.running.Go(t.tick)
	t.running.Go(func() { t.propose(shard.Propose) })
	return t
}

func (t *term) close() {
	t.giveUpLease()
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.cancel()
	t.running.Wait()
}

// step applies one event, and enforces what follows from it.
func (t *term) step(event func(now clock.Instant)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	event(clock.Now())
	verdict, before := t.tracker.Verdict(), t.enforced
	t.enforced = verdict
	if verdict.Committed != before.Committed {
		t.gate.Set(verdict.Committed)
	}
	if verdict.LeaseExpiry != before.LeaseExpiry {
		t.lease.Set(verdict.LeaseExpiry)
	}
	if verdict.DropHeld != before.DropHeld {
		t.gate.SetDropping(verdict.DropHeld)
	}
	if verdict.RefuseWrites != before.RefuseWrites {
		t.notify()
	}
}

func (t *term) update(shard Shard) {
	t.step(func(now clock.Instant) {
		t.shard = shard
		t.tracker.SetPolicy(t.configuredPolicy())
		t.tracker.SetReplicas(shard.Replicas)
		t.tracker.Learn(now, shard.Set)
	})
}

func (t *term) configure(minReplicas int) {
	t.step(func(clock.Instant) {
		t.minReplicas = minReplicas
		t.tracker.SetPolicy(t.configuredPolicy())
	})
}

func (t *term) configuredPolicy() commit.Policy {
	policy := t.shard.Policy
	if t.minReplicas != config.Unset {
		policy.MinReplicas = t.minReplicas
	}
	return policy
}

func (t *term) left(member topology.Member) {
	t.step(func(now clock.Instant) { t.tracker.Left(now, member) })
}

func (t *term) giveUpLease() { t.step(func(clock.Instant) { t.tracker.Stop() }) }

func (t *term) acknowledged(member topology.Member, offset log.Offset) {
	t.step(func(now clock.Instant) { t.tracker.Acknowledged(now, member, t.epoch, offset) })
}

func (t *term) granted(member topology.Member, beat commit.Heartbeat) {
	t.step(func(now clock.Instant) { t.tracker.Granted(now, member, beat) })
}

func (t *term) tick() {
	for sleep(t.ctx, t.policy().TickInterval()) {
		t.step(func(now clock.Instant) { t.tracker.Tick(now, t.log.End()) })
		// A batch wakes the feeds only at its end, and replicas are timed from here.
		t.log.Wake()
		if _, needed := t.proposal(); needed {
			signal(t.proposals)
		}
	}
}

// propose sends one proposal at a time. The next tick repeats one that did not settle.
func (t *term) propose(send func(context.Context, commit.Set) (commit.Set, error)) {
	var logged commit.Set
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-t.proposals:
		}
		set, needed := t.proposal()
		if !needed {
			continue
		}
		if set.Version != logged.Version || !slices.Equal(set.Replicas, logged.Replicas) {
			logged = set
			t.logger.Info("proposing an in-sync set", "epoch", t.epoch, "replaces", set.Version, "replicas", set.Replicas)
		}
		ctx, cancel := context.WithTimeout(t.ctx, t.policy().DownAfter)
		current, err := send(ctx, set)
		cancel()
		if err != nil {
			t.logger.Debug("the sentinels did not answer a proposal", "error", err)
			continue
		}
		t.step(func(now clock.Instant) { t.tracker.Learn(now, current) })
	}
}

func (t *term) proposal() (commit.Set, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tracker.Proposal()
}

func (t *term) policy() commit.Policy {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tracker.Policy()
}

func (t *term) heartbeat() commit.Heartbeat {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tracker.Heartbeat(clock.Now())
}

func (t *term) hasReplica(id topology.NodeID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Contains(t.shard.Replicas, id)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

package node

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/replication"
)

const (
	// adoptionPatience is how long a probe waits for the node to act on its topology.
	// A change of role can wait behind a long command, and a probe must not.
	adoptionPatience = 20 * time.Millisecond
	// redirectTime lets a master that has handed over answer the commands that it held.
	redirectTime = 100 * time.Millisecond
)

func (a *agent) answerProbe(ctx context.Context, request control.ProbeRequest) (control.Report, error) {
	if a.offer(request.Topology) {
		ctx, cancel := context.WithTimeout(ctx, adoptionPatience)
		defer cancel()
		a.await(ctx, func(p place) bool {
			return p.group != nil && p.group.Version >= request.Topology.Version && p.shared >= request.Topology.Shared.Version
		})
	}
	return a.report(), nil
}

func (a *agent) answerFence(ctx context.Context, request control.FenceRequest) (control.Report, error) {
	return a.answerHandover(ctx, control.HandoverRequest{FenceRequest: request})
}

func (a *agent) answerHandover(ctx context.Context, request control.HandoverRequest) (control.Report, error) {
	if request.Node != a.self.Node {
		return control.Report{}, control.Errorf(control.Refused, "this node is %s, not %s", a.self.Node, request.Node)
	}
	a.changing.Lock()
	defer a.changing.Unlock()
	p := a.currentPlace()
	if p.shard != nil && p.shard.Epoch >= request.Epoch {
		return a.report(), nil
	}
	if p.duty == leading && !p.fenced() && request.CatchUp > 0 {
		a.drain(ctx, request.CatchUp)
	}
	if request.Epoch > p.fence {
		a.raiseFence(request.Epoch)
	}
	if err := a.file.RaiseFence(request.Epoch); err != nil {
		return control.Report{}, fmt.Errorf("cannot store the fence: %w", err)
	}
	return a.report(), nil
}

// drain pauses a master's writes, and gives its replicas some time to take the rest.
func (a *agent) drain(ctx context.Context, patience time.Duration) {
	a.update(func(p *place) { p.paused = true })
	a.engine.Quiesce()
	a.replicator.Freeze()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	a.replicator.Await(ctx, func(status replication.Status) bool { return status.Drained })
}

// raiseFence returns once the node's log has reached its end in the epochs before.
func (a *agent) raiseFence(epoch topology.Epoch) {
	a.logger.Info("fenced", "epoch", epoch)
	a.replicator.Fence(epoch)
	var master bool
	var patience time.Duration
	a.update(func(p *place) {
		p.fence = epoch
		if master = p.duty == leading; master {
			p.paused, patience = true, p.group.DownAfter
		} else if p.duty == following {
			p.duty = waiting
		}
	})
	if !master {
		return
	}
	a.engine.Quiesce()
	// If no verdict comes, writes must not wait for ever: the lack of a lease ends them.
	time.AfterFunc(patience, func() {
		a.update(func(p *place) { p.paused = p.paused && !(p.fence == epoch && p.fenced()) })
	})
}

func (a *agent) report() control.Report {
	p, status := a.currentPlace(), a.replicator.Status()
	report := control.Report{
		Member: a.self, Role: control.RoleReplica, Fence: p.fence, SharedVersion: p.shared,
		Position:      control.Position{Epoch: status.Epoch, Offset: int64(status.End)},
		Serving:       p.duty == leading && status.Leased,
		AwaitingLease: status.AwaitsLease,
		LinkUp:        status.Link.State == replication.LinkConnected,
		Loading:       p.activity == loading,
		SavedBy:       a.savedBy(),
		Keys:          a.keys.count(a.engine.Data), MemoryBytes: a.engine.UsedMemory(),
		Migration: a.mover.Progress(),
	}
	switch p.duty {
	case leading:
		report.Role = control.RoleMaster
	case spare:
		report.Role = control.RoleSpare
	}
	if p.group != nil {
		report.Version = p.group.Version
	}
	if p.shard != nil {
		report.Epoch = p.shard.Epoch
	}
	if err := a.storage.failure(p.settings); err != nil {
		report.DiskError = err.Error()
	}
	if !p.leaving {
		report.Priority = p.settings.ReplicaPriority
	}
	return report
}

// A keyCounter counts keys without waiting: for a busy stripe it takes the last count.
type keyCounter [keyspace.StripeCount]atomic.Int64

func (c *keyCounter) count(data *keyspace.Keyspace) (total int64) {
	for i := range c {
		if stripe := keyspace.Stripes(1) << i; data.TryLock(stripe) {
			keys := 0
			for db := range data.Databases() {
				keys += data.Count(db, stripe).Keys
			}
			data.Unlock(stripe)
			c[i].Store(int64(keys))
		}
		total += c[i].Load()
	}
	return total
}

// stepDown has the sentinels promote a replica of a master that is about to exit.
func (a *agent) stepDown(ctx context.Context) (resume func()) {
	a.update(func(p *place) { p.leaving = true })
	resume = func() { a.update(func(p *place) { p.leaving = false }) }
	p := a.currentPlace()
	if p.duty != leading || len(p.shard.InSync.Members) == 1 || ctx.Err() != nil {
		return resume
	}
	// After so long the sentinels would have acted on the node's silence too.
	ctx, cancel := context.WithTimeout(ctx, p.group.DownAfter)
	defer cancel()
	group, err := control.Failover.Ask(ctx, a.sentinels, control.FailoverRequest{Group: p.group.Name, Shard: p.shard.ID, Epoch: p.shard.Epoch})
	if err == nil {
		a.offer(group)
		a.await(ctx, func(now place) bool { return now.shard == nil || now.shard.Epoch > p.shard.Epoch })
		pause(ctx, redirectTime)
	}
	if a.currentPlace().duty == leading {
		a.logger.Warn("stopping as master: no replica took over", "cause", cmp.Or(err, ctx.Err()))
	}
	return resume
}

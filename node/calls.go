package node

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/replication"
)

const (
	// adoptionPatience is how long a probe waits for the node to act on its topology.
	// A change of role can wait behind a long command, and a probe must not.
	adoptionPatience = 20 * time.Millisecond
	// redirectTime lets a master that has handed over answer the commands that it held.
	redirectTime = 100 * time.Millisecond
)

func (a *agent) answerProbe(ctx context.Context, request message.ProbeRequest) (message.Report, error) {
	a.noteProbe(request)
	if a.offer(request.Topology) {
		ctx, cancel := context.WithTimeout(ctx, adoptionPatience)
		defer cancel()
		a.await(ctx, func(p place) bool {
			return p.Group != nil && p.Group.Version >= request.Topology.Version && p.shared >= request.Topology.Shared.Version
		})
	}
	return a.report(), nil
}

func (a *agent) answerFence(ctx context.Context, request message.FenceRequest) (message.Report, error) {
	return a.answerHandover(ctx, message.HandoverRequest{FenceRequest: request})
}

func (a *agent) answerHandover(ctx context.Context, request message.HandoverRequest) (message.Report, error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	p := a.currentPlace()
	steps, err := p.PlanFence(request)
	for i := 0; i < len(steps) && err == nil; i++ {
		err = a.takeFenceStep(ctx, steps[i], request)
	}
	if err != nil {
		return message.Report{}, err
	}
	return a.report(), nil
}

func (a *agent) takeFenceStep(ctx context.Context, step role.Step, request message.HandoverRequest) error {
	switch step {
	case role.Pause:
		a.update(func(p *place) { p.Paused = true })
	case role.Quiesce:
		a.engine.Quiesce()
	case role.Drain:
		a.replicator.Freeze()
		ctx, cancel := context.WithTimeout(ctx, request.CatchUp)
		defer cancel()
		a.replicator.Await(ctx, func(status replication.Status) bool { return status.Drained })
	case role.Cut:
		a.logger.Info("fenced", "epoch", request.Epoch)
		a.replicator.Fence(request.Epoch)
	case role.Stand:
		a.update(func(p *place) { p.RaiseFence(request.Epoch) })
	case role.LimitPause:
		time.AfterFunc(a.currentPlace().Group.DownAfter, func() { a.update(func(p *place) { p.EndPause(request.Epoch) }) })
	case role.Store:
		if err := a.file.RaiseFence(request.Epoch); err != nil {
			return fmt.Errorf("cannot store the fence: %w", err)
		}
	}
	return nil
}

func (a *agent) report() message.Report {
	p, status := a.currentPlace(), a.replicator.Status()
	position := message.Position{Epoch: status.Epoch, Offset: int64(status.End)}
	report := message.Report{
		Position: position, SavedBy: a.origin().SavedBy(position), Serving: status.Leased, AwaitingLease: status.AwaitsLease,
		LinkUp: status.Link.State == replication.LinkConnected, SharedVersion: p.shared,
		Priority: p.settings.Priority(), Unannounced: !p.settings.ReplicaAnnounced,
		Keys: a.keys.count(a.engine.Data), MemoryBytes: a.engine.UsedMemory(), Migration: a.mover.Progress(),
		Durable: p.settings.Durable(), WasDurable: a.wasDurable, Aside: a.aside.report(), Stamp: a.newest.Load().Stamp(),
	}
	report.Databases, report.OwnLibraries = a.engine.Data.Databases(), a.ownsLibraries(p)
	report.Reservation = oldestReservation(a.engine)
	if err := status.Link.Unfit; err != nil {
		report.SyncError = err.Error()
	}
	if err := a.storage.failure(p.settings); err != nil {
		report.DiskError = err.Error()
	}
	p.Complete(&report)
	reportMemory(&report, p.settings, status)
	return report
}

// A keyCounter counts keys without waiting: for a busy stripe it takes the last count.
type keyCounter [keyspace.StripeCount]atomic.Int64

func (c *keyCounter) count(data *keyspace.Keyspace) (total int64) {
	for i := range c {
		if stripe := keyspace.Stripes(1) << i; data.TryLock(stripe) {
			keys := data.Size(stripe)
			data.Unlock(stripe)
			c[i].Store(int64(keys))
		}
		total += c[i].Load()
	}
	return total
}

// stepDown has the sentinels promote a replica of a master that is about to exit.
func (a *agent) stepDown(ctx context.Context) (resume func()) {
	a.update(func(p *place) { p.Leaving = true })
	resume = func() { a.update(func(p *place) { p.Leaving = false }) }
	p := a.currentPlace()
	request, needed := p.StepDown()
	if !needed || ctx.Err() != nil {
		return resume
	}
	// After so long the sentinels would have acted on the node's silence too.
	ctx, cancel := context.WithTimeout(ctx, p.Group.DownAfter)
	defer cancel()
	group, err := control.Failover.Ask(ctx, a.sentinels, request)
	if err == nil {
		a.offer(group)
		a.await(ctx, func(now place) bool { return now.SteppedDown(request) })
		wakeup.Sleep(ctx, redirectTime)
	}
	if a.currentPlace().Duty == role.Leading {
		a.logger.Warn("stopping as master: no replica took over", "cause", cmp.Or(err, ctx.Err()))
	}
	return resume
}

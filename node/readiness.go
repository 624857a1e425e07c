package node

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// noteProbe takes a probe of the Raft leader as proof that it could fence and promote this
// node. Reaching the sentinels proves nothing: the node's own name may not resolve yet.
func (a *agent) noteProbe(request message.ProbeRequest) {
	if !request.Follower {
		a.probedAt.Store(int64(clock.Now()))
	}
}

// unfit says why the shard could not fail over to a replica that is in sync, or returns "".
func (a *agent) unfit() string {
	p, probedAt := a.currentPlace(), clock.Instant(a.probedAt.Load())
	switch {
	case p.Leaving:
		return "it is stopping"
	case probedAt == 0 || clock.Now().Sub(probedAt) > p.Group.DownAfter:
		return "it is a replica that no leader of the sentinels reaches"
	}
	return ""
}

// Needed implements metrics.Member.
func (o *observer) Needed(ctx context.Context) string {
	a, managed := o.roles.Managed.(*agent)
	if !managed {
		return ""
	}
	p := a.currentPlace()
	if p.Shard == nil || len(p.Shard.Replicas) == 0 || !p.Shard.InSync.Has(a.self) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, err := control.Status.Ask(ctx, a.sentinels, message.StatusRequest{Group: p.Group.Name})
	if err != nil || status.Group == nil || status.Group.ShardOf(a.self.Node) == nil {
		return "no leader of the sentinels answers for its shard"
	}
	shard := status.Group.ShardOf(a.self.Node)
	for _, id := range shard.Nodes() {
		node := status.Group.Node(id)
		if id == a.self.Node || node.Replaced {
			continue
		}
		if _, reached := status.Reports[id]; !reached || !a.seesAtWork(ctx, shard, node) {
			return fmt.Sprintf("%s, of its shard, is not ready", node.Addr())
		}
	}
	return ""
}

// seesAtWork asks the node itself, as the sentinels take a while to miss one.
func (a *agent) seesAtWork(ctx context.Context, shard *topology.Shard, node *topology.Node) bool {
	report, err := control.Probe.Do(ctx, a.client, node.ControlAddr(), message.ProbeRequest{Follower: true})
	return err == nil && shard.InSync.Has(report.Member) && (report.Serves(shard) || report.LinkUp)
}

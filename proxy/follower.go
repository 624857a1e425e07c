package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/forward"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

const (
	// callPatience is all that a frozen sentinel or node can cost.
	callPatience = time.Second
	// A proxy that lacks something asks for it every hastyInterval, and otherwise every calmInterval.
	hastyInterval = 100 * time.Millisecond
	calmInterval  = time.Second
	// estrangedLooks outlasts a leader that was frozen, and has yet to learn that it is behind.
	estrangedLooks = 3
)

var errOtherGroup = errors.New("the group was created anew, or put back to an earlier state")

// A follower keeps the forwarder's topology current. Unlike a node it stores none, so it
// never bears witness against the sentinels, and offers them nothing to recover from.
type follower struct {
	name      string
	caller    *control.Client
	sentinels *control.Sentinels
	forwarder *forward.Forwarder
	logger    *slog.Logger

	// learning orders the calls of forwarder.Learn, and changes of newest.
	learning sync.Mutex
	newest   atomic.Pointer[topology.Group]
	// obstacle says why newest is still nil.
	obstacle atomic.Pointer[string]
	// linkedAt is the clock.Instant at which a master was last seen to answer, or 0.
	linkedAt atomic.Int64
}

// follow runs until ctx ends, or the group is no longer the one that it found.
func (f *follower) follow(ctx context.Context) error {
	group := f.awaitGroup(ctx)
	if group == nil {
		return nil
	}
	f.logger.Info("found the group", "group", f.name, "id", group.ID, "shards", len(group.Shards))
	f.learn(group)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { f.sentinels.Watch(ctx, "", group, f.learn) })
	running.Go(func() { f.consultNodes(ctx) })
	return f.watchLinks(ctx)
}

// awaitGroup returns nil only if ctx ends.
func (f *follower) awaitGroup(ctx context.Context) *topology.Group {
	var complainedAt time.Time
	for pause := hastyInterval / 4; ; pause = min(2*pause, calmInterval) {
		group, err := f.find(ctx)
		if err == nil || ctx.Err() != nil {
			return group
		}
		if earlier := f.obstacle.Swap(new(err.Error())); earlier == nil || *earlier != err.Error() && time.Since(complainedAt) > 5*calmInterval {
			complainedAt = time.Now()
			f.logger.Warn("waiting for the group", "cause", err)
		}
		wakeup.Sleep(ctx, pause)
	}
}

// find settles for any sentinel's view if they have no leader. The nodes then bring it up to date.
func (f *follower) find(ctx context.Context) (*topology.Group, error) {
	status, err := f.askLeader(ctx)
	if err != nil {
		for _, addr := range f.sentinels.Addrs() {
			if status, _ = call(ctx, f.caller, control.Status, addr, message.StatusRequest{Group: f.name, AnySentinel: true}); status.Group != nil {
				break
			}
		}
	}
	switch group := status.Group; {
	case group == nil && err != nil:
		return nil, err
	case group == nil && status.Orphaned:
		return nil, fmt.Errorf("the sentinels have lost group %q; run: holdfast recover", f.name)
	case group == nil:
		return nil, fmt.Errorf("the sentinels have no group %q; start its nodes, or choose another --group", f.name)
	case group.Format > topology.Format:
		return nil, errors.New("the sentinels are of a later release; upgrade this proxy")
	case group.Dispute == nil:
		return group, nil
	}
	if ofNode, _ := call(ctx, f.caller, control.FetchTopology, status.Group.Dispute.Addr, message.TopologyRequest{Group: status.Group.ID}); ofNode != nil {
		return ofNode, nil
	}
	return nil, errors.New(status.Group.Dispute.Explain())
}

func (f *follower) askLeader(ctx context.Context) (message.StatusReply, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	return control.Status.Ask(ctx, f.sentinels, message.StatusRequest{Group: f.name})
}

// learn takes a topology from any source, by the rule that nodes follow.
func (f *follower) learn(group *topology.Group) {
	f.learning.Lock()
	defer f.learning.Unlock()
	newest := f.newest.Load()
	if _, newer := role.Judge(newest, group); newer || newest == nil {
		f.newest.Store(group)
		f.sentinels.SetVoters(group.Sentinels)
		f.forwarder.Learn(group)
	}
}

// consultNodes asks the nodes in turn for a newer topology. It stands in for gossip, so
// that a proxy which is cut off from the sentinels still follows a failover.
func (f *follower) consultNodes(ctx context.Context) {
	var askedAt time.Time
	turn := 0
	wakeup.Every(ctx, hastyInterval, func() {
		stats, group := f.forwarder.Stats(), f.newest.Load()
		if lacking := stats.Held > 0 || stats.LinkedShards < stats.Shards; !lacking && time.Since(askedAt) < calmInterval {
			return
		}
		nodes := slices.DeleteFunc(slices.Clone(group.Nodes), func(node topology.Node) bool { return node.Displaced })
		if len(nodes) == 0 {
			return
		}
		askedAt, turn = time.Now(), (turn+1)%len(nodes)
		request := message.TopologyRequest{Group: group.ID, After: group.Version}
		if newer, _ := call(ctx, f.caller, control.FetchTopology, nodes[turn].ControlAddr(), request); newer != nil {
			f.learn(newer)
		}
	})
}

// watchLinks notes when a master answers. While none does, it looks for whether the group's
// name has passed to another history, to which no newer topology would ever lead.
func (f *follower) watchLinks(ctx context.Context) error {
	for estranged := 0; wakeup.Sleep(ctx, calmInterval); {
		if estranged++; f.linked() || !f.leaderHasOtherGroup(ctx) {
			estranged = 0
		} else if estranged == estrangedLooks {
			return errOtherGroup
		}
	}
	return nil
}

func (f *follower) leaderHasOtherGroup(ctx context.Context) bool {
	known := f.newest.Load()
	status, _ := f.askLeader(ctx) // Without a leader there is no group.
	named := status.Group
	return named != nil && named.Dispute == nil && (named.ID != known.ID || !named.Includes(known.Stamp()))
}

// linked reports whether any master answers now.
func (f *follower) linked() bool {
	linked := f.forwarder.Stats().LinkedShards > 0
	if linked {
		f.linkedAt.Store(int64(clock.Now()))
	}
	return linked
}

func call[Request, Reply any](ctx context.Context, caller *control.Client, c control.Call[Request, Reply], addr string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	return c.Do(ctx, caller, addr, request)
}

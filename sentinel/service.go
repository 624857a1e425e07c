package sentinel

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const sharePatience = time.Second

// A service answers the control calls of nodes, proxies, the CLI and other sentinels.
type service struct {
	raft     *consensus
	quorum   *quorum
	watchers *watchers
	recovery *recovery
	journals journals
	proxies  proxyList
	archives archiveList
}

func (s *service) handle(listener *control.Listener) {
	control.Register.Handle(listener, s.register)
	control.Watch.Handle(listener, s.watch)
	control.SetInSync.Handle(listener, s.setInSync)
	control.Failover.Handle(listener, s.failover)
	control.Create.Handle(listener, s.create)
	control.Status.Handle(listener, s.status)
	control.ReportProxy.Handle(listener, s.reportProxy)
	control.ReportArchive.Handle(listener, s.reportArchive)
	control.Edit.Handle(listener, s.edit)
	control.Share.Handle(listener, s.share)
	control.StartJob.Handle(listener, func(ctx context.Context, req message.StartJobRequest) (*topology.Group, error) {
		return s.raft.apply(ctx, authority.Command{Group: req.Group, StartJob: &req})
	})
	control.CancelJob.Handle(listener, func(ctx context.Context, req message.CancelJobRequest) (*topology.Group, error) {
		return s.raft.apply(ctx, authority.Command{Group: req.Group, CancelJob: &req})
	})
	control.EndMigration.Handle(listener, func(ctx context.Context, req message.EndMigrationRequest) (*topology.Group, error) {
		return s.raft.apply(ctx, authority.Command{Group: req.Group, EndMigration: &req})
	})
	control.Purged.Handle(listener, func(ctx context.Context, req message.PurgedRequest) (*topology.Group, error) {
		return s.raft.apply(ctx, authority.Command{Group: req.Group, Purged: &req})
	})
	control.Convert.Handle(listener, func(ctx context.Context, req message.ConvertRequest) (*topology.Group, error) {
		return s.raft.apply(ctx, authority.Command{Group: req.Group, Convert: &topology.Conversion{Databases: req.Databases}})
	})
	s.handleLosses(listener)
	callTell.Handle(listener, s.hear)
}

func (s *service) share(ctx context.Context, req message.ShareRequest) (message.ShareReply, error) {
	if err := s.raft.requireLeader(); err != nil {
		return message.ShareReply{}, err
	}
	state, _ := s.raft.state.get()
	group := state.Groups[req.Group]
	switch {
	case group == nil:
		return message.ShareReply{}, errNoGroup(req.Group)
	case req.Shared.Version > group.Shared.Version:
		return message.ShareReply{}, message.Errorf(message.Unavailable, "it is behind the caller")
	}
	group, err := s.raft.apply(ctx, authority.ToShare(group, req.Shared))
	if errors.Is(err, authority.ErrStale) {
		return message.ShareReply{Group: group}, nil
	}
	if err == nil {
		s.awaitShared(ctx, group)
	}
	return message.ShareReply{Applied: true, Group: group}, err
}

// awaitShared gives the nodes that are up a moment to put a change into effect, so
// that a user who has just been created can log in anywhere.
func (s *service) awaitShared(ctx context.Context, group *topology.Group) {
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	s.watchers.refresh()
	behind := func(node failover.NodeView) bool {
		return !node.Silent && (node.Report == nil || node.Report.SharedVersion < group.Shared.Version)
	}
	w := s.watchers.find(group.Name)
	for ctx.Err() == nil && slices.ContainsFunc(slices.Collect(maps.Values(w.view().Nodes)), behind) {
		time.Sleep(2 * time.Millisecond)
	}
}

func (s *service) register(ctx context.Context, req message.RegisterRequest) (*topology.Group, error) {
	if req.Host == "" {
		req.Host = control.CallerHost(ctx)
	}
	register := authority.NewRegister(req, topology.NewID[topology.GroupID](), s.watchers.policy.DownAfter)
	state, _ := s.raft.state.get()
	level := min(req.Level, s.raft.level())
	if group := state.Groups[req.Group]; group != nil {
		level = group.Level
	} else {
		register.Level = level
	}
	// Nobody could reach such a node, and so the level could never rise.
	if req.BusPort != 0 && level < topology.LevelContacts && s.raft.requireLeader() == nil {
		return nil, message.Errorf(message.Unavailable, "cluster-port and cluster-announce-bus-port need feature level %d: "+
			"first start and upgrade every sentinel and node without them", topology.LevelContacts)
	}
	return s.raft.apply(ctx, authority.Command{Group: req.Group, Register: register})
}

func (s *service) watch(ctx context.Context, req message.WatchRequest) (*message.News, error) {
	timeout := time.After(control.WatchWait)
	for {
		state, changed := s.raft.state.get()
		group := groupByID(state, req.Group)
		if group == nil {
			return nil, message.Errorf(message.UnknownGroup, "no group has the id %s", req.Group)
		}
		if !group.Includes(req.Witness.Stamp) {
			s.watchers.refresh()
			s.watchers.find(group.Name).step(failover.Watched{Witness: req.Witness})
			req.Witness = topology.Dispute{}
		}
		if news := s.journals.newsFor(req, group); news != nil {
			return news, nil
		}
		select {
		case <-changed:
		case <-timeout:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func groupByID(state authority.State, id topology.GroupID) *topology.Group {
	for _, group := range state.Groups {
		if group.ID == id {
			return group
		}
	}
	return nil
}

func (s *service) setInSync(ctx context.Context, req message.SetInSyncRequest) (*topology.Group, error) {
	group, err := s.raft.apply(ctx, authority.Command{Group: req.Group, SetInSync: &req})
	if errors.Is(err, authority.ErrStale) {
		return group, nil
	}
	return group, err
}

func (s *service) create(ctx context.Context, req message.CreateRequest) (*topology.Group, error) {
	return s.raft.apply(ctx, authority.Command{Group: req.Group, Create: &authority.Create{Shards: req.Shards}})
}

// leadingWatcher returns a group's watcher, up to date, if this sentinel leads.
func (s *service) leadingWatcher(group string) (*watcher, error) {
	if err := s.raft.requireLeader(); err != nil {
		return nil, err
	}
	s.watchers.refresh()
	if w := s.watchers.find(group); w != nil {
		return w, nil
	}
	return nil, errNoGroup(group)
}

func errNoGroup(name string) error {
	return message.Errorf(message.Refused, "no node has registered in a group named %q", name)
}

// failover leaves a stale Begin to the caller, who retries any error but a refusal.
func (s *service) failover(ctx context.Context, req message.FailoverRequest) (*topology.Group, error) {
	w, err := s.leadingWatcher(req.Group)
	if err != nil {
		return nil, err
	}
	begin, err := w.request(req)
	if begin == nil {
		return w.view().Group, err
	}
	return s.raft.apply(ctx, authority.Command{Group: req.Group, Begin: begin})
}

func (s *service) status(_ context.Context, req message.StatusRequest) (message.StatusReply, error) {
	if err := s.raft.requireLeader(); err != nil && !req.AnySentinel {
		return message.StatusReply{}, err
	}
	s.watchers.refresh()
	state, _ := s.raft.state.get()
	reply := message.StatusReply{
		Groups: slices.Sorted(maps.Keys(state.Groups)), Sentinels: s.quorum.status(),
		Reports: map[topology.NodeID]message.Report{}, Problems: map[topology.ShardID]string{},
	}
	reply.Orphaned = slices.ContainsFunc(s.recovery.orphans(state), func(g *topology.Group) bool { return g.Name == req.Group })
	if req.WithProxies {
		reply.Proxies = s.proxies.of(time.Now(), req.Group)
	}
	w := s.watchers.find(req.Group)
	if w == nil {
		return reply, nil
	}
	view := w.view()
	reply.Group, reply.Archives = view.Group, s.archives.of(time.Now(), req.Group)
	for id, node := range view.Nodes {
		if node.Report != nil && !node.Silent {
			reply.Reports[id] = *node.Report
		}
	}
	for id, shard := range view.Shards {
		if shard.Problem != "" {
			reply.Problems[id] = shard.Problem
		}
	}
	return reply, nil
}

func (s *service) hear(_ context.Context, req tellRequest) (control.Nothing, error) {
	if w := s.watchers.find(req.Group); w != nil && hasVoter(s.raft.voters(), req.Sentinel) {
		w.step(failover.Heard{Sentinel: req.Sentinel, Opinion: req.Opinion})
	}
	return control.Nothing{}, nil
}

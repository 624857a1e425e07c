package node

import (
	"context"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/persist/nodestate"
	"github.com/holdfast-kv/holdfast/internal/process/guest"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

// This file has a node's part in making a cluster of a single shard.

// A reload is the error by which a run asks for the next, in the same process.
type reload struct {
	layout role.Layout
	// settings are the run's last, so that CONFIG SET outlives it.
	settings *config.Node
}

func (*reload) Error() string { return "the node is to start again with another layout" }

// withLayout returns the settings of a run. given are those with which the process was started.
func withLayout(settings, given *config.Node, layout role.Layout) *config.Node {
	next := *settings
	next.ClusterEnabled, next.ClusterDatabases = given.ClusterEnabled || layout != 0, max(given.ClusterDatabases, int(layout))
	return &next
}

// storedLayout returns the one that a node's last topology asks for. Any fault of its file shows when the run opens that.
func storedLayout(ctx context.Context, settings *config.Node) role.Layout {
	switch host := guest.HostOf(ctx); {
	case !settings.Managed():
		return 0
	case host != nil:
		return role.LayoutFor(host.State.State().Topology)
	}
	return role.LayoutFor(nodestate.Peek(settings.Dir))
}

// orderReload does not wait.
func (p *parts) orderReload(group *topology.Group) {
	select {
	case p.reloads <- role.LayoutFor(group):
	default:
	}
}

func (p *parts) reloadAs(layout role.Layout) error {
	p.logger.Info("starting again, with the layout that the group needs", "cluster", layout != 0)
	return &reload{layout: layout, settings: p.settings.Get()}
}

// Converting implements admin.Sharer.
func (a *agent) Converting() bool {
	group := a.newest.Load()
	return group != nil && group.Conversion.Running()
}

// ownsLibraries reports whether the node has libraries from its time in a single shard, and its cluster none.
func (a *agent) ownsLibraries(p place) bool {
	return p.Group != nil && p.Group.Cluster && p.Group.Conversion.Running() && len(p.Group.Shared.Functions) == 0 && len(a.data.scripts.Libraries().All()) > 0
}

// shareLibraries makes a master's own libraries those of its new cluster, so that later shards get them.
func (a *agent) shareLibraries(ctx context.Context) error {
	for ctx.Err() == nil && a.await(ctx, func(p place) bool { return p.Duty == role.Leading && a.ownsLibraries(p) }) {
		group, err := a.sentinels.ChangeShared(ctx, a.newest.Load(), func(shared *topology.Shared) error {
			if len(shared.Functions) == 0 {
				for _, library := range a.data.scripts.Libraries().All() {
					shared.Functions[library.Name] = library.Source
				}
			}
			return nil
		})
		if err == nil {
			a.offer(group)
		} else if ctx.Err() == nil {
			a.logger.Warn("cannot give the libraries to the cluster", "cause", err)
		}
		wakeup.Sleep(ctx, retryPause)
	}
	return nil
}

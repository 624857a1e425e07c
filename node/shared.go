package node

import (
	"context"
	"errors"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// sharing is how far a node has put its group's users, libraries and settings into effect.
type sharing struct {
	// due receives a token when that may have fallen behind.
	due chan struct{}
	// settings are the values that the group last gave. One goroutine at a time has them.
	settings map[string]string

	// mu orders changes of the users, and guards their version. It is a leaf.
	mu    sync.Mutex
	users topology.Version
}

// Level implements admin.Sharer.
func (a *agent) Level() topology.Level {
	if group := a.newest.Load(); group != nil {
		return group.Level
	}
	return 0
}

// Shared implements admin.Sharer.
func (a *agent) Shared() topology.Shared {
	if group := a.newest.Load(); group != nil {
		return group.Shared
	}
	return topology.Shared{}
}

// Share implements admin.Sharer.
func (a *agent) Share(ctx context.Context, edit func(*topology.Shared) error) error {
	if !a.await(ctx, func(p place) bool { return p.Group != nil }) {
		return errors.New("this node has not registered with them")
	}
	group, err := a.sentinels.ChangeShared(ctx, a.newest.Load(), edit)
	if err != nil {
		return err
	}
	if !a.offer(group) || !a.await(ctx, func(p place) bool { return p.shared >= group.Shared.Version }) {
		return errors.New("it was made, but this node has not acted on it yet")
	}
	return nil
}

// keepShared has a goroutine of its own, as settings and libraries can wait behind a long command.
func (a *agent) keepShared(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-a.sharing.due:
		}
		shared := a.Shared()
		a.applySettings(shared)
		a.applyUsers()
		a.applyLibraries(shared)
		if a.currentPlace().shared != shared.Version {
			a.update(func(p *place) { p.shared = shared.Version })
		}
	}
}

// applySettings leaves alone what the group has not changed, so CONFIG SET on one node holds until then.
func (a *agent) applySettings(shared topology.Shared) {
	var changed []config.Pair
	for name, value := range shared.Settings {
		if old, known := a.sharing.settings[name]; (!known || old != value) && name != topology.RestartRecovery {
			changed = append(changed, config.Pair{Name: name, Value: value})
		}
	}
	if err := config.SetGroupWide(a.settings, changed...); err != nil {
		a.logger.Warn("cannot take a setting of the group", "error", err)
	}
	a.sharing.settings = shared.Settings
}

func (a *agent) applyUsers() {
	a.sharing.mu.Lock()
	defer a.sharing.mu.Unlock()
	shared := a.Shared()
	if shared.Version == a.sharing.users {
		return
	}
	a.sharing.users = shared.Version
	if err := admin.ApplyUsers(a.engine, shared); err != nil {
		a.logger.Warn("cannot take a user of the group", "error", err)
	}
	a.engine.EnforceUsers()
}

// applyLibraries leaves a spare without any, which redis-cli --cluster add-node insists on.
func (a *agent) applyLibraries(shared topology.Shared) {
	if group := a.newest.Load(); group == nil || !group.Cluster || !a.settings.Get().ClusterEnabled || group.ShardOf(a.self.Node) == nil {
		return
	}
	own := a.data.scripts.Libraries()
	libraries, err := admin.SharedLibraries(shared, own)
	if err != nil {
		a.logger.Warn("cannot take the libraries of the group", "error", err)
	} else if libraries != own {
		a.engine.Exclusively(func() { a.data.scripts.SetLibraries(libraries) })
	}
}

// answerOperator handles the calls that the CLI makes to a node.
func (a *agent) answerOperator() {
	control.Survey.Handle(a.listener, func(ctx context.Context, request message.SurveyRequest) ([]message.SlotSurvey, error) {
		return admin.Survey(ctx, a.engine, request)
	})
	control.TopKeys.Handle(a.listener, func(ctx context.Context, request message.TopKeysRequest) ([]message.TopKey, error) {
		return admin.TopKeys(ctx, a.engine, request)
	})
	control.WideScripts.Handle(a.listener, func(context.Context, control.Nothing) (message.WideScriptsReply, error) {
		return a.engine.Scripts.Wide.Recall(a.engine.Now()), nil
	})
	control.Settings.Handle(a.listener, func(_ context.Context, patterns []string) (map[string]string, error) {
		values := map[string]string{}
		for _, pair := range a.settings.LookupForPeer(patterns...) {
			values[pair.Name] = pair.Value
		}
		return values, nil
	})
}

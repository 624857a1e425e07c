package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/backup"
)

// A lookout finds a group for a backup: by its sentinels if they have a leader, and else by its nodes.
type lookout struct {
	*view
	nodes []string
	// found is nil until it has turned to the nodes, which it then keeps to.
	found remains
	// awaited are the shards that have had their time to get a master.
	awaited map[topology.ShardID]bool
	said    map[string]bool
}

func newLookout(v *view, nodes []string) *lookout {
	return &lookout{view: v, nodes: nodes, awaited: map[topology.ShardID]bool{}, said: map[string]bool{}}
}

// say prints a line once, however many tries there are.
func (l *lookout) say(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !l.asJSON && !l.said[line] {
		l.said[line] = true
		l.printf("%s\n", line)
	}
}

// look gives each shard that has slots until the timeout to get a master.
func (l *lookout) look(ctx context.Context) (backup.View, error) {
	first := len(l.said) == 0
	for deadline := time.Now().Add(l.Timeout); ; {
		seen, err := l.glance(ctx)
		if err != nil {
			return seen, err
		} else if len(seen.Group.Shards) == 0 {
			return seen, fmt.Errorf("group %q has no shards yet\nForm them with: holdfast create", l.Name)
		}
		waits, keys := false, int64(0)
		for _, shard := range seen.Group.Shards {
			switch keys += seen.Reports[shard.Master.Node].Keys; {
			case seen.Serves(&shard) || len(shard.Slots) == 0 || l.awaited[shard.ID]:
			case time.Now().After(deadline):
				l.awaited[shard.ID] = true
			default:
				waits = true
				l.say("Shard %d has no master that serves. Waiting for up to %v.", shard.ID, l.Timeout)
			}
		}
		if !waits {
			if first {
				l.say("Saving %s, with about %s.", plural(len(seen.Group.Shards), "shard"), plural(int(keys), "key"))
			}
			return seen, nil
		} else if !wakeup.Sleep(ctx, pollInterval) {
			return seen, context.Cause(ctx)
		}
	}
}

func (l *lookout) glance(ctx context.Context) (backup.View, error) {
	if l.found != nil {
		return l.askNodes(ctx, nil)
	}
	l.found = remains{}
	if len(l.addrs) == 0 {
		return l.askNodes(ctx, nil)
	}
	status, err := l.Status(ctx, leaderPatience)
	if err != nil {
		status, err = l.followerStatus(ctx, err)
	} else if status.Group != nil && status.Group.Dispute == nil {
		l.found = nil
		return backup.View{Group: status.Group, Reports: status.Reports, Quorum: true}, nil
	}
	if err == nil && status.Group == nil {
		err = l.unknown(status)
	}
	l.found.add(status.Group)
	return l.askNodes(ctx, err)
}

// askNodes goes by the newest topology that any node has. cause says why the sentinels gave none.
func (l *lookout) askNodes(ctx context.Context, cause error) (backup.View, error) {
	for i := 0; i < len(l.nodes) && len(l.found) == 0; i++ {
		switch group, err := l.fetch(ctx, l.nodes[i], ""); {
		case err != nil:
			cause = errors.Join(cause, fmt.Errorf("--nodes %s: %w", l.nodes[i], err))
		case group == nil || group.Name != l.Name:
			cause = errors.Join(cause, fmt.Errorf("--nodes %s: it is not in group %q", l.nodes[i], l.Name))
		default:
			l.found.add(group)
		}
	}
	for id := range l.found {
		l.say("No leader of the sentinels vouches for the group, so going by what its nodes know.")
		reports := consultNodes(ctx, l.remoteGroup, l.found, id, l.nodes)
		newest := slices.MaxFunc(l.found[id], func(a, b *topology.Group) int {
			return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Version, b.Version))
		})
		return backup.View{Group: newest, Reports: reports}, nil
	}
	if len(l.nodes) == 0 {
		cause = fmt.Errorf("%w\nTo do without the sentinels, name any node of the group: --nodes host:port", cause)
	}
	return backup.View{}, cause
}

package reshard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

var errNotMaster = errors.New("this node's term as master is over")

// A securing is how much of a term's log the in-sync set holds, in memory and in its files.
type securing struct {
	epoch  topology.Epoch
	offset log.Offset
	// onDisk says that some member keeps files.
	onDisk bool
}

func (s *securing) covers(epoch topology.Epoch, offset log.Offset) bool {
	return s != nil && s.epoch == epoch && s.offset >= offset
}

// secure waits until the log up to an offset outlives a failover, and a restart of the whole
// shard, in either commit mode and under any appendfsync. Those who wait share the next round.
func (m *Mover) secure(ctx context.Context, epoch topology.Epoch, offset log.Offset) (onDisk bool, err error) {
	select {
	case m.securing <- struct{}{}:
		defer func() { <-m.securing }()
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	if last := m.secured.Load(); last.covers(epoch, offset) {
		return last.onDisk, nil
	}
	offset = m.Engine.Log.End()
	m.while(ctx, func(v migration.View) bool { return v.Leads(epoch) }, func(ctx context.Context) {
		if err = m.AwaitInSync(ctx, offset); err == nil {
			onDisk, err = m.persist(ctx, epoch, offset)
		}
	})
	if err == nil {
		m.secured.Store(&securing{epoch, offset, onDisk})
	}
	return onDisk, err
}

// persist has each member of the in-sync set that keeps files sync them up to an offset.
func (m *Mover) persist(ctx context.Context, epoch topology.Epoch, offset log.Offset) (onDisk bool, err error) {
	var own bool
	onDisk, err = m.askReplicas(ctx, epoch, message.Position{Epoch: epoch, Offset: int64(offset)}, func() (err error) {
		own, err = m.Persist(ctx, offset)
		return err
	})
	return onDisk || own, err
}

// keepsFiles reports whether some member of the in-sync set does.
func (m *Mover) keepsFiles(ctx context.Context, epoch topology.Epoch) (bool, error) {
	if m.KeepsFiles() {
		return true, nil
	}
	return m.askReplicas(ctx, epoch, message.Position{}, func() error { return nil })
}

// askReplicas calls control.Persist on each in-sync replica, until it answers or has left
// the set, and reports whether any said yes. One whose disk fails counts as one without files.
func (m *Mover) askReplicas(ctx context.Context, epoch topology.Epoch, upTo message.Position, meanwhile func() error) (bool, error) {
	v := m.currentView()
	if !v.Leads(epoch) {
		return false, errNotMaster
	}
	var some atomic.Bool
	var asking sync.WaitGroup
	for _, member := range v.Shard.InSync.Members {
		if member == v.Shard.Master {
			continue
		}
		ask := func(ctx context.Context) {
			for ctx.Err() == nil {
				yes, err := control.Persist.Do(ctx, m.Client, v.Group.Node(member.Node).ControlAddr(), upTo)
				if yes {
					some.Store(true)
				}
				// Below that level it may be of a release that lacks the call.
				if err == nil || message.Is(err, message.Refused) || message.Is(err, message.Unavailable) && v.Group.Level < topology.LevelLosses {
					return
				}
				wakeup.Sleep(ctx, retryPause)
			}
		}
		asking.Go(func() {
			m.while(ctx, func(now migration.View) bool { return now.Leads(epoch) && now.Shard.InSync.Has(member) }, ask)
		})
	}
	err := meanwhile()
	if asking.Wait(); err == nil && !m.currentView().Leads(epoch) {
		err = errNotMaster
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	return some.Load(), err
}

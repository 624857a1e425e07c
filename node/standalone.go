package node

import (
	"context"
	"net"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/replication"
)

const (
	errNoReplicas = resp.Error("NOREPLICAS Not enough good replicas to write.")
	errStale      = resp.Error("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.")
)

// A standalone node is a master, or the replica of what its setting replicaof names.
type standalone struct {
	*parts
	replicator *replication.Replicator
	// ordered receives a token when replicaof may have changed.
	ordered   chan struct{}
	failovers sync.WaitGroup

	// changing is held through a change of role, which waits for the stripes. It guards
	// following, the address that the replicator was last given.
	changing  sync.Mutex
	following string

	// mu guards the fields below, and orders the engine's states. It comes after the stripes.
	mu         sync.Mutex
	configured *config.Node
	activity   role.Activity
	// leading says that the replicator is ready for this node's own writes, and linked
	// that it may be applying a master's.
	leading, linked bool
	// gate holds a master's replies for the append-only file.
	gate *log.Gate
	// pauses counts the reasons why writes wait.
	pauses   int
	failover *manualFailover
}

func newStandalone(p *parts) *standalone {
	s := &standalone{
		parts: p, replicator: p.newReplicator(replication.Config{}),
		ordered: make(chan struct{}, 1), configured: p.settings.Get(),
	}
	s.update(func() {})
	return s
}

func (s *standalone) commands() admin.Roles {
	return admin.Roles{Replicator: s.replicator, Master: s.master, Standalone: s}
}

func (s *standalone) keep(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.ordered:
			s.reconcile()
		case <-s.storage.changed:
			s.update(func() {})
		case <-s.replicator.Changed():
			s.update(func() {})
		}
	}
}

func (s *standalone) close() {
	s.AbortFailover()
	s.failovers.Wait()
	s.replicator.Close()
}

func (s *standalone) configure(settings *config.Node) {
	s.update(func() { s.configured = settings })
	wakeup.Nudge(s.ordered)
}

func (s *standalone) setActivity(activity role.Activity) {
	s.mu.Lock()
	s.activity = activity
	s.mu.Unlock()
	s.reconcile()
}

func (s *standalone) master() (addr string, isReplica bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.configured.ReplicaOf, s.configured.ReplicaOf != ""
}

// ReplicaOf implements admin.Standalone.
func (s *standalone) ReplicaOf(addr string, underStripes bool) error {
	if err := s.settings.Update(func(next *config.Node) { next.ReplicaOf = addr }); err != nil {
		return err
	}
	if !underStripes {
		s.reconcile()
	}
	return nil
}

// reconcile gives the replicator the role that the settings name.
func (s *standalone) reconcile() {
	s.changing.Lock()
	defer s.changing.Unlock()
	var master replication.Master
	var leading, idle bool
	s.update(func() {
		master = replication.Master{Addr: s.configured.ReplicaOf, Failover: s.failover != nil}
		idle = s.activity != role.Active
		s.leading = s.leading && master.Addr == "" && !idle
		s.linked = s.linked || master.Addr != ""
		leading = s.leading
	})
	switch {
	case idle:
		s.engine.Quiesce()
		s.replicator.Resign()
		master.Addr = ""
	case master.Addr == "" && !leading:
		// No proxy links to a standalone node, so nothing else would ever release these.
		s.engine.Receipts.Adopt(new(session.Ledger))
		s.replicator.Lead()
		gate := new(log.Gate)
		gate.Open()
		s.storage.aof.Govern(gate)
		s.update(func() { s.leading, s.linked, s.gate = true, false, gate })
		s.logger.Info("serving as master")
	case master.Addr != s.following:
		s.engine.Quiesce()
		s.storage.aof.Govern(nil)
		s.replicator.Follow(master)
		s.update(func() {})
		s.logger.Info("serving as replica", "master", master.Addr)
	}
	s.following = master.Addr
}

// update makes a change under mu, and publishes the state that results.
func (s *standalone) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.publishState()
}

// publishState gives the engine its state. The caller holds mu.
func (s *standalone) publishState() {
	status := s.replicator.Status()
	state := dispatch.State{Role: dispatch.Master, Paused: s.pauses > 0 || s.activity == role.Halted, Loading: s.activity == role.Loading}
	switch failure := s.storage.failure(s.configured); {
	// An append-only file is replayed as a master's log is: nothing expires meanwhile.
	case state.Loading:
		state.Role = dispatch.Replica
		// Clients try again after LOADING, but take READONLY to mean that the master is elsewhere.
		if s.configured.ReplicaOf == "" {
			state.RefuseWrites = dispatch.ErrLoading
		}
	case s.linked || s.configured.ReplicaOf != "":
		state.Role, state.RefuseStale = dispatch.Replica, staleRefusal(s.configured, status)
	case !s.leading:
		state.Paused = true
	case failure != nil:
		state.RefuseWrites = failure
	case status.RefuseWrites:
		state.RefuseWrites = errNoReplicas
	}
	if host, port, err := net.SplitHostPort(s.configured.ReplicaOf); err == nil {
		state.ToMaster = resp.Errorf("REDIRECT %s:%s", host, port)
	}
	if state.Role == dispatch.Master && s.configured.AppendOnly {
		state.Gate = s.gate
	}
	s.engine.SetState(state)
}

func staleRefusal(settings *config.Node, status replication.Status) error {
	if settings.ReplicaServeStaleData || status.Link.State == replication.LinkConnected {
		return nil
	}
	return errStale
}

// pause holds writes, and returns once the log has reached its end.
func (s *standalone) pause() (resume func()) {
	s.update(func() { s.pauses++ })
	return s.settlePause()
}

// settlePause waits for the writes that began before a pause was counted.
func (s *standalone) settlePause() (resume func()) {
	s.engine.Quiesce()
	s.replicator.Freeze()
	return func() {
		s.replicator.Thaw()
		s.update(func() { s.pauses-- })
	}
}

func (s *standalone) stepDown(ctx context.Context) (resume func()) {
	if ctx.Err() != nil || len(s.replicator.Status().Replicas) == 0 {
		return func() {}
	}
	resume = s.pause()
	s.replicator.Await(ctx, func(status replication.Status) bool { return status.Drained })
	return resume
}

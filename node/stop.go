package node

import (
	"context"
	"errors"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

var errAborted = errors.New("SHUTDOWN ABORT was sent")

// A stopper collects the requests to stop a node.
type stopper struct {
	requested chan struct{}

	mu sync.Mutex // guards attempt and its order; a leaf
	// attempt is set while the node is stopping.
	attempt *stopAttempt
}

type stopAttempt struct {
	order admin.StopOrder
	// final says that someone wants the process to end, and not only the run.
	final bool
	// ctx ends when the node should wait no longer, with errAborted if it should go on.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// aborted closes once the node serves as before.
	aborted chan struct{}
}

func newStopper() *stopper { return &stopper{requested: make(chan struct{}, 1)} }

// Stop implements admin.Stopper. Of several orders, the last with an option counts.
func (s *stopper) Stop(order admin.StopOrder) (aborted <-chan struct{}) {
	return s.request(order, true)
}

func (s *stopper) request(order admin.StopOrder, final bool) (aborted <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempt == nil {
		s.attempt = &stopAttempt{aborted: make(chan struct{})}
		s.attempt.ctx, s.attempt.cancel = context.WithCancelCause(context.Background())
		wakeup.Nudge(s.requested)
	}
	if s.attempt.final = s.attempt.final || final; order != (admin.StopOrder{}) {
		s.attempt.order = order
	}
	if order.Now {
		s.attempt.cancel(nil)
	}
	return s.attempt.aborted
}

// Abort implements admin.Stopper.
func (s *stopper) Abort() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempt == nil || s.attempt.ctx.Err() != nil {
		return false
	}
	s.attempt.cancel(errAborted)
	return true
}

func (s *stopper) current() stopAttempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.attempt
}

func (s *stopper) giveUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.attempt.aborted)
	s.attempt = nil
}

// awaitStop returns when the node may exit, or with a reload. That is at once when keeping ends.
func (p *parts) awaitStop(ctx, keeping context.Context, s *stopper, k keeper) error {
	var layout role.Layout
	for signaled := ctx.Done(); ; {
		select {
		case layout = <-p.reloads:
			s.request(admin.StopOrder{}, false)
			continue
		case <-keeping.Done():
			return nil
		case <-signaled:
			signaled = nil
			s.Stop(p.orderOfSignal(ctx))
			continue
		case <-s.requested:
		}
		err := p.tryToStop(s, k)
		switch attempt := s.current(); {
		case attempt.final && (err == nil || attempt.order.Force):
			return err
		case err == nil:
			return p.reloadAs(layout)
		case !attempt.final:
			p.logger.Error("cannot start again with the layout that the group needs", "cause", err)
			s.giveUp()
			wakeup.Sleep(keeping, retryPause)
			k.setActivity(role.Active) // The next plan asks again.
			continue
		}
		// As in Redis, data that could not be saved is not thrown away.
		p.logger.Error("not stopping; SHUTDOWN FORCE or a second signal stops the node regardless", "cause", err)
		s.giveUp()
	}
}

func (p *parts) orderOfSignal(ctx context.Context) admin.StopOrder {
	options := p.settings.Get().OnTerminate
	if daemon.Interrupted(ctx) {
		options = p.settings.Get().OnInterrupt
	}
	return admin.StopOrder{Save: options.Has("save"), NoSave: options.Has("nosave"), Now: options.Has("now"), Force: options.Has("force")}
}

// tryToStop leaves the node as it was if it fails.
func (p *parts) tryToStop(s *stopper, k keeper) error {
	attempt := s.current()
	patience, cancel := context.WithTimeout(attempt.ctx, p.settings.Get().ShutdownTimeout)
	defer cancel()
	resume := k.stepDown(patience)
	attempt.cancel(nil)
	if err := context.Cause(attempt.ctx); errors.Is(err, errAborted) {
		resume()
		return err
	}
	k.setActivity(role.Halted)
	run := p.origin().Signer(p.position(), p.run)
	p.data.finalOf.Store(&run)
	err := p.storage.finish(s.current().order)
	if err != nil && !s.current().order.Force {
		p.data.finalOf.Store(nil)
		resume()
		k.setActivity(role.Active)
	}
	return err
}

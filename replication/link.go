package replication

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

// A LinkState is how far a replica has come with its master, as ROLE words it.
type LinkState string

// The states of a link, in their order.
const (
	LinkDown       LinkState = "connect"
	LinkConnecting LinkState = "connecting"
	LinkSyncing    LinkState = "sync"
	LinkConnected  LinkState = "connected"
)

const (
	// A replica often hears of its new master a moment before that master does, so
	// the first retries are quick.
	firstRetry = 2 * time.Millisecond
	// A shard's replica must be back before its master takes it for silent.
	longestRetryInShard = 50 * time.Millisecond
	longestRetry        = time.Second
)

// A link is a replica's attachment to one master in one epoch. It outlives connections.
type link struct {
	r       *Replicator
	master  Master
	logger  *slog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// heard is when the last bytes of the log or a snapshot came, in Unix milliseconds.
	heard atomic.Int64
	// retry receives a token that ends a rest.
	retry    chan struct{}
	setbacks setbacks

	// Guarded by Replicator.mu.
	state LinkState
	// downSince is zero until the link has been up.
	downSince time.Time
	failure   error
	// noRoom is set from when the data did not fit until it does.
	noRoom error
	// unfit is set from when the data could not be taken for another lasting cause until it can.
	unfit error
	past  LinkHistory
	// hangUp ends the current connection.
	hangUp context.CancelCauseFunc
}

func (r *Replicator) startLink(master Master) *link {
	l := &link{r: r, master: master, logger: r.config.Logger.With("master", master.Addr), state: LinkDown, retry: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.running.Go(func() { l.repeat(l.follow) })
	if master.managed() {
		l.running.Go(func() { l.repeat(l.answerHeartbeats) })
	}
	return l
}

// close returns once nothing more will be applied or acknowledged.
func (l *link) close() {
	l.cancel()
	l.running.Wait()
}

// repeat runs attempt until the link closes, with pauses that grow until one works.
func (l *link) repeat(attempt func() (worked bool, err error)) {
	longest := longestRetry
	if l.master.managed() {
		longest = min(longestRetryInShard, l.master.DownAfter/20)
	}
	for pause := firstRetry; ; pause = min(2*pause, longest) {
		began := time.Now()
		worked, err := attempt()
		if worked {
			pause = firstRetry
		}
		if errors.Is(err, errUnusable) {
			pause = longestRetry
		}
		var open bool
		switch unfit, isUnfit := errors.AsType[Unfit](err); {
		case isUnfit && worked: // Its time was not spent on a snapshot.
			open = l.restAfter(unfit, 0)
		case isUnfit:
			open = l.restAfter(unfit, time.Since(began))
		case !errors.Is(err, ErrNoRoom) || worked:
			open = wakeup.Sleep(l.ctx, pause)
		case l.master.managed():
			open = l.rest(time.After(max(firstUnfitPause, pauseFactor*time.Since(began))))
		default: // The master may fork each time, but its data may also shrink.
			open = l.rest(time.After(l.setbacks.nextPause(time.Since(began))))
		}
		if !open {
			return
		}
	}
}

// follow runs one connection to its end.
func (l *link) follow() (bool, error) {
	ctx, hangUp := context.WithCancelCause(l.ctx)
	l.r.mu.Lock()
	l.state, l.hangUp = LinkConnecting, hangUp
	l.past.attempt()
	l.r.mu.Unlock()

	s := &session{link: l}
	hangUp(s.run(ctx))
	s.close()
	err := context.Cause(ctx)

	l.r.mu.Lock()
	worked := l.state == LinkConnected
	news := worked || l.failure == nil || l.failure.Error() != err.Error()
	if worked {
		l.downSince = time.Now()
	}
	l.state, l.failure = LinkDown, err
	if errors.Is(err, ErrNoRoom) {
		l.noRoom = err
	}
	if unfit, ok := errors.AsType[Unfit](err); ok {
		l.unfit = unfit
	}
	l.r.mu.Unlock()
	if news && l.ctx.Err() == nil {
		l.logger.Warn("no link to the master", "cause", err)
		l.r.notify()
	}
	return worked, err
}

func (l *link) setState(state LinkState) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	l.state, l.failure = state, nil
	if state == LinkConnected {
		l.noRoom, l.unfit = nil, nil
		l.past.cameUp(l.downSince)
	}
	l.r.notify()
}

func (l *link) currentState() LinkState {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	return l.state
}

// redialIfSilent gives up a connection that a partition has cut: TCP would go on
// backing off for long after the partition has healed.
func (l *link) redialIfSilent(patience time.Duration) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	if l.state == LinkConnected && time.Since(time.UnixMilli(l.heard.Load())) >= patience {
		l.hangUp(errors.New("the master has gone silent"))
	}
}

// DisconnectMaster closes a replica's connection, and returns how many it had.
func (r *Replicator) DisconnectMaster() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.link == nil || r.link.state != LinkConnected {
		return 0
	}
	r.link.hangUp(errors.New("closed by a client"))
	return 1
}

package tunnel

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// This file carries the errands by which masters end the attempts that proxies have left.

const (
	// errandInterval is how soon one begins, while any proxy has an account or any key is reserved.
	errandInterval = 20 * time.Millisecond
	quietInterval  = 200 * time.Millisecond
	// errandPatience bounds one, in multiples of down-after-milliseconds. The next may go to another master.
	errandPatience = 2
)

// The answer to an errand is the attempts that are given up.
var errandCall = control.NewCall[timed[session.Errand], timed[[]session.Attempt]]("errand")

// A timed message carries its sender's timeline.Clock.
type timed[T any] struct {
	Body  T             `json:"body"`
	Clock timeline.Time `json:"clock,omitempty"`
}

var errNotServing = errors.New("this node is not a master of that shard that takes writes")

// runErrands returns once ctx has ended, and all errands too.
func (h *Host) runErrands(ctx context.Context) {
	var away sync.WaitGroup
	defer away.Wait()
	table := &h.Engine.Receipts.Reservations
	for interval := quietInterval; wakeup.Sleep(ctx, interval); {
		if interval = errandInterval; table.Idle() && !h.Engine.Receipts.HasAccounts() {
			interval = quietInterval
		}
		group, own := h.Led()
		if state := h.Engine.State(); own != nil && state.Epoch == own.Epoch && h.Engine.Writable() {
			for _, errand := range table.Errands(clock.Now(), group, own) {
				away.Go(func() { h.runErrand(ctx, state.Gate, group, errand) })
			}
		}
	}
}

func (h *Host) runErrand(ctx context.Context, gate *log.Gate, group *topology.Group, errand *session.Errand) {
	ctx, cancel := context.WithTimeout(ctx, errandPatience*group.DownAfter)
	defer cancel()
	var givenUp []session.Attempt
	var err error
	if errand.NeedsCommit() {
		// A decision is in the table a moment before it is in the log.
		err = h.settle(ctx, gate, func(func(session.Record)) {})
	}
	if err == nil && !errand.Gone {
		master := group.Shard(errand.To).Master
		ctx, cancel := context.WithCancel(ctx)
		defer wakeup.Repeat(errandInterval, func() {
			if now, _ := h.Led(); now.Shard(errand.To) == nil || now.Shard(errand.To).Master != master {
				cancel()
			}
		})()
		defer cancel()
		var answer timed[[]session.Attempt]
		answer, err = errandCall.Do(ctx, h.Client, group.Node(master.Node).ControlAddr(), timed[session.Errand]{*errand, h.Engine.Stamper.Latest()})
		h.Engine.Stamper.Hear(answer.Clock)
		givenUp = answer.Body
	}
	retryAt := clock.Now()
	if err != nil {
		retryAt = retryAt.Add(group.DownAfter / 30)
	}
	records := h.Engine.Receipts.Reservations.Done(errand, retryAt, err == nil, givenUp)
	if len(records) > 0 {
		h.Engine.RecordAlone(gate, func(add func(session.Record)) {
			for _, record := range records {
				add(record)
			}
		})
	}
}

// settle logs some records while no command runs, and returns once the in-sync set has the whole log.
func (h *Host) settle(ctx context.Context, gate *log.Gate, write func(add func(session.Record))) error {
	if !h.Engine.RecordAlone(gate, write) {
		return errNotServing
	}
	if err := h.AwaitInSync(ctx, h.Engine.Log.End()); err != nil || h.Engine.State().Gate == gate {
		return err
	}
	return errNotServing
}

func (h *Host) answerTimedErrand(ctx context.Context, errand timed[session.Errand]) (timed[[]session.Attempt], error) {
	h.Engine.Stamper.Hear(errand.Clock)
	givenUp, err := h.answerErrand(ctx, errand.Body)
	return timed[[]session.Attempt]{givenUp, h.Engine.Stamper.Latest()}, err
}

func (h *Host) answerErrand(ctx context.Context, errand session.Errand) (givenUp []session.Attempt, err error) {
	state := h.Engine.State()
	group, own := h.Led()
	if own == nil || own.ID != errand.To || own.Epoch != state.Epoch {
		return nil, errNotServing
	}
	ctx, cancel := context.WithTimeout(ctx, errandPatience*group.DownAfter)
	defer cancel()
	if len(errand.Orders) > 0 {
		conn := h.standIns.Open(0, server.Peer{}, nobody{})
		defer conn.Close()
		standIn := h.Engine.StandIn(conn, dispatch.Term{Gate: state.Gate})
		for _, order := range errand.Orders {
			if err := standIn.Obey(order); err != nil {
				return nil, err
			}
		}
	}
	err = h.settle(ctx, state.Gate, func(add func(session.Record)) {
		var records []session.Record
		givenUp, records = h.Engine.Receipts.Reservations.Judge(&errand)
		for _, record := range records {
			add(record)
		}
	})
	return givenUp, err
}

// nobody is the server.Passenger of a session that stands in for another.
type nobody struct{}

func (nobody) Push(server.Hold, []byte, uint64) {}
func (nobody) Closed()                          {}

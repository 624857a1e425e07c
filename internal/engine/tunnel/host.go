// Package tunnel is a master's end of the links of proxies. It admits them, runs their sessions'
// frames through the dispatcher, and sends the answers once they may leave. Package session makes
// the decisions.
package tunnel

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// greetingTimeout bounds the wait for a Hello.
	greetingTimeout = 10 * time.Second
	// retryInterval is how often a new link looks whether its master has begun to serve.
	retryInterval = 2 * time.Millisecond
	// minSilence keeps a Greeting from making the node spin.
	minSilence = 10 * time.Millisecond
)

// A Host takes the links of one node.
type Host struct {
	Engine  *dispatch.Engine
	Server  *server.Server
	Scripts *script.Engine
	Logger  *slog.Logger
	Client  *control.Client
	// Led returns the topology that the engine obeys, and the shard of which the node is master there, or nil.
	Led func() (*topology.Group, *topology.Shard)
	// AwaitInSync returns nil once the in-sync set has the log up to an offset, in either commit mode.
	AwaitInSync func(context.Context, log.Offset) error

	// standIns carries the sessions that apply parts in place of a proxy's.
	standIns *server.Carrier

	mu   sync.Mutex // guards door; it comes after the stripes
	door *session.Door[*tunnel]
}

// Handle has a control port take links.
func (h *Host) Handle(listener *control.Listener) {
	h.door = session.NewDoor[*tunnel](&h.Engine.Receipts)
	h.standIns = h.Server.NewCarrier(nil, nil)
	listener.HandleStream(link.Stream, h.serve)
	errandCall.Handle(listener, h.answerTimedErrand)
}

// Run closes the accounts of proxies that are gone, and ends their attempts, until ctx ends.
func (h *Host) Run(ctx context.Context) {
	var errands sync.WaitGroup
	defer errands.Wait()
	errands.Go(func() { h.runErrands(ctx) })
	wakeup.Every(ctx, time.Second, func() {
		state := h.Engine.State()
		if accounts, _, _ := h.Engine.Receipts.Size(); state.Gate == nil || accounts == 0 {
			return
		}
		h.Engine.Record(state.Gate, func(add func(session.Record)) {
			h.mu.Lock()
			defer h.mu.Unlock()
			now := h.Engine.State()
			if now.Gate != state.Gate {
				return
			}
			for _, record := range h.doorOf(now).Lapse(clock.Now()) {
				add(record)
			}
		})
	})
}

// doorOf is for a master's present state. The caller holds mu.
func (h *Host) doorOf(state *dispatch.State) *session.Door[*tunnel] {
	h.door.Lead(clock.Now(), state.Epoch)
	return h.door
}

func (h *Host) serve(ctx context.Context, conn net.Conn) {
	t := newTunnel(ctx, h, conn)
	defer t.close()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout)) // The read fails if this does.
	if t.reader.Expect(session.Hello, &t.greeting) != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	t.greeting.Silence = max(t.greeting.Silence, minSilence)
	defer close(t.ended)

	reception, err := h.receive(t)
	welcome := session.Message{Kind: session.Welcome, Flags: t.flags()}
	if err == nil {
		welcome.Body, err = json.Marshal(reception)
	}
	if err != nil {
		welcome.Note = []byte(err.Error())
	}
	t.writer.Add(&welcome)
	if t.writer.Flush(); err == nil {
		t.run()
	}
	h.leave(t)
}

// receive returns once no earlier link of the account can run anything, and all that those ran is committed.
func (h *Host) receive(t *tunnel) (reception session.Reception, err error) {
	ctx, cancel := context.WithTimeout(t.ctx, t.greeting.Silence)
	defer cancel()
	// The proxy may have heard of the epoch first.
	err = await(ctx, func() bool { return h.Engine.State().Epoch >= t.greeting.Epoch })
	if err != nil {
		return reception, errors.New("this node is not the master of that epoch")
	}
	if err := h.admit(t); err != nil {
		return reception, err
	}
	over := func() bool { return h.Engine.State().Gate != t.term.Gate }
	opened := false
	err = await(ctx, func() bool {
		reception, opened = h.open(t)
		return opened || over()
	})
	if err != nil || !opened {
		return reception, errors.New("this master does not serve now")
	}
	h.Engine.Log.Wake()
	t.earlier = h.Engine.Log.End()
	err = t.term.Gate.Wait(t.earlier, ctx.Done())
	// Reads go on while writes are refused.
	if errors.Is(err, log.ErrDropped) && h.Engine.State().RefuseWrites != nil && t.leased() {
		err = nil
	}
	reception.Renames, reception.Databases = h.Engine.Settings.Get().Renames, h.Engine.Data.Databases()
	return reception, err
}

func await(ctx context.Context, done func() bool) error {
	for !done() {
		if !wakeup.Sleep(ctx, retryInterval) {
			return ctx.Err()
		}
	}
	return nil
}

// admit fences the account's last link. It waits for that whatever happens, as the next link waits only for this one.
func (h *Host) admit(t *tunnel) error {
	h.mu.Lock()
	state := h.Engine.State()
	var fenced *tunnel
	err := errors.New("this node is no master")
	if state.Gate != nil {
		t.term = dispatch.Term{Account: t.greeting.Account, Shard: t.greeting.Shard, Gate: state.Gate, Backlog: t.backlog, Break: t.close}
		t.term.AwaitInSync = func(offset log.Offset) error { return h.AwaitInSync(t.ctx, offset) }
		fenced, err = h.doorOf(state).Admit(t.greeting, t)
	}
	h.mu.Unlock()
	if fenced != nil {
		fenced.close()
		<-fenced.ended
	}
	return err
}

// open reports false while the master has no lease, or must log and cannot.
func (h *Host) open(t *tunnel) (reception session.Reception, opened bool) {
	h.mu.Lock()
	reception, record := h.door.Open(t.greeting)
	h.mu.Unlock()
	if record == nil {
		return reception, t.leased()
	}
	return reception, h.Engine.Record(t.term.Gate, func(add func(session.Record)) { add(record) })
}

func (h *Host) leave(t *tunnel) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.door.Leave(clock.Now(), t.greeting.Account, t)
}

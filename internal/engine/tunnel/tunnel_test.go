package tunnel

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

func TestOnlyAMasterThatTakesWritesAnswersFromAReceipt(t *testing.T) {
	const account = 7
	engine := dispatch.New(config.NewLive(config.Default[config.Node]()), log.New(1), slog.New(slog.DiscardHandler))
	_, opening := session.NewDoor[*tunnel](&engine.Receipts).Open(session.Greeting{Account: account, Generation: 1, Keep: time.Minute})
	if err := engine.Receipts.Apply(opening); err != nil {
		t.Fatal(err)
	}
	frame := &session.Message{Session: 1, Frame: 1}
	var progress session.Progress
	progress.Begin(account, frame)
	progress.Sign(nil, &engine.Receipts, nil, []byte("+OK\r\n"), nil)

	gate, lease := new(log.Gate), new(clock.Lease)
	gate.Open()
	lease.Set(clock.Never)
	near, far := net.Pipe()
	reader, tunnel := link.NewReader(far, new(timeline.Clock)), newTunnel(t.Context(), &Host{Engine: engine, AwaitInSync: func(context.Context, log.Offset) error { return nil }}, near)
	defer tunnel.close()
	tunnel.term = dispatch.Term{Account: account, Gate: gate}
	for name, state := range map[string]dispatch.State{
		"serves":             {Gate: gate, Lease: lease},
		"refuses writes":     {Gate: gate, Lease: lease, RefuseWrites: dispatch.ErrReadOnly},
		"is paused":          {Gate: gate, Lease: lease, Paused: true},
		"has lost its lease": {Gate: gate, Lease: new(clock.Lease)},
	} {
		engine.SetState(state)
		tunnel.inquire(frame)
		go tunnel.writer.Flush()
		if err := reader.Next(); err != nil {
			t.Fatal(err)
		}
		if err := reader.ReadBody(); err != nil {
			t.Fatal(err)
		}
		if answer := reader.Message; (answer.Count == 1) != (name == "serves") || (answer.Outcome == session.Later) == (name == "serves") {
			t.Errorf("a master that %s answers %+v", name, answer)
		}
	}
}

func newIdleTunnel(t *testing.T, gate *log.Gate) *tunnel {
	engine := dispatch.New(config.NewLive(config.Default[config.Node]()), log.New(1), slog.New(slog.DiscardHandler))
	engine.SetState(dispatch.State{Gate: gate})
	near, _ := net.Pipe()
	tunnel := newTunnel(t.Context(), &Host{Engine: engine}, near)
	t.Cleanup(tunnel.close)
	tunnel.term = dispatch.Term{Gate: gate}
	return tunnel
}

// Such a node may hear its successor's messages, which that will send again.
func TestALinkWhoseTermIsOverPushesNothingMore(t *testing.T) {
	tunnel := newIdleTunnel(t, new(log.Gate))
	s, push := &seat{tunnel: tunnel}, &session.Message{Kind: session.Push, Body: []byte("+news\r\n")}
	s.send(server.Hold{}, push)
	sent := tunnel.writer.Unsent()
	tunnel.host.Engine.SetState(dispatch.State{Role: dispatch.Replica})
	s.send(server.Hold{}, push)
	s.send(server.Hold{}, &session.Message{Kind: session.Answer})
	if now := tunnel.writer.Unsent(); sent == 0 || now != sent {
		t.Errorf("%d bytes were sent in the term, and %d after it", sent, now-sent)
	}
}

func TestHeldPushesCountEvenIfTheyShareTheirText(t *testing.T) {
	const pushes = 1000
	gate := new(log.Gate)
	tunnel := newIdleTunnel(t, gate)
	for range pushes {
		(&seat{tunnel: tunnel}).send(server.Hold{Gate: gate, Offset: 1}, &session.Message{Kind: session.Push, Body: make([]byte, 300)})
	}
	if bytes := tunnel.backlogBytes(); bytes < pushes*session.HeaderBytes {
		t.Errorf("they count as %d bytes", bytes)
	}
	gate.Open()
	if tunnel.releaseCommitted(); tunnel.held.bytes.Load() != 0 {
		t.Errorf("%d bytes still count as held", tunnel.held.bytes.Load())
	}
}

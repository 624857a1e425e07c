package tunnel

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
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
	reader, tunnel := link.NewReader(far), newTunnel(t.Context(), &Host{Engine: engine}, near)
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

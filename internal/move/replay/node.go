package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// leasePatience is how long a master may be without its lease, or paused.
	leasePatience = 10 * time.Second
	leaseCheck    = 10 * time.Millisecond
)

// A Node is a managed node's end of streams.
type Node struct {
	Engine *dispatch.Engine
	// AwaitInSync returns nil once the shard's in-sync set has the log up to an offset.
	AwaitInSync func(context.Context, log.Offset) error

	// turns, by a hash of the name, keep a stream's bookmark still during a request. They come before the stripes.
	turns [64]sync.Mutex
}

// Handle makes a listener serve streams.
func (n *Node) Handle(listener *control.Listener) { listener.HandleStream(replayStream, n.serve) }

// A receiver serves one connection.
type receiver struct {
	*Node
	replayer dispatch.Replayer
	window   conduit.Window
	slots    *slots.Set
	// holds says that the last bookmark kept keys from eviction.
	holds bool
}

func (n *Node) serve(ctx context.Context, conn net.Conn) {
	r := &receiver{Node: n, replayer: n.Engine.NewReplayer(), window: conduit.Window{AwaitInSync: n.AwaitInSync}, slots: new(slots.Set)}
	for w, pacer := newWire(conn), (pace.Pacer{}); ; pacer.Pace() {
		var asked request
		body, err := w.read(&asked, &asked.BodyBytes)
		if err != nil {
			return
		}
		reply, shown, err := r.take(ctx, asked, body)
		if err != nil {
			_ = w.write(refusal(classify(err)), nil)
			// Closing with input unread could destroy the reason on its way.
			_ = conn.SetReadDeadline(time.Now().Add(patience))
			_, _ = io.Copy(io.Discard, conn)
			return
		}
		if reply.BodyBytes = len(shown); w.write(reply, shown) != nil {
			return
		}
	}
}

func classify(err error) error {
	switch {
	case errors.Is(err, dispatch.ErrNotWritable), errors.Is(err, dispatch.ErrSlotsMove):
		return interrupted(err)
	case errors.Is(err, dispatch.ErrSpoiled):
		return kindError{err, ErrCopyAfresh}
	}
	return err
}

func (r *receiver) take(ctx context.Context, asked request, body []byte) (reply answer, shown []byte, err error) {
	r.slots = cmp.Or(asked.Next.Slots, r.slots)
	asked.Next.Slots = r.slots
	if err := r.awaitServing(ctx); err != nil {
		return reply, nil, err
	}
	switch asked.Step {
	case list:
		r.Engine.Exclusively(func() { reply.Marks = r.Engine.Bookmarks.All() })
		return reply, nil, r.commit(ctx)
	case read:
		return r.read(body)
	case commit:
		if r.holds && r.Engine.WouldEvict() {
			return reply, nil, errors.New("the data has passed maxmemory, so keys would be evicted")
		}
		return reply, nil, r.commit(ctx)
	}
	if shown, err = r.run(asked, body); err != nil {
		return reply, nil, err
	}
	if err := r.window.Advance(ctx, r.Engine.Log.End()); err != nil {
		return reply, nil, interrupted(err)
	}
	return reply, shown, nil
}

func (r *receiver) run(asked request, body []byte) (shown []byte, err error) {
	turn := &r.turns[crc32.ChecksumIEEE([]byte(asked.Next.Name))%uint32(len(r.turns))]
	turn.Lock()
	defer turn.Unlock()
	if asked.Step == advance {
		if r.holds = asked.Hold > 0; r.holds {
			asked.Next.HeldUntil = r.Engine.Now().Add(asked.Hold).UnixMilli()
		}
		return nil, r.replayer.Advance(asked.Expected, asked.Next, parseBody(body))
	}
	if err := r.replayer.Admit(asked.Expected, asked.Next); err != nil {
		return nil, err
	}
	switch asked.Step {
	case repeatable:
		commands := []resp.Command{{Args: [][]byte{[]byte("SELECT"), []byte("0")}}}
		for args := range parseBody(body) {
			commands = append(commands, resp.Command{Args: slices.Clone(args)})
		}
		return nil, r.replayer.Apply(commands)
	case show:
		for _, view := range asked.Views {
			if err := r.replayer.Show(view, appendTo(&shown)); err != nil {
				return nil, err
			}
		}
		// A node that was deposed meanwhile may have shown its new master's data.
		return shown, r.replayer.Admit(asked.Expected, asked.Next)
	}
	return nil, fmt.Errorf("the step %.40q is unknown", asked.Step)
}

func appendTo(buffer *[]byte) func([]byte) error {
	return func(command []byte) error {
		*buffer = pace.Append(*buffer, command)
		return nil
	}
}

func (r *receiver) commit(ctx context.Context) error {
	if err := r.AwaitInSync(ctx, r.Engine.Log.End()); err != nil {
		return interrupted(err)
	}
	return nil
}

// awaitServing does not wait on a replica, as its sender had better look for the new master.
func (r *receiver) awaitServing(ctx context.Context) error {
	for start := time.Now(); !r.Engine.Writable(); {
		if r.Engine.State().Role == dispatch.Replica || time.Since(start) > leasePatience || !wakeup.Sleep(ctx, leaseCheck) {
			return dispatch.ErrNotWritable
		}
	}
	return nil
}

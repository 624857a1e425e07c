package transfer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file has a master's end of a restore that clients work beside.

const (
	// scannedPerStep is how many keys are looked at under one hold of a stripe.
	scannedPerStep = 256
	// maxRequestBytes is above any pattern that fits on a command line.
	maxRequestBytes   = 4 << 20
	keepAliveInterval = 200 * time.Millisecond
)

var errSlotsLeft = errors.New("some of the slots are no longer this shard's")

// A liveLoader writes at the pace of the node's replicas, and holds up neither expiry nor eviction.
type liveLoader struct {
	Node
	applier *dispatch.Applier
	window  conduit.Window
}

func (n Node) newLiveLoader() *liveLoader {
	return &liveLoader{Node: n, applier: n.Engine.NewLiveLoader(), window: conduit.Window{AwaitInSync: n.AwaitInSync}}
}

func (l *liveLoader) apply(ctx context.Context, commands ...resp.Command) error {
	if len(commands) == 0 {
		return nil
	} else if err := l.AwaitServing(ctx); err != nil {
		return err
	} else if err := l.applier.Apply(commands); err != nil {
		return err
	}
	return l.window.Advance(ctx, l.Engine.Log.End())
}

func (n Node) loadLive(ctx context.Context, conn net.Conn) error {
	l := n.newLiveLoader()
	var staged []byte
	defer func() {
		if staged != nil { // If this fails, the key has its deadline.
			_ = n.Engine.NewLiveLoader().Apply([]resp.Command{selectCommand(l.applier.DB()), commandOf([]byte("UNLINK"), staged)})
		}
	}()
	return conduit.Receive(new(resp.Reader), conn, func(batch []resp.Command) (err error) {
		applied := 0
		for i, command := range batch {
			name := command.Args[0]
			if string(name) == "PEXPIRE" && len(command.Args) > 1 && bytes.HasPrefix(command.Args[1], []byte(stagedPrefix)) {
				staged = bytes.Clone(command.Args[1])
			}
			if string(name) != loadMark && string(name) != loadCheck {
				continue
			}
			if err = l.apply(ctx, batch[applied:i]...); err == nil {
				err = l.obey(ctx, conn, command.Args)
			}
			if applied = i + 1; err != nil {
				return err
			}
		}
		return l.apply(ctx, batch[applied:]...)
	})
}

func (l *liveLoader) obey(ctx context.Context, conn net.Conn, message [][]byte) error {
	if string(message[0]) == loadCheck {
		return checkStaged(l.Engine.Data, l.applier.DB(), message[len(message)-1])
	}
	if err := l.AwaitInSync(ctx, l.Engine.Log.End()); err != nil {
		return err
	}
	return conduit.Acknowledge(conn)
}

func (n Node) servePart(ctx context.Context, conn net.Conn) {
	timed := &timedConn{conn, patience}
	var request partRequest
	if json.NewDecoder(io.LimitReader(timed, maxRequestBytes)).Decode(&request) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := json.NewEncoder(timed)
	// A command that has gone makes this fail, so that no more keys are deleted for it.
	stop := wakeup.Repeat(keepAliveInterval, func() {
		if replies.Encode(partReply{}) != nil {
			cancel()
		}
	})
	holding, err := n.newLiveLoader().visitPart(ctx, &request)
	stop()
	reply := partReply{Holding: holding, Done: err == nil}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = replies.Encode(reply) // The other end notices.
}

func (l *liveLoader) visitPart(ctx context.Context, request *partRequest) (holding Holding, err error) {
	if err := l.AwaitServing(ctx); err != nil {
		return holding, err
	}
	term := l.Engine.State()
	switch {
	case term.Owned != nil && request.Slots.Subtract(*term.Owned).Len() > 0:
		return holding, errSlotsLeft
	case term.Owned != nil && request.Delete && len(request.Match) == 0:
		err = l.apply(ctx, slotfilter.Drop(request.Slots))
	default:
		for _, db := range l.Engine.Data.UsedDatabases() {
			if err := l.scan(ctx, db, request, &holding); err != nil {
				return holding, err
			}
		}
	}
	if err == nil && request.Delete {
		err = l.AwaitInSync(ctx, l.Engine.Log.End())
	}
	if now := l.Engine.State(); err == nil && (now.Role != dispatch.Master || now.Epoch != term.Epoch) {
		err = errDeposed
	}
	return holding, err
}

func (l *liveLoader) scan(ctx context.Context, db int, request *partRequest, holding *Holding) error {
	data := l.Engine.Data
	deletions := []resp.Command{selectCommand(db)}
	var pacer pace.Pacer
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		stripe, now := data.StripeAt(cursor), l.Engine.Now().UnixMilli()
		data.Lock(stripe)
		cursor, _ = data.ScanHeld(db, stripe, cursor, scannedPerStep, func(v *keyspace.Value) {
			switch {
			case !request.Has(v.Key(), slots.Of(v.Key())):
			case request.Delete:
				deletions = append(deletions, commandOf([]byte("UNLINK"), bytes.Clone(v.Key())))
			case v.Deadline() == 0 || v.Deadline() >= now:
				holding.Keys, holding.Bytes = holding.Keys+1, holding.Bytes+int64(v.Bytes())
			}
		})
		data.Unlock(stripe)
		if len(deletions) > 1 {
			if err := l.apply(ctx, deletions...); err != nil {
				return err
			}
			deletions = deletions[:1]
		}
		if pacer.Pace(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func selectCommand(db int) resp.Command {
	return commandOf([]byte("SELECT"), []byte(strconv.Itoa(db)))
}

func commandOf(args ...[]byte) resp.Command {
	var w resp.Writer
	w.Command(args...)
	return resp.Command{Args: args, Raw: w.Buffer}
}

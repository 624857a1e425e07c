package reshard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// newsPatience is how long a target waits to hear of an attempt from the sentinels.
const newsPatience = 5 * time.Second

// A receiver drives a Target.
type receiver struct {
	*Mover
	conn     net.Conn
	commands resp.Reader
	attempt  topology.Migration
	importer *dispatch.Applier
	window   conduit.Window
	// replicated is the offset of the last Replicate, and onDisk the outcome of the last Persist.
	replicated log.Offset
	onDisk     bool
	// arrival is the stamp of the last Arrive.
	arrival timeline.Time
}

func (m *Mover) receive(ctx context.Context, conn net.Conn) {
	r := &receiver{Mover: m, conn: conn, window: conduit.Window{AwaitInSync: m.AwaitInSync}}
	err := r.open(ctx)
	if err == nil {
		m.while(ctx, func(v migration.View) bool { return v.Has(r.attempt.ID) }, func(ctx context.Context) {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			err = r.serve(ctx)
		})
	}
	conduit.GiveUp(conn, err)
}

// open reads the first message, and waits until the topology has the attempt that it names.
func (r *receiver) open(ctx context.Context) (err error) {
	var number uint64
	for number == 0 && err == nil {
		err = conduit.ReadBatches(&r.commands, r.conn, func(batch []resp.Command) (err error) {
			if len(batch) != 1 || len(batch[0].Args) != 2 || messageOf(batch[0]) != migration.Begin {
				return errors.New("the stream does not begin as a migration does")
			}
			number, err = strconv.ParseUint(string(batch[0].Args[1]), 10, 64)
			return err
		})
	}
	if err != nil {
		return err
	}
	id := topology.AttemptID(number)
	ctx, cancel := context.WithTimeout(ctx, newsPatience)
	defer cancel()
	v, err := r.await(ctx, func(v migration.View) bool { return v.Knows(id) })
	if err != nil || !v.Receives(id) {
		return fmt.Errorf("this node is not the target of attempt %d", id)
	}
	r.Engine.TickStamps()
	r.attempt, r.importer = *v.Attempt(), r.Engine.NewImporter(number)
	return nil
}

func messageOf(command resp.Command) migration.Message {
	for _, message := range [...]migration.Message{migration.Begin, migration.Durable, migration.Mark, migration.End} {
		if string(command.Args[0]) == string(message) {
			return message
		}
	}
	return migration.Data
}

func (r *receiver) serve(ctx context.Context) error {
	if err := r.handle(ctx, migration.Begin, nil); err != nil {
		return err
	}
	return conduit.Receive(&r.commands, r.conn, func(batch []resp.Command) error { return r.split(ctx, batch) })
}

// split handles each run of data in a batch as one message.
func (r *receiver) split(ctx context.Context, batch []resp.Command) (err error) {
	if args := batch[0].Args; string(args[0]) == needDatabases && len(args) == 2 {
		// The source waits for the answer, and did for the last one, so it comes alone.
		return r.offerDatabases(string(args[1]))
	}
	for len(batch) > 0 && err == nil {
		length := slices.IndexFunc(batch, func(command resp.Command) bool { return messageOf(command) != migration.Data })
		if length < 0 {
			length = len(batch)
		}
		length = max(length, 1)
		err, batch = r.handle(ctx, messageOf(batch[0]), batch[:length]), batch[length:]
	}
	return err
}

func (r *receiver) offerDatabases(number string) error {
	needed, err := strconv.Atoi(number)
	if err != nil {
		return err
	}
	if ours := r.Engine.Data.Databases(); ours < needed {
		return errFewerDatabases(needed, ours)
	}
	return conduit.Acknowledge(r.conn)
}

func (r *receiver) step(message migration.Message) []migration.Action {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.target.Step(r.attempt.ID, message)
}

func (r *receiver) handle(ctx context.Context, message migration.Message, data []resp.Command) (err error) {
	for _, action := range r.step(message) {
		switch action {
		case migration.Clear:
			err = r.clear(ctx, slotfilter.Drop(slots.SetOf(r.attempt.Slots...)))
		case migration.Apply:
			err = r.apply(ctx, data)
		case migration.Arrive:
			args := data[0].Args
			r.Engine.Stamper.Hear(timeIn(string(args[len(args)-1])))
			r.arrival, err = r.Engine.StampHandover(r.attempt.ID)
		case migration.Replicate:
			r.replicated = r.Engine.Log.End()
			err = r.AwaitInSync(ctx, r.replicated)
		case migration.Persist:
			r.onDisk, err = r.persist(ctx, r.attempt.TargetEpoch, r.replicated)
		case migration.RequireFiles:
			if !r.onDisk {
				err = errTargetKeepsNoFiles
			}
		case migration.Hold:
			r.Hold(r.attempt.ID, true)
		case migration.Drain:
			err = r.drain(ctx, slots.Set{})
		case migration.Acknowledge:
			err = conduit.Answer(r.conn, fmt.Sprint(int64(r.arrival)))
		default:
			err = fmt.Errorf("%s is out of turn", message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) apply(ctx context.Context, data []resp.Command) error {
	if err := r.Engine.AwaitWritable(ctx); err != nil {
		return err
	}
	data, err := r.takeTokens(data)
	if err == nil {
		err = r.importer.Apply(data)
	}
	if err != nil {
		return err
	}
	return r.window.Advance(ctx, r.Engine.Log.End())
}

package transfer

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/slots"
)

// errSlotsMove stops an import, as a key that moves is deleted in one log and made in another,
// in no certain order.
var errSlotsMove = errors.New("slots are moving between the source's shards")

// A loader applies its share of another server's data and log.
type loader struct {
	Node
	conn    net.Conn
	applier *dispatch.Applier
	window  conduit.Window
	// The source has the slots in theirs, and ours passes those of them that this node is to have.
	theirs slots.Set
	ours   slotfilter.Filter
	picked []resp.Command
}

func (n Node) load(ctx context.Context, conn net.Conn) error {
	applier, done := n.Engine.NewLoader()
	defer done()
	l := &loader{Node: n, conn: conn, applier: applier, window: conduit.Window{AwaitInSync: n.AwaitInSync}}
	return conduit.Receive(new(resp.Reader), conn, func(batch []resp.Command) error {
		for _, command := range batch {
			if err := l.take(ctx, command); err != nil {
				return err
			}
		}
		return l.apply(ctx)
	})
}

func (l *loader) take(ctx context.Context, command resp.Command) (err error) {
	switch args := command.Args; {
	case string(args[0]) == loadBegin && len(args) == 3:
		err = errors.Join(l.begin(args[1], args[2]), l.AwaitServing(ctx))
	case string(args[0]) == loadLibrary && len(args) == 2:
		l.picked = append(l.picked, resp.Command{Args: [][]byte{[]byte("FUNCTION"), []byte("LOAD"), []byte("REPLACE"), args[1]}})
		err = l.apply(ctx)
	case string(args[0]) == loadLibraries && len(args) == 2:
		l.picked = append(l.picked, resp.Command{Args: [][]byte{[]byte("FUNCTION"), []byte("RESTORE"), args[1], []byte("FLUSH")}})
		err = l.apply(ctx)
	case string(args[0]) == loadMark:
		if err = l.apply(ctx); err == nil && l.Engine.WouldEvict() {
			err = errors.New("the data has passed maxmemory, so keys would be evicted")
		} else if err == nil {
			err = l.AwaitInSync(ctx, l.Engine.Log.End())
		}
	default:
		return l.pick(command)
	}
	if err != nil {
		return err
	}
	return conduit.Acknowledge(l.conn)
}

func (l *loader) apply(ctx context.Context) error {
	if len(l.picked) == 0 {
		return nil
	}
	if err := l.AwaitServing(ctx); err != nil {
		return err
	}
	err := l.applier.Apply(l.picked)
	if l.picked = l.picked[:0]; err != nil {
		return err
	}
	return l.window.Advance(ctx, l.Engine.Log.End())
}

// pick keeps what this node has to run of a command. Every master is sent the whole log.
func (l *loader) pick(command resp.Command) (err error) {
	spec := l.Engine.Table.Resolve(command.Args)
	if spec == nil || !spec.Accepts(len(command.Args)) {
		return fmt.Errorf("the source ran %.40q, which Holdfast does not know in that form", command.Args[0])
	}
	flush, err := slotfilter.FlushOf(spec, command.Args)
	switch name := spec.FullName(); {
	case err != nil:
		return err
	case name == "select", name == "swapdb", (name == "flushall" || name == "flushdb") && l.theirs.Len() == slots.Count:
		l.picked = append(l.picked, command)
		return nil
	case name == "cluster|syncslots", name == "trimslots":
		return errSlotsMove
	case name == "holdfast|dropslots" && flush.Slots.Subtract(l.theirs).Len() > 0:
		return errSlotsMove // A Holdfast clears the slots that it is about to be sent.
	case spec.Flags.Has(dispatch.Scripting):
		return errors.New("the source sends scripts, and not their writes\nUse Redis 5 or later, with lua-replicate-commands yes")
	case !spec.Flags.Has(dispatch.Write) || spec.Group() == "scripting":
		return nil
	case flush == nil && !l.ours.Within(&l.theirs, spec, command):
		return errSlotsMove
	}
	if l.picked, err = l.ours.Pick(l.picked, spec, command); errors.Is(err, slotfilter.ErrStraddles) {
		return fmt.Errorf("the source ran %s on keys that are in different shards here", spec.FullName())
	}
	return err
}

// begin takes the slots that the source has, and those that this node is to have.
func (l *loader) begin(theirs, ours []byte) error {
	var own slots.Set
	err := errors.Join(l.theirs.UnmarshalText(theirs), own.UnmarshalText(ours))
	l.ours = slotfilter.Filter{Slots: l.theirs.Intersect(own)}
	return err
}

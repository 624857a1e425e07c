package transfer

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
)

// A loader runs the commands that make keys.
type loader struct {
	Node
	conn    net.Conn
	applier *dispatch.Applier
	window  conduit.Window
	picked  []resp.Command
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
		err = l.AwaitServing(ctx)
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

// pick refuses a log, which package replay is for.
func (l *loader) pick(command resp.Command) error {
	spec := l.Engine.Table.Resolve(command.Args)
	if spec == nil || spec.Name != "select" && (!spec.Flags.Has(dispatch.Write) || spec.Flags.Has(dispatch.AllKeys)) {
		return fmt.Errorf("%.40q makes no key\nUse the holdfast command of this node's release", command.Args[0])
	}
	l.picked = append(l.picked, command)
	return nil
}

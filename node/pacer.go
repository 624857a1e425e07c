package node

import (
	"context"
	"runtime"
	"time"

	"github.com/holdfast-kv/holdfast/internal/dispatch"
)

const (
	// restLength must outlast the switch of goroutines, or the network is never polled.
	restLength = 50 * time.Microsecond
	// turnLength is how long a snapshot works before clients get a turn.
	turnLength = 500 * time.Microsecond
	// clientsLinger is how long after the last command that goes on.
	clientsLinger = 100 * time.Millisecond
)

// A pacer keeps a snapshot from starving the clients. While every core has a goroutine
// to run, Go looks at the sockets only every 10 ms; yielding does not help, but sleeping
// does. On an idle node a sleep can last a millisecond, so there it is left out.
type pacer struct {
	ctx    context.Context
	engine *dispatch.Engine

	commands           int64
	turnBegan, lastUse time.Time
}

func (p *pacer) pace() error {
	if time.Since(p.turnBegan) < turnLength {
		return nil
	}
	if commands := p.engine.Stats.Counters().Commands; commands != p.commands {
		p.commands, p.lastUse = commands, time.Now()
	}
	if time.Since(p.lastUse) < clientsLinger {
		time.Sleep(restLength)
		// A timer puts its goroutine ahead of all that wait, so go to the back.
		runtime.Gosched()
	}
	p.turnBegan = time.Now()
	return context.Cause(p.ctx)
}

// Package guest lets a node, a sentinel or a proxy run inside a program that is not its own, as
// holdfasttest has them do. The Host travels in the context of Run, so that their packages
// need export nothing for it.
//
// A guest leaves the memory limits and the garbage collector of the process alone, keeps its
// own state in memory, and syncs no file. A node or a proxy that is a guest dies when its context
// ends, as if it had been killed.
package guest

import (
	"context"
	"io"
	"time"

	"github.com/holdfast-kv/holdfast/internal/persist/nodestate"
)

// A Host is what the surrounding program gives to one run of a guest.
type Host struct {
	// Log takes the place of standard output and logfile. It must be safe for concurrent use.
	Log io.Writer
	// Ready is called when a node serves, with what moves its clock. A sentinel calls it with
	// nil, when it first leads, and a proxy when it serves.
	Ready func(advanceClock func(time.Duration))

	// State is a managed node's, and outlives the run as its file would.
	State *nodestate.File
	// ClockAhead is how far a node's clock is ahead at its start.
	ClockAhead time.Duration
}

type hostKey struct{}

// With returns a context in which Run starts a guest of the host.
func With(ctx context.Context, host *Host) context.Context {
	return context.WithValue(ctx, hostKey{}, host)
}

// HostOf returns nil for a server that has its process to itself.
func HostOf(ctx context.Context) *Host {
	host, _ := ctx.Value(hostKey{}).(*Host)
	return host
}

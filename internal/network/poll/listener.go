package poll

import (
	"net"
	"os"
)

// keepAliveProbes is how many probes in a row a client may leave unanswered.
const keepAliveProbes = 3

// Bound is a *net.TCPListener or a *net.UnixListener.
type Bound interface {
	net.Listener
	File() (*os.File, error)
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.bound.Addr() }

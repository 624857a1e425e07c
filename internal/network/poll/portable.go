//go:build !linux || portable

package poll

import (
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

// A Listener accepts sockets. One goroutine calls Accept.
type Listener struct{ bound Bound }

// NewListener takes over a listener.
func NewListener(bound Bound) (*Listener, error) { return &Listener{bound}, nil }

// Close makes Accept return net.ErrClosed.
func (l *Listener) Close() { l.bound.Close() }

// Accept waits for a client. keepAlive returns the time after which TCP probes a silent one, or zero.
func (l *Listener) Accept(keepAlive func() time.Duration) (*Socket, error) {
	conn, err := l.bound.Accept()
	if err != nil {
		return nil, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		idle := keepAlive()
		// A socket that fails here fails its first read too.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: idle > 0, Idle: idle, Interval: idle / keepAliveProbes, Count: keepAliveProbes})
	}
	s := &Socket{remote: conn.RemoteAddr(), system: system{conn: conn}}
	s.mustReadAll.Store(true)
	if s.raw, err = conn.(syscall.Conn).SyscallConn(); err == nil {
		err = s.raw.Control(func(descriptor uintptr) { s.descriptor = descriptor })
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

// system is the part of a Socket that depends on the Poller. Its goroutines wait in Go's
// poller and pass on what they hear, until conn is closed.
type system struct {
	conn        net.Conn
	raw         syscall.RawConn
	watchesRoom sync.Once
}

func (s *Socket) watchForRoom() error {
	s.watchesRoom.Do(func() { go relay(s.raw.Write, s.changed.Wake) })
	return nil
}

func relay(wait func(func(uintptr) bool) error, tell func()) {
	_ = wait(func(uintptr) (done bool) { // It fails when the socket is closed.
		tell()
		return false
	})
}

func (s *Socket) free() { s.conn.Close() }

// LocalAddr implements net.Conn.
func (s *Socket) LocalAddr() net.Addr { return s.conn.LocalAddr() }

// A Poller watches sockets. One goroutine at a time calls Next.
type Poller struct {
	news, closed chan struct{}

	mu    sync.Mutex // guards ready; a leaf
	ready []*Socket
}

// NewPoller returns a Poller.
func NewPoller() (*Poller, error) {
	return &Poller{news: make(chan struct{}, 1), closed: make(chan struct{})}, nil
}

// Close makes Next fail. The sockets must have been closed.
func (p *Poller) Close() { close(p.closed) }

// Add watches a new socket, whose owner need not read it before Release.
func (p *Poller) Add(s *Socket) error {
	s.state.Store(drained)
	go relay(s.raw.Read, func() {
		if s.Stir() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.ready = append(p.ready, s)
			wakeup.Nudge(p.news)
		}
	})
	return nil
}

// Ring ends the sleep of Next, now or at its next call. Any goroutine may call it before Close.
func (p *Poller) Ring() { wakeup.Nudge(p.news) }

// Next appends the released sockets that have input, which the caller then owns. It may
// find none. gaveWay says that other goroutines have had their turn meanwhile.
func (p *Poller) Next(ready []*Socket, patience Patience) (_ []*Socket, gaveWay bool, err error) {
	switch patience {
	case GiveWay:
		pace.GiveWay()
	case Sleep:
		select {
		case <-p.news:
		case <-p.closed:
			return ready, false, net.ErrClosed
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	count := min(len(p.ready), MaxReady)
	ready = append(ready, p.ready[:count]...)
	if p.ready = slices.Delete(p.ready, 0, count); len(p.ready) > 0 {
		wakeup.Nudge(p.news)
	}
	return ready, patience == GiveWay, nil
}

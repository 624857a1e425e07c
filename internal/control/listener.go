package control

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"
)

// maxConnections bounds the connections whose handshake or handler is running.
const maxConnections = 16384

// ListenConfig describes a process's control port.
type ListenConfig struct {
	// Bind holds the IP addresses to listen on.
	Bind []string
	// Port is the client port.
	Port int
	// ID is the node's or sentinel's id. A stream meant for another is refused.
	ID string
	// Secret is the cluster secret. Without one, Bind must be loopback.
	Secret string
}

// A Listener serves a control port.
type Listener struct {
	config  ListenConfig
	sockets []net.Listener
	ctx     context.Context
	cancel  context.CancelFunc
	slots   chan struct{}
	running sync.WaitGroup

	// mu guards the handlers. It is never held while one runs.
	mu      sync.RWMutex
	streams map[Stream]func(context.Context, net.Conn)
	calls   map[string]callHandler
}

// Listen binds the control port. Connections wait until Start, so that handlers
// can be registered first.
func Listen(config ListenConfig) (*Listener, error) {
	l := &Listener{
		config:  config,
		slots:   make(chan struct{}, maxConnections),
		streams: map[Stream]func(context.Context, net.Conn){},
		calls:   map[string]callHandler{},
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.HandleStream(streamCalls, l.serveCalls)
	for _, host := range config.Bind {
		if err := l.bind(host); err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

func (l *Listener) bind(host string) error {
	bus, err := BusAddr(net.JoinHostPort(host, strconv.Itoa(l.config.Port)))
	if err != nil {
		return err
	}
	addr, err := net.ResolveTCPAddr("tcp", bus)
	if err != nil {
		return err
	}
	if l.config.Secret == "" && !addr.IP.IsLoopback() {
		return fmt.Errorf("bind %s reaches beyond loopback: set cluster-secret, to the same value on every node and sentinel", host)
	}
	// With "tcp", 0.0.0.0 would take the IPv6 port too, and collide with "::".
	network := "tcp6"
	if addr.IP.To4() != nil {
		network = "tcp4"
	}
	socket, err := net.ListenTCP(network, addr)
	if err != nil {
		return fmt.Errorf("control port (port + %d): %w", BusOffset, err)
	}
	l.sockets = append(l.sockets, socket)
	return nil
}

// HandleStream runs serve, on a goroutine of its own, for each connection of
// that stream. The connection is closed when serve returns or ctx ends, which it
// does when the listener closes. It may be called after Start.
func (l *Listener) HandleStream(stream Stream, serve func(ctx context.Context, conn net.Conn)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams[stream] = serve
}

// Start begins to accept connections.
func (l *Listener) Start() {
	for _, socket := range l.sockets {
		l.running.Go(func() { l.accept(socket) })
	}
}

// Close closes the port and every connection, and waits for the handlers.
func (l *Listener) Close() {
	l.cancel()
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
	l.running.Wait()
}

func (l *Listener) accept(socket net.Listener) {
	for {
		conn, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // Out of file descriptors, most likely.
			continue
		}
		select {
		case l.slots <- struct{}{}:
			l.running.Go(func() {
				l.serve(conn)
				<-l.slots
			})
		default:
			_ = conn.Close()
		}
	}
}

func (l *Listener) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(l.ctx, func() { _ = conn.Close() })()

	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	nonce := rand.Text()
	var h hello
	if writeFrame(conn, challenge{Format: format, Nonce: nonce}) != nil || readFrame(conn, maxHandshakeBytes, &h) != nil {
		return
	}
	serve, err := l.admit(nonce, h)
	if err != nil {
		_ = writeFrame(conn, welcome{Error: asError(err)})
		return
	}
	if writeFrame(conn, welcome{Proof: proof(l.config.Secret, "listener", nonce, h.Nonce)}) != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	serve(l.ctx, conn)
}

func (l *Listener) admit(nonce string, h hello) (func(context.Context, net.Conn), error) {
	if h.Format != format {
		return nil, Errorf(Refused, "the peer speaks control format %d, not %d", format, h.Format)
	}
	if !hmac.Equal(h.Proof, proof(l.config.Secret, "dialer", nonce, h.Nonce)) {
		return nil, Errorf(Refused, "wrong cluster-secret: it must be the same on every node and sentinel, and for the CLI")
	}
	if h.To != "" && h.To != l.config.ID {
		return nil, Errorf(Refused, "the process at this address is %s, not %s", l.config.ID, h.To)
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	serve := l.streams[h.Stream]
	if serve == nil {
		return nil, Errorf(Unavailable, "the peer does not serve the stream %q", h.Stream)
	}
	return serve, nil
}

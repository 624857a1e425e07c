package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// reviewInterval is how long a connection may outlive the credentials that admitted it.
const reviewInterval = time.Second

// ListenConfig describes a process's control port.
type ListenConfig struct {
	// Bind holds the IP addresses to listen on.
	Bind []string
	// Port is the client port. BusPort is 0 if the control port follows from it.
	Port, BusPort int
	// ID is the node's or sentinel's id. A stream meant for another is refused.
	ID string
	// Credentials may be nil. Without a cluster secret, Bind must be loopback.
	Credentials *credentials.Store
	// Handshakes is how many may run at once. 0 means MaxHandshakes.
	Handshakes int
	// Logger may be nil.
	Logger *slog.Logger
}

// A Listener serves a control port.
type Listener struct {
	config  ListenConfig
	sockets []net.Listener
	ctx     context.Context
	cancel  context.CancelFunc
	guests  guests
	running sync.WaitGroup
	// complaints paces the log lines that strangers can cause.
	complaints rate.Sometimes

	// mu guards the handlers. It is never held while one runs.
	mu      sync.RWMutex
	streams map[Stream]func(context.Context, net.Conn)
	calls   map[string]callHandler
}

// Listen binds the control port. Connections wait until Start, so that handlers
// can be registered first.
func Listen(config ListenConfig) (*Listener, error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	l := &Listener{
		config:     config,
		guests:     guests{maxWaiting: cmp.Or(config.Handshakes, MaxHandshakes), admitted: map[net.Conn]standing{}},
		complaints: rate.Sometimes{Interval: 10 * time.Second},
		streams:    map[Stream]func(context.Context, net.Conn){},
		calls:      map[string]callHandler{},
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
	bus, err := BusAddr((&topology.Node{Host: host, Port: l.config.Port, BusPort: l.config.BusPort}).ControlAddr())
	if err != nil {
		return err
	}
	addr, err := net.ResolveTCPAddr("tcp", bus)
	if err != nil {
		return err
	}
	if l.config.Credentials.Get().Secrets[0] == "" && !addr.IP.IsLoopback() {
		return fmt.Errorf("bind %s reaches beyond loopback: set cluster-secret, to the same value on every node and sentinel", host)
	}
	// With "tcp", 0.0.0.0 would take the IPv6 port too, and collide with "::".
	network := "tcp6"
	if addr.IP.To4() != nil {
		network = "tcp4"
	}
	socket, err := net.ListenTCP(network, addr)
	if err != nil && l.config.BusPort != 0 {
		return fmt.Errorf("cluster-port: %w", err)
	} else if err != nil {
		return fmt.Errorf("control port (port + %d): %w", topology.BusOffset, err)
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
	l.running.Go(l.review)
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
		l.guests.arrive(conn)
		l.running.Go(func() { l.serve(conn) })
	}
}

func (l *Listener) serve(socket net.Conn) {
	defer l.guests.leave(socket)
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(l.ctx, func() { _ = socket.Close() })()

	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	var serve func(context.Context, net.Conn)
	conn, standing, err := answer(socket, l.config.Credentials.Get(), func(h hello) (err error) {
		serve, err = l.handlerFor(h)
		return err
	})
	// A dialer that has proved itself and is turned away is no intruder.
	if err != nil && len(standing.secrets) == 0 && !hungUp(err) {
		l.complaints.Do(func() {
			l.config.Logger.Warn("refused a connection to the control port", "from", socket.RemoteAddr(), "cause", err)
		})
	}
	if err == nil && l.guests.admit(socket, standing) {
		_ = socket.SetDeadline(time.Time{})
		serve(l.ctx, conn)
	}
}

// hungUp reports whether a handshake merely ended, as those of port checks and cancelled calls do.
func hungUp(err error) bool {
	_, ofNetwork := errors.AsType[*net.OpError](explainTLS(err))
	return ofNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (l *Listener) review() {
	wakeup.Every(l.ctx, reviewInterval, func() { l.guests.review(l.config.Credentials.Get()) })
}

func (l *Listener) handlerFor(h hello) (func(context.Context, net.Conn), error) {
	if h.To != "" && h.To != l.config.ID {
		return nil, message.Errorf(message.Refused, "the process at this address is %s, not %s", l.config.ID, h.To)
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	serve := l.streams[h.Stream]
	if serve == nil {
		return nil, message.Errorf(message.Unavailable, "the peer does not serve the stream %q", h.Stream)
	}
	return serve, nil
}

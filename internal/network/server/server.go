// Package server owns client connections, for nodes and sentinels alike: it
// accepts them, reads commands in batches, and sends output once it may leave.
// It does not know what a command means.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
)

// A Handler runs the commands of one connection, one at a time. A command may wait, or
// take long, but other connections are spared a few milliseconds if it first calls Conn.StepAside.
type Handler interface {
	// Run runs one command of a batch, and writes its reply to the Conn.
	Run(command resp.Command)
	// Authenticated reports whether the client may send large commands.
	Authenticated() bool
	// Close is called once, when the connection has ended.
	Close()
}

// A Batcher is a Handler that gains from seeing commands before it runs them.
type Batcher interface {
	Handler
	// PlanBatch announces the next commands that Run will get. It does not wait.
	PlanBatch(batch []resp.Command)
	// Anticipate may come a moment before BeginBatch.
	Anticipate()
	// BeginBatch comes right before the first of those commands. Other connections may have run since PlanBatch.
	BeginBatch()
	// EndBatch comes before the batch's replies are sent.
	EndBatch()
	// Rest comes between batches once the client is idle. The handler lets go of
	// its scratch space, and of all that refers to earlier commands.
	Rest()
}

// Options are what a Server needs from its process.
type Options struct {
	// Settings returns the present settings.
	Settings func() *config.Common
	// Open returns the handler of a new connection.
	Open func(*Conn) Handler
	// HasPassword lifts protected mode. If it is nil, requirepass does.
	HasPassword func() bool
	// Credentials are needed for tls-port.
	Credentials *credentials.Store
	Logger      *slog.Logger
	// SharesProcess leaves the garbage collector to the program that the server runs in.
	SharesProcess bool
	// AwaitsInput is needed for Conn.AwaitEarlierInput.
	AwaitsInput bool
}

// A Server serves clients on the configured addresses.
type Server struct {
	options   Options
	listeners []listener
	ctx       context.Context
	stop      context.CancelFunc
	// running counts the connections too. The loops outlast them, and are counted by looping.
	running, looping         sync.WaitGroup
	stopLoops, stopListening sync.Once
	// started is the origin of the server's clock.
	started   time.Time
	firstLoop *loop
	// refusals holds a token for each refusal that waits for its TLS handshake.
	refusals chan struct{}
	// complaints paces the log lines that strangers can cause.
	complaints rate.Sometimes
	// releasedBytes is about what resting connections have left to the garbage collector.
	releasedBytes atomic.Int64
	// carriers counts the links of proxies so far.
	carriers atomic.Int64

	// mu guards the fields below. No other lock is taken under it.
	mu     sync.Mutex
	conns  map[int64]*Conn
	lastID int64
	loops  []*loop
	// stats holds the traffic of closed connections only.
	stats Stats
}

// Listen binds the addresses. Clients wait until Start.
func Listen(options Options) (*Server, error) {
	listeners, err := listen(options.Settings())
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, listeners: listeners, conns: map[int64]*Conn{}, refusals: make(chan struct{}, maxRefusals)}
	s.started = time.Now()
	if err := s.startFirstLoop(); err != nil {
		closeAll(listeners)
		return nil, err
	}
	s.complaints.Interval = 10 * time.Second
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Addr returns the first address that the server listens on.
func (s *Server) Addr() net.Addr { return s.listeners[0].Addr() }

// Port returns the port of that address, or 0 for a Unix socket.
func (s *Server) Port() int {
	if addr, ok := s.Addr().(*net.TCPAddr); ok {
		return addr.Port
	}
	return 0
}

// Start begins to serve, and returns at once.
func (s *Server) Start() {
	for _, listener := range s.listeners {
		s.running.Go(func() { s.accept(listener) })
	}
	s.running.Go(s.patrol)
}

// Close closes the listeners and every connection, and waits for their handlers.
func (s *Server) Close() {
	s.CutOff()
	s.running.Wait()
	s.stopLoops.Do(func() {
		for _, l := range s.loops {
			l.poller.Close()
		}
	})
	s.looping.Wait()
}

func (s *Server) now() time.Duration { return time.Since(s.started) }

// StopAccepting closes the listeners, and leaves the connections open.
func (s *Server) StopAccepting() { s.stopListening.Do(func() { closeAll(s.listeners) }) }

// CutOff is Close without the wait.
func (s *Server) CutOff() {
	s.stop()
	s.StopAccepting()
	for _, conn := range s.Conns() {
		conn.Close()
	}
}

// Conns returns the open connections, oldest first.
func (s *Server) Conns() []*Conn {
	conns := s.appendConns(nil)
	slices.SortFunc(conns, func(a, b *Conn) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(conns, (*Conn).Closed)
}

func (s *Server) appendConns(conns []*Conn) []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(conns, maps.Values(s.conns))
}

// Package server owns client connections, for nodes and sentinels alike: it
// accepts them, reads commands in batches, and sends output once it may leave.
// It does not know what a command means.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/credentials"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

// A Handler runs the commands of one connection, on that connection's goroutine.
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
	// BeginBatch announces the next commands that Run will get.
	BeginBatch(batch []resp.Command)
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
}

// A Server serves clients on the configured addresses.
type Server struct {
	options   Options
	listeners []listener
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	// refusals holds a token for each refusal that waits for its TLS handshake.
	refusals chan struct{}
	// complaints paces the log lines that strangers can cause.
	complaints rate.Sometimes
	couriers   []courier
	// releasedBytes is about what resting connections have left to the garbage collector.
	releasedBytes atomic.Int64

	// mu guards the fields below. No other lock is taken under it.
	mu     sync.Mutex
	conns  map[int64]*Conn
	lastID int64
	// stats holds the traffic of closed connections only.
	stats Stats
}

// Stats counts connections and traffic since the start or the last reset.
type Stats struct {
	Accepted, Rejected                  int64
	BytesIn, BytesOut                   int64
	InputLimitCloses, OutputLimitCloses int64
	FailedHandshakes, AuthTimeouts      int64
}

// Listen binds the addresses. Clients wait until Start.
func Listen(options Options) (*Server, error) {
	listeners, err := listen(options.Settings())
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, listeners: listeners, conns: map[int64]*Conn{}, refusals: make(chan struct{}, maxRefusals)}
	s.couriers = newCouriers()
	s.complaints.Interval = 10 * time.Second
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Addr returns the first address that the server listens on.
func (s *Server) Addr() *net.TCPAddr { return s.listeners[0].Addr().(*net.TCPAddr) }

// Start begins to serve, and returns at once.
func (s *Server) Start() {
	for _, listener := range s.listeners {
		s.running.Go(func() { s.accept(listener) })
	}
	s.running.Go(s.patrol)
}

// Close closes the listeners and every connection, and waits for their handlers.
func (s *Server) Close() {
	s.stop()
	for _, listener := range s.listeners {
		listener.Close()
	}
	for _, conn := range s.Conns() {
		conn.Close()
	}
	s.running.Wait()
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

// Stats returns the server's counters.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.statsLocked()
}

func (s *Server) statsLocked() Stats {
	stats := s.stats
	for _, conn := range s.conns {
		stats.BytesIn += conn.bytesIn.Load()
		stats.BytesOut += conn.bytesOut.Load()
	}
	return stats
}

// ResetStats sets the counters to zero.
func (s *Server) ResetStats() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.statsLocked()
	s.stats = Stats{BytesIn: s.stats.BytesIn - now.BytesIn, BytesOut: s.stats.BytesOut - now.BytesOut}
}

func (s *Server) count(counter *int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter++
}

func (s *Server) accept(listener listener) {
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.options.Logger.Warn("cannot accept a client", "error", err)
			time.Sleep(100 * time.Millisecond) // Out of descriptors: some may close.
			continue
		}
		var encryption *tls.Config
		if listener.isTLS {
			encryption = s.options.Credentials.Get().ForClients
		}
		conn, err := s.admit(socket.(*net.TCPConn), encryption)
		if err != nil {
			s.refuse(socket, encryption, err)
			continue
		}
		s.running.Go(func() {
			if !conn.shakeHands() {
				s.forget(conn)
				return
			}
			conn.handler = s.options.Open(conn)
			conn.serve()
		})
	}
}

const (
	errTooManyClients = resp.Error("ERR max number of clients reached")
	errProtected      = resp.Error("DENIED Holdfast is running in protected mode: it has no password, so it accepts " +
		"connections from this machine only. Set requirepass, or start it with --protected-mode no.")
)

func (s *Server) admit(socket *net.TCPConn, encryption *tls.Config) (*Conn, error) {
	settings := s.options.Settings()
	hasPassword := settings.RequirePass != ""
	if s.options.HasPassword != nil {
		hasPassword = s.options.HasPassword()
	}
	if settings.ProtectedMode && !hasPassword && !isLocal(socket) {
		return nil, errProtected
	}
	_ = socket.SetKeepAliveConfig(net.KeepAliveConfig{ // A socket that fails here fails its first read too.
		Enable: settings.TCPKeepalive > 0, Idle: settings.TCPKeepalive, Interval: settings.TCPKeepalive / 3, Count: 3,
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= settings.MaxClients {
		return nil, errTooManyClients
	}
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	conn, err := newConn(s, s.lastID+1, socket)
	if err != nil {
		return nil, err
	}
	if encryption != nil {
		conn.encrypt(encryption)
	}
	s.lastID++
	s.stats.Accepted++
	s.conns[conn.id] = conn
	return conn, nil
}

func isLocal(socket net.Conn) bool { return socket.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() }

func (s *Server) forget(conn *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, conn.id)
	s.stats.BytesIn += conn.bytesIn.Load()
	s.stats.BytesOut += conn.bytesOut.Load()
}

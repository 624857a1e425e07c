package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"syscall"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

func (s *Server) accept(listener listener) {
	keepAlive := func() time.Duration { return s.options.Settings().TCPKeepalive }
	for {
		socket, err := listener.Accept(keepAlive)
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
		conn, err := s.admit(socket, listener.unixPath, encryption)
		switch {
		case errors.Is(err, context.Canceled):
			// The server is closing. A client retries after a cut connection, but not after an error.
			socket.Close()
			return
		case err != nil:
			s.refuse(socket, encryption, err)
		case encryption == nil:
			conn.open()
		default:
			go conn.openAfterHandshake()
		}
	}
}

// open gives a connection its handler, and leaves it to its loop.
func (c *Conn) open() {
	c.handler = c.server.options.Open(c)
	c.batcher, _ = c.handler.(Batcher)
	c.deferrer, _ = c.handler.(Deferrer)
	c.joinBudget()
	c.known.Store(c.handler.Authenticated())
	if !c.socket.Release() {
		c.serveApart()
	}
}

const (
	errTooManyClients = resp.Error("ERR max number of clients reached")
	errProtected      = resp.Error("DENIED Holdfast is running in protected mode: it has no password, so it accepts " +
		"connections from this machine only. Set requirepass, or start it with --protected-mode no.")
)

func (s *Server) admit(socket *poll.Socket, path unixAddr, encryption *tls.Config) (*Conn, error) {
	settings := s.options.Settings()
	hasPassword := settings.RequirePass != ""
	if s.options.HasPassword != nil {
		hasPassword = s.options.HasPassword()
	}
	if settings.ProtectedMode && !hasPassword && !isLocal(socket) {
		return nil, errProtected
	}
	conn := newConn(s, socket, path, encryption)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= settings.MaxClients {
		return nil, errTooManyClients
	}
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	conn.id, conn.loop = s.lastID+1, s.idlestLoop()
	conn.turns = &conn.loop.turns
	if err := conn.loop.poller.Add(socket); err != nil {
		return nil, err
	}
	s.lastID++
	s.stats.Accepted++
	conn.loop.conns++
	s.conns[conn.id] = conn
	s.running.Add(1)
	return conn, nil
}

// idlestLoop returns the loop with the fewest connections. There is up to one for each core. The caller holds mu.
func (s *Server) idlestLoop() *loop {
	idlest := s.loops[0]
	for _, l := range s.loops[1:] {
		if l.conns < idlest.conns {
			idlest = l
		}
	}
	if idlest.conns > 0 && len(s.loops) < cap(s.loops) {
		// Without descriptors for another loop, those that there are will do.
		if l, err := newLoop(s, true); err == nil {
			s.loops = append(s.loops, l)
			return l
		}
	}
	return idlest
}

func (s *Server) startFirstLoop() (err error) {
	// Loops take two descriptors each, out of those that maxclients leaves over.
	var files syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // It fails only for an unknown resource.
	cores := int(min(uint64(runtime.GOMAXPROCS(0)), files.Cur/64+1))
	s.firstLoop, err = newLoop(s, cores > 1)
	s.loops = append(make([]*loop, 0, cores), s.firstLoop)
	return err
}

func isLocal(socket interface{ RemoteAddr() net.Addr }) bool {
	addr, overTCP := socket.RemoteAddr().(*net.TCPAddr)
	return !overTCP || addr.IP.IsLoopback()
}

func (s *Server) forget(conn *Conn) {
	defer s.running.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, conn.id)
	conn.loop.conns--
	s.stats.addTraffic(conn)
}

package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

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
		conn, err := s.admit(socket.(rawSocket), encryption)
		if errors.Is(err, context.Canceled) {
			// The server is closing. A client retries after a cut connection, but not after an error.
			socket.Close()
			return
		}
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

func (s *Server) admit(socket rawSocket, encryption *tls.Config) (*Conn, error) {
	settings := s.options.Settings()
	hasPassword := settings.RequirePass != ""
	if s.options.HasPassword != nil {
		hasPassword = s.options.HasPassword()
	}
	if settings.ProtectedMode && !hasPassword && !isLocal(socket) {
		return nil, errProtected
	}
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{ // A socket that fails here fails its first read too.
			Enable: settings.TCPKeepalive > 0, Idle: settings.TCPKeepalive, Interval: settings.TCPKeepalive / 3, Count: 3,
		})
	}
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

func isLocal(socket net.Conn) bool {
	addr, overTCP := socket.RemoteAddr().(*net.TCPAddr)
	return !overTCP || addr.IP.IsLoopback()
}

func (s *Server) forget(conn *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, conn.id)
	s.stats.addTraffic(conn)
}

package server

import (
	"runtime/debug"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

// A collection's work grows with the connections, so there must be more to gain from it as they do.
const (
	minCollectedBytes  = 2 << 20
	collectedBytesEach = 1 << 10
)

// patrol looks at every connection once a second, for what time alone can bring about.
func (s *Server) patrol() {
	var conns []*Conn
	wakeup.Every(s.ctx, time.Second, func() {
		conns = s.appendConns(conns[:0])
		// An idle process allocates nothing, so it would keep its garbage for minutes.
		if !s.options.SharesProcess && s.releasedBytes.Load() > int64(minCollectedBytes+collectedBytesEach*len(conns)) {
			s.releasedBytes.Store(0)
			debug.FreeOSMemory()
		}
		now, timeout := s.now(), s.options.Settings().Timeout
		for _, conn := range conns {
			conn.patrol(now, timeout)
		}
		clear(conns)
	})
}

// patrol closes a connection that has been idle, not logged in, or over a soft limit, for too long.
func (c *Conn) patrol(now, timeout time.Duration) {
	idle := now - time.Duration(c.lastActive.Load())
	switch {
	case c.Closed():
	case c.overstayed(now):
		c.server.count(&c.server.stats.AuthTimeouts)
		c.Close()
	case timeout > 0 && idle > timeout && c.Class() == Normal && !c.waiting.Load() && !c.listening.Load():
		c.Close()
	default:
		c.outbox.mu.Lock()
		c.outbox.enforceLimit(0)
		c.outbox.mu.Unlock()
		c.offerRest(idle)
	}
}

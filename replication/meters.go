package replication

import (
	"net"
	"sync/atomic"
	"time"
)

// meters count what passes over the links.
type meters struct {
	received, sent atomic.Int64
	spooled        gauge
}

// A gauge has one writer at a time. A nil gauge measures nothing.
type gauge struct {
	now, peak atomic.Int64
}

func (g *gauge) set(value int64) {
	if g != nil {
		g.now.Store(value)
		g.peak.Store(max(g.peak.Load(), value))
	}
}

// A meteredConn counts what is written to a replica.
type meteredConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

// Traffic is in bytes, since the start or ResetCounts.
type Traffic struct {
	// Received came from masters, and Sent went to replicas.
	Received, Sent int64
	// Spooled is the log that waits on this replica for the end of a full sync.
	Spooled, PeakSpooled int64
}

// Traffic returns the present counts. It takes no lock.
func (r *Replicator) Traffic() Traffic {
	m := &r.meters
	return Traffic{m.received.Load(), m.sent.Load(), m.spooled.now.Load(), m.spooled.peak.Load()}
}

func (m *meters) reset() {
	m.received.Store(0)
	m.sent.Store(0)
}

// A LinkHistory tells how a link to one master has fared.
type LinkHistory struct {
	// Attempts counts the connections that were tried, and RecentAttempts those since the link was last lost.
	Attempts, RecentAttempts int64
	// UpSince is when it last came up, and Down sums the gaps before that.
	UpSince time.Time
	Down    time.Duration

	wasUp bool
}

func (h *LinkHistory) attempt() {
	if h.wasUp {
		h.RecentAttempts, h.wasUp = 0, false
	}
	h.Attempts++
	h.RecentAttempts++
}

func (h *LinkHistory) cameUp(downSince time.Time) {
	if h.UpSince, h.wasUp = time.Now(), true; !downSince.IsZero() {
		h.Down += h.UpSince.Sub(downSince)
	}
}

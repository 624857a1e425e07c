package server

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// minPoolBytes keeps a tiny maxmemory-clients from closing the operator's connection.
const minPoolBytes = 128 << 10

// A Pool keeps the memory of many connections within maxmemory-clients. The zero Pool is ready for use.
type Pool struct {
	// estimate is the last count and all that was claimed since, so it is never much too low.
	estimate atomic.Int64
	closed   atomic.Int64
	// counting comes after the data's locks, and before a client's and a connection's.
	counting sync.Mutex
}

// A Holder is a connection, and the memory that its handler has for it.
type Holder struct {
	Conn  *Conn
	Bytes int64
}

// Claim is for Budget.Claim. It reports whether Enforce is due. A limit of zero is none.
func (p *Pool) Claim(bytes, limit int64) bool {
	return limit > 0 && p.estimate.Add(bytes) > max(limit, minPoolBytes)
}

// Enforce closes the connections that have the most until the rest fit.
func (p *Pool) Enforce(limit int64, list func() []Holder) {
	p.counting.Lock()
	defer p.counting.Unlock()
	before, total, holders := p.estimate.Load(), int64(0), list()
	for i := range holders {
		holders[i].Bytes += holders[i].Conn.Info().BufferBytes()
		total += holders[i].Bytes
	}
	if limit = max(limit, minPoolBytes); total > limit {
		slices.SortFunc(holders, func(a, b Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
	}
	for ; total > limit; holders = holders[1:] {
		conn := holders[0].Conn
		conn.server.options.Logger.Warn("closing a client to stay within maxmemory-clients", "client", conn.RemoteAddr(), "bytes", holders[0].Bytes)
		p.closed.Add(1)
		conn.Close()
		total -= holders[0].Bytes
	}
	p.estimate.Add(total - before)
}

// Closed counts the connections that Enforce has closed.
func (p *Pool) Closed() int64 { return p.closed.Load() }

// BufferBytes sums up a connection's own memory.
func (i Info) BufferBytes() int64 { return i.InputCapacity + i.ReplyCapacity + i.OutputCapacity }

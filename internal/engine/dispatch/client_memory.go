package dispatch

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

const (
	// Under maxmemory-clients auto, a reply may take freeReplyBytes, and replyGrowth times the
	// most data that the node has had. Only one that repeats values needs more.
	freeReplyBytes = 64 << 20
	replyGrowth    = 8
)

// Claim implements server.Budget.
func (cl *Client) Claim(bytes int64) {
	e := cl.engine
	if limit := e.Settings.Get().ClientMemoryLimit(); e.clientMemory.Claim(bytes, limit) {
		e.clientMemory.Enforce(limit, e.evictableClients)
	}
}

// claimQueued claims a transaction's memory in steps, to spare short ones the shared counter.
func (cl *Client) claimQueued(bytes int) {
	const step = 16 << 10
	if steps := cl.profile.QueuedBytes/step - (cl.profile.QueuedBytes-bytes)/step; steps > 0 {
		cl.Claim(int64(steps) * step * cl.engine.queueWeight())
	}
}

// queueWeight is how many times a transaction counts. A derived limit allows for its copies in the log.
func (e *Engine) queueWeight() int64 {
	if e.Settings.Get().MaxMemoryClients == config.Auto {
		return 3
	}
	return 1
}

// Allowance implements server.Budget.
func (cl *Client) Allowance() server.Allowance {
	settings := cl.engine.Settings.Get()
	allowance := server.Allowance{PauseBytes: settings.UnreadReplyLimit()}
	if settings.MaxMemoryClients == config.Auto {
		allowance.PausedInputBytes = 4 * allowance.PauseBytes
		allowance.ReplyBytes = freeReplyBytes + replyGrowth*cl.engine.Data.Heap().PeakBytes()
	}
	return allowance
}

// keepClientMemory counts afresh for a stated limit, which may be new, or too small for claims to tell.
func (e *Engine) keepClientMemory(settings *config.Node) {
	if limit := settings.ClientMemoryLimit(); limit > 0 && settings.MaxMemoryClients != config.Auto {
		e.clientMemory.Enforce(limit, e.evictableClients)
	}
}

func (e *Engine) evictableClients() (holders []server.Holder) {
	for _, client := range e.ClientsInAnyOrder() {
		if profile := client.Profile(); !profile.NoEvict && client.Conn.Class() != server.Replica {
			holders = append(holders, server.Holder{Conn: client.Conn, Bytes: int64(profile.QueuedBytes) * e.queueWeight()})
		}
	}
	return holders
}

// EvictedClients counts the clients that maxmemory-clients has closed.
func (e *Engine) EvictedClients() int64 { return e.clientMemory.Closed() }

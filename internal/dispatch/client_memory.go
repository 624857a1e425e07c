package dispatch

import (
	"cmp"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/server"
)

// minClientMemoryBytes keeps a tiny maxmemory-clients from closing the operator's connection.
const minClientMemoryBytes = 128 << 10

// evictClients closes the clients with the largest buffers until the rest fit.
func (e *Engine) evictClients(limit int64) {
	type user struct {
		client *Client
		bytes  int64
	}
	var users []user
	var total int64
	for _, client := range e.ClientsInAnyOrder() {
		if profile := client.Profile(); !profile.NoEvict && client.Conn.Class() != server.Replica {
			bytes := bufferBytes(profile, client.Conn.Info())
			users, total = append(users, user{client, bytes}), total+bytes
		}
	}
	if limit = max(limit, minClientMemoryBytes); total <= limit {
		return
	}
	slices.SortFunc(users, func(a, b user) int { return cmp.Compare(b.bytes, a.bytes) })
	for ; total > limit; users = users[1:] {
		e.Logger.Warn("closing a client to stay within maxmemory-clients", "client", users[0].client.Conn.RemoteAddr(), "bytes", users[0].bytes)
		users[0].client.Conn.Close()
		total -= users[0].bytes
		e.evictedClients.Add(1)
	}
}

func bufferBytes(profile Profile, info server.Info) int64 {
	return info.InputCapacity + info.OutputBytes + int64(profile.QueuedBytes)
}

// EvictedClients counts the clients that maxmemory-clients has closed.
func (e *Engine) EvictedClients() int64 { return e.evictedClients.Load() }

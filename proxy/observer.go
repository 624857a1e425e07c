package proxy

import (
	"cmp"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
)

// A phase is a part of a proxy's run.
type phase int32

const (
	starting phase = iota
	serving
	draining
)

// An observer says how a proxy fares: on metrics-port, and to the sentinels.
type observer struct {
	*follower
	settings *config.Proxy
	clients  *server.Server
	phase    atomic.Int32
}

func (o *observer) enter(next phase) { o.phase.Store(int32(next)) }

func (o *observer) isIn(p phase) bool { return phase(o.phase.Load()) == p }

// Unready implements metrics.Process. Every proxy sees the same failover, and holds commands
// through it, so only one that has reached no master at all for hold-timeout is of no use.
func (o *observer) Unready() string {
	linked, linkedAt, group := o.linked(), clock.Instant(o.linkedAt.Load()), o.newest.Load()
	switch {
	case o.isIn(draining):
		return "it is stopping"
	case group == nil:
		return *cmp.Or(o.obstacle.Load(), new("it is asking the sentinels for its group"))
	case len(group.Shards) == 0:
		return "its group has no shards yet; run: holdfast create"
	case !linked && (linkedAt == 0 || clock.Now().Sub(linkedAt) > o.settings.HoldTimeout):
		return cmp.Or(o.forwarder.Stats().Problem, "no master answers it")
	case o.isIn(starting):
		return "it is starting"
	}
	return ""
}

// KeepsNoFiles implements metrics.Diskless.
func (*observer) KeepsNoFiles() {}

// Collect implements metrics.Process.
func (o *observer) Collect(s *metrics.Scrape) {
	stats := o.forwarder.Stats()
	s.Clients(o.clients, o.settings.MaxClients)
	s.Gauge("memory_ceiling_bytes", "The most memory that the whole process may take.", o.settings.Ceiling().Bytes)
	s.Gauge("proxy_shards", "Shards in the topology that the proxy knows.", int64(stats.Shards))
	s.Gauge("proxy_shards_linked", "Those whose master answers it.", int64(stats.LinkedShards))
	s.Gauge("proxy_clients_held", "Clients whose commands wait for a master.", stats.Held)
	s.Counter("proxy_commands_total", "Commands that masters have answered.", stats.Commands)
	s.Counter("proxy_cross_shard_total", "Commands, transactions and runs of a pipeline that went to several shards as one.", stats.Crossed)
	s.Counter("proxy_links_lost_total", "Links to a master that broke.", stats.LinksLost)
	s.Counter("proxy_recovered_total", "Replies that were lost with a link, and taken from a receipt.", stats.Recovered)
	s.Counter("proxy_resent_total", "Commands that were sent again, once it was known that they had not taken effect.", stats.Resent)
	s.Counter("proxy_timed_out_total", "Commands that got an error after hold-timeout.", stats.TimedOut)
	for reason, closed := range map[string]int64{"in_doubt": stats.ClosedInDoubt, "subscriber": stats.ClosedSubscribers, "memory": stats.EvictedClients} {
		s.With("reason", reason).Counter("proxy_clients_closed_total",
			"Clients closed because a command's outcome was unknown, they may have missed a message, or at maxmemory-clients.", closed)
	}
}

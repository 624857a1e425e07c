package admin

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// activeWithin is how lately a client has sent something if it counts as active.
const activeWithin = 512 * time.Millisecond

// A census sums up the clients, without the replicas' links.
type census struct {
	connected, sessions, active, blocked, timed, subscribed, watching int
	maxInput, maxOutput, bufferBytes                                  int64
}

func takeCensus(engine *dispatch.Engine) *census {
	n := new(census)
	count := func(counter *int, applies bool) {
		if applies {
			*counter++
		}
	}
	for _, client := range engine.ClientsInAnyOrder() {
		if client.Conn.Class() == server.Replica {
			continue
		}
		isBlocked, isTimed := client.Blocked()
		conn, profile := client.Conn.Info(), client.Profile()
		n.connected++
		count(&n.sessions, client.Conn.Carried())
		count(&n.active, conn.Idle < activeWithin)
		count(&n.blocked, isBlocked)
		count(&n.timed, isTimed)
		count(&n.subscribed, client.Subscriber.Active())
		count(&n.watching, profile.Watched > 0)
		n.maxInput, n.maxOutput = max(n.maxInput, conn.InputCapacity), max(n.maxOutput, conn.OutputBytes)
		n.bufferBytes += conn.InputCapacity + conn.ReplyCapacity + conn.OutputBytes + int64(profile.QueuedBytes)
	}
	return n
}

// clients takes one census for all sections.
func (i *Info) clients(engine *dispatch.Engine) *census {
	if i.census == nil {
		i.census = takeCensus(engine)
	}
	return i.census
}

func (h *host) clientsInfo(c *Call, info *Info) {
	n := info.clients(c.Engine)
	tracking, _, _, _ := c.Engine.Tracker.Counts()
	blockingKeys, endWithKey := c.Engine.Blocker.Keys()
	info.Add("connected_clients", n.connected)
	info.Add("active_clients", n.active)
	info.Add("maxclients", c.Settings().MaxClients)
	info.Add("client_recent_max_input_buffer", n.maxInput)
	info.Add("client_recent_max_output_buffer", n.maxOutput)
	info.Add("blocked_clients", n.blocked)
	info.Add("tracking_clients", tracking)
	info.Add("pubsub_clients", n.subscribed)
	info.Add("watching_clients", n.watching)
	info.Add("clients_in_timeout_table", n.timed)
	info.Add("total_watched_keys", c.Engine.Watches.Keys())
	info.Add("total_blocking_keys", blockingKeys)
	info.Add("total_blocking_keys_on_nokey", endWithKey)
	info.Add("holdfast_sessions", n.sessions)
	h.describePause(c, info)
}

// describePause gives a timeout only for CLIENT PAUSE, since the other pauses end with their work.
func (h *host) describePause(c *Call, info *Info) {
	left, all := c.Engine.ClientPause()
	reason, actions := "client_pause", "write"
	switch {
	case all:
		actions = "all"
	case left > 0:
	case !c.State().Paused || h.Roles == nil:
		reason, actions = "none", "none"
	case h.Roles.Standalone == nil || h.Roles.Standalone.FailoverState() != NoFailover:
		reason = "failover_in_progress"
	default:
		reason = "shutdown_in_progress"
	}
	info.Add("paused_reason", reason)
	info.Add("paused_actions", actions)
	info.Add("paused_timeout_milliseconds", left.Milliseconds())
}

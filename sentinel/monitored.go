package sentinel

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A monitored is a shard as Sentinel clients see it: a master with a name.
type monitored struct {
	failover.ShardView
	name  string
	shard *topology.Shard
	view  failover.View
	// doubted says that no client is to be sent to Master.
	doubted bool
	// linkTo is set for a client's command.
	linkTo func(topology.NodeID) link
}

// shardName is the group's name, with the shard's number if there are several.
func shardName(group *topology.Group, shard topology.ShardID) string {
	if len(group.Shards) == 1 {
		return group.Name
	}
	return fmt.Sprintf("%s-%d", group.Name, shard)
}

func monitoredIn(views ...failover.View) []monitored {
	var all []monitored
	for _, view := range views {
		if view.Group == nil {
			continue
		}
		for i := range view.Group.Shards {
			shard := &view.Group.Shards[i]
			all = append(all, monitored{ShardView: view.Shards[shard.ID], name: shardName(view.Group, shard.ID), shard: shard, view: view})
		}
	}
	return all
}

// replicas leaves out the master that clients are told of, and nodes without an address.
func (m monitored) replicas() []topology.Node {
	var replicas []topology.Node
	for _, id := range m.shard.Nodes() {
		if node := m.view.Group.Node(id); id != m.Master.ID && !node.Displaced {
			replicas = append(replicas, *node)
		}
	}
	return replicas
}

// deposed holds from an appointment until the new master knows of it, and is named.
func (m monitored) deposed() bool { return m.Epoch != m.shard.Epoch }

func (m monitored) failingOver() bool { return m.shard.Failover != nil || m.deposed() }

// fields alternate between names and values. Clients want every value as a string.
type fields []string

func (f *fields) add(name string, value any) { *f = append(*f, name, fmt.Sprint(value)) }

type instance struct {
	name, host, port, runID, flags string
	down                           bool
	silence, downAfter             time.Duration
	link                           link
	// masters is how many share the link.
	masters int
}

func (i instance) fields() fields {
	if i.down {
		i.flags += ",s_down"
	}
	if i.silence >= i.downAfter {
		i.flags += ",disconnected"
	}
	f := fields{"name", i.name, "ip", i.host, "port", i.port, "runid", i.runID, "flags", i.flags}
	f.add("link-pending-commands", i.link.pending)
	f.add("link-refcount", i.masters)
	f.add("last-ping-sent", millisSince(i.link.unansweredSince))
	f.add("last-ok-ping-reply", i.silence.Milliseconds())
	f.add("last-ping-reply", i.silence.Milliseconds())
	if i.down {
		f.add("s-down-time", max(i.silence-i.downAfter, 0).Milliseconds())
	}
	f.add("down-after-milliseconds", i.downAfter.Milliseconds())
	return f
}

// nodeFields are those that a master and a replica have alike. flags start with the role.
func (m monitored) nodeFields(name string, node topology.Node, flags string, down bool) fields {
	i := instance{
		name: name, host: node.Host, port: strconv.Itoa(node.Port), runID: string(node.Run), flags: flags,
		down: down, silence: m.view.Nodes[node.ID].Silence, downAfter: m.view.Group.DownAfter, link: m.linkTo(node.ID), masters: 1,
	}
	role, _, _ := strings.Cut(flags, ",")
	f := i.fields()
	f.add("info-refresh", i.silence.Milliseconds()) // Each answer to a probe is a whole report.
	f.add("role-reported", role)
	f.add("role-reported-time", millisSince(i.link.roleSince))
	return f
}

func (m monitored) masterFields(otherSentinels int) fields {
	flags := "master"
	if m.Failed {
		flags += ",o_down"
	}
	if m.failingOver() {
		flags += ",failover_in_progress"
	}
	f := m.nodeFields(m.name, m.Master, flags, m.Failing || m.doubted)
	f.add("config-epoch", m.Epoch)
	f.add("num-slaves", len(m.replicas()))
	f.add("num-other-sentinels", otherSentinels)
	f.add("quorum", m.view.Quorum)
	// Neither applies here, but clients parse both.
	f.add("failover-timeout", 180000)
	f.add("parallel-syncs", 1)
	return f
}

func (m monitored) replicaFields(replica topology.Node) fields {
	seen := m.view.Nodes[replica.ID]
	flags := "slave"
	if replica.ID == m.shard.Master.Node {
		flags += ",promoted"
	}
	var report message.Report
	if seen.Report != nil {
		report = *seen.Report
	}
	f := m.nodeFields(replica.Addr(), replica, flags, seen.Silent)
	f.add("master-link-down-time", millisSince(m.linkTo(replica.ID).masterLostAt))
	f.add("master-link-status", either(report.LinkUp && !seen.Silent, "ok", "err"))
	f.add("master-host", m.Master.Host)
	f.add("master-port", m.Master.Port)
	f.add("slave-priority", report.Priority)
	f.add("slave-repl-offset", report.Position.Offset)
	f.add("replica-announced", either(report.Unannounced, "0", "1"))
	return f
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// reportAsInfo words a report with the names that the node's INFO has.
func (m monitored) reportAsInfo(node topology.Node, report *message.Report) string {
	server := fields{"run_id", string(report.Member.Run), "tcp_port", strconv.Itoa(node.Port)}
	replication := fields{"role", either(report.Role == message.RoleMaster, "master", "slave")}
	if report.Role != message.RoleMaster {
		replication.add("master_host", m.Master.Host)
		replication.add("master_port", m.Master.Port)
		replication.add("master_link_status", either(report.LinkUp, "up", "down"))
		replication.add("slave_repl_offset", report.Position.Offset)
		replication.add("slave_priority", report.Priority)
	}
	replication.add("master_repl_offset", report.Position.Offset)
	return server.section("Server") + "\r\n" + replication.section("Replication")
}

func (m monitored) sentinelFields(peer message.SentinelStatus, silence time.Duration, link link, masters int) fields {
	host, port, _ := net.SplitHostPort(peer.Addr)
	f := instance{
		name: peer.ID, host: host, port: port, runID: peer.ID, flags: "sentinel",
		down: peer.Down, silence: silence, downAfter: m.view.Group.DownAfter, link: link, masters: masters,
	}.fields()
	f.add("last-hello-message", silence.Milliseconds())
	return f
}

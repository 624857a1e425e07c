package sentinel

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/version"
)

func (s *session) role([]string) error {
	var names []string
	for _, m := range s.monitored() {
		names = append(names, m.name)
	}
	s.reply.Array(2)
	s.reply.BulkString("sentinel")
	s.reply.BulkStrings(names...)
	return nil
}

func (s *session) info(args []string) error {
	asked := func(names ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(names, strings.ToLower(arg)) })
	}
	var sections []string
	for _, section := range []struct {
		title  string
		fields func() fields
	}{
		{"Server", s.serverInfo}, {"Clients", s.clientsInfo}, {"Stats", s.statsInfo}, {"Sentinel", s.sentinelInfo}, {"Raft", s.raftInfo},
	} {
		if len(args) > 0 && !asked(strings.ToLower(section.title), "all", "default", "everything") {
			continue
		}
		text := "# " + section.title + "\r\n"
		for pair := range slices.Chunk(section.fields(), 2) {
			text += pair[0] + ":" + pair[1] + "\r\n"
		}
		sections = append(sections, text)
	}
	s.reply.Verbatim("txt", strings.Join(sections, "\r\n"))
	return nil
}

func (s *session) serverInfo() fields {
	f := fields{"redis_version", version.Redis, "holdfast_version", version.Holdfast, "redis_mode", "sentinel", "run_id", s.quorum.raft.id}
	uptime := time.Since(s.started)
	f.add("process_id", os.Getpid())
	f.add("tcp_port", s.server.Port())
	f.add("uptime_in_seconds", int(uptime.Seconds()))
	f.add("uptime_in_days", int(uptime.Hours()/24))
	return f
}

func (s *session) clientsInfo() (f fields) {
	f.add("connected_clients", len(s.server.Conns()))
	f.add("maxclients", s.settings.Get().MaxClients)
	return f
}

func (s *session) statsInfo() (f fields) {
	stats := s.server.Stats()
	f.add("total_connections_received", stats.Accepted)
	f.add("rejected_connections", stats.Rejected)
	f.add("total_net_input_bytes", stats.BytesIn)
	f.add("total_net_output_bytes", stats.BytesOut)
	return f
}

func (s *session) sentinelInfo() (f fields) {
	all, sentinels := s.monitored(), len(s.quorum.status())
	f.add("sentinel_masters", len(all))
	f.add("sentinel_tilt", 0)
	for i, m := range all {
		status := "ok"
		if m.Failed {
			status = "odown"
		} else if m.Failing || m.doubted {
			status = "sdown"
		}
		f.add(fmt.Sprint("master", i), fmt.Sprintf("name=%s,status=%s,address=%s,slaves=%d,sentinels=%d", m.name, status, m.Master.Addr(), len(m.replicas()), sentinels))
	}
	return f
}

func (s *session) raftInfo() (f fields) {
	c := s.quorum.raft
	f.add("raft_role", strings.ToLower(c.raft.State().String()))
	f.add("raft_leader", c.leader().Addr)
	f.add("raft_voters", len(c.voters()))
	f.add("raft_term", c.raft.CurrentTerm())
	f.add("raft_applied_index", c.raft.AppliedIndex())
	return f
}

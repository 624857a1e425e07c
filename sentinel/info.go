package sentinel

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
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
		{"Server", s.serverInfo}, {"Clients", s.clientsInfo}, {"Stats", s.statsInfo}, {"CPU", cpuInfo},
		{"Sentinel", s.sentinelInfo}, {"Raft", s.raftInfo},
	} {
		if len(args) > 0 && !asked(strings.ToLower(section.title), "all", "default", "everything") {
			continue
		}
		sections = append(sections, section.fields().section(section.title))
	}
	s.reply.Verbatim("txt", strings.Join(sections, "\r\n"))
	return nil
}

// section returns the fields as INFO has them.
func (f fields) section(title string) string {
	var text strings.Builder
	text.WriteString("# " + title + "\r\n")
	for pair := range slices.Chunk(f, 2) {
		text.WriteString(pair[0] + ":" + quoted.Printable(pair[1]) + "\r\n")
	}
	return text.String()
}

func (s *session) serverInfo() fields {
	f := fields{"redis_version", version.Redis, "holdfast_version", version.Holdfast, "redis_mode", "sentinel", "os", version.OperatingSystem()}
	uptime, settings := time.Since(s.started), s.settings.Get()
	executable, _ := os.Executable() // Empty if unknown.
	f.add("arch_bits", strconv.IntSize)
	f.add("process_id", os.Getpid())
	f.add("process_supervised", settings.Process.Supervisor())
	f.add("run_id", s.quorum.raft.id)
	f.add("tcp_port", s.server.Port())
	f.add("server_time_usec", time.Now().UnixMicro())
	f.add("uptime_in_seconds", int(uptime.Seconds()))
	f.add("uptime_in_days", int(uptime.Hours()/24))
	f.add("executable", executable)
	f.add("config_file", settings.File)
	return f
}

func (s *session) clientsInfo() (f fields) {
	conns, subscribed := s.server.Conns(), 0
	var maxInput, maxOutput int64
	for _, conn := range conns {
		buffers := conn.Info()
		maxInput, maxOutput = max(maxInput, buffers.InputCapacity), max(maxOutput, buffers.OutputBytes)
		if conn.Class() == server.PubSub {
			subscribed++
		}
	}
	f.add("connected_clients", len(conns))
	f.add("maxclients", s.settings.Get().MaxClients)
	f.add("client_recent_max_input_buffer", maxInput)
	f.add("client_recent_max_output_buffer", maxOutput)
	f.add("blocked_clients", 0) // A sentinel has no command that waits for a key.
	f.add("pubsub_clients", subscribed)
	return f
}

func (s *session) statsInfo() (f fields) {
	network := s.server.Stats()
	subscribed := func(kind pubsub.Kind) int {
		return len(slices.Compact(slices.Sorted(slices.Values(append(s.hub.Names(kind), s.tlsHub.Names(kind)...)))))
	}
	f.add("total_connections_received", network.Accepted)
	f.add("total_commands_processed", s.counts.commands.Load())
	f.add("total_net_input_bytes", network.BytesIn)
	f.add("total_net_output_bytes", network.BytesOut)
	f.add("rejected_connections", network.Rejected)
	f.add("pubsub_channels", subscribed(pubsub.Channel))
	f.add("pubsub_patterns", subscribed(pubsub.Pattern))
	f.add("total_error_replies", s.counts.errors.Load())
	f.add("client_query_buffer_limit_disconnections", network.InputLimitCloses)
	f.add("client_output_buffer_limit_disconnections", network.OutputLimitCloses)
	f.add("acl_access_denied_auth", s.counts.deniedLogins.Load())
	f.add("acl_access_denied_cmd", s.counts.deniedCommands.Load())
	f.add("acl_access_denied_channel", s.counts.deniedChannels.Load())
	return f
}

func cpuInfo() fields {
	used := stats.ReadProcessTime()
	return fields{"used_cpu_sys", fmt.Sprintf("%.6f", used.System.Seconds()), "used_cpu_user", fmt.Sprintf("%.6f", used.User.Seconds())}
}

func (s *session) sentinelInfo() (f fields) {
	all, sentinels := s.monitored(), len(s.quorum.status())
	f.add("sentinel_masters", len(all))
	// A sentinel here goes by a clock that never jumps, and neither runs scripts nor simulates failures.
	f = append(f, "sentinel_tilt", "0", "sentinel_tilt_since_seconds", "-1", "sentinel_total_tilt", "0",
		"sentinel_running_scripts", "0", "sentinel_scripts_queue_length", "0", "sentinel_simulate_failure_flags", "0")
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

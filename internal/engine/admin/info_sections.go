package admin

import (
	"maps"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

func (h *host) serverInfo(c *Call, info *Info) {
	uptime := int64(time.Since(h.started) / time.Second)
	info.Add("redis_version", version.Redis)
	info.Add("holdfast_version", version.Holdfast)
	commit, modified := builtFrom()
	info.Add("redis_git_sha1", commit)
	info.Add("redis_git_dirty", modified)
	info.Add("redis_mode", modeOf(c))
	info.Add("os", version.OperatingSystem())
	info.Add("arch_bits", strconv.IntSize)
	info.Add("multiplexing_api", pollingAPI())
	info.Add("go_version", runtime.Version())
	info.Add("process_id", processID())
	info.Add("process_supervised", c.Settings().Process.Supervisor())
	info.Add("run_id", h.RunID())
	info.Add("tcp_port", h.portFor(c))
	info.Add("server_time_usec", c.Engine.Now().UnixMicro())
	info.Add("uptime_in_seconds", uptime)
	info.Add("uptime_in_days", uptime/(24*3600))
	info.Add("hz", dispatch.TicksPerSecond)
	info.Add("lru_clock", c.Engine.Now().Unix()&keyspace.AccessMask)
	info.Add("executable", executable())
	info.Add("config_file", c.Settings().File)
	info.Add("availability_zone", c.Settings().AvailabilityZone)
	info.addZeros("io_threads_active")
	if c.Proxied() {
		info.Add("holdfast_proxy", true)
	} else {
		h.describeListeners(info)
	}
}

// portFor gives a session the port of its proxy.
func (h *host) portFor(c *Call) int {
	if c.Proxied() {
		if local, isTCP := c.Client.Conn.LocalAddr().(*net.TCPAddr); isTCP {
			return local.Port
		}
		return 0
	}
	return h.Server.Port()
}

func persistenceInfo(c *Call, info *Info) {
	info.Add("loading", c.State().Loading)
	info.addZeros("async_loading current_cow_peak current_cow_size current_cow_size_age rdb_last_cow_size aof_last_cow_size " +
		"module_fork_in_progress module_fork_last_cow_size slot_migration_fork_in_progress")
	info.Add("current_fork_perc", 0.0)
}

func (h *host) statsInfo(c *Call, info *Info) {
	e := c.Engine
	network, counters := h.Server.Stats(), e.Stats.Counters()
	_, trackedKeys, trackedItems, trackedPrefixes := e.Tracker.Counts()
	info.Add("total_connections_received", network.Accepted)
	info.Add("total_commands_processed", counters.Commands)
	h.describeTraffic(info, network, counters)
	info.Add("rejected_connections", network.Rejected)
	info.Add("expired_keys", counters.ExpiredKeys)
	info.Add("expired_subkeys", counters.ExpiredFields)
	info.Add("expired_fields", counters.ExpiredFields)
	h.describeUpkeep(info)
	info.Add("evicted_scripts", h.Scripts.Usage().Evicted)
	info.Add("evicted_keys", counters.EvictedKeys)
	info.Add("evicted_clients", e.EvictedClients())
	info.Add("keyspace_hits", counters.Hits)
	info.Add("keyspace_misses", counters.Misses)
	info.Add("pubsub_channels", e.Hub.NameCount(pubsub.Channel))
	info.Add("pubsub_patterns", e.Hub.NameCount(pubsub.Pattern))
	info.Add("pubsubshard_channels", e.Hub.NameCount(pubsub.ShardChannel))
	info.addZeros("total_forks latest_fork_usec migrate_cached_sockets slave_expires_tracked_keys")
	info.Add("tracking_total_keys", trackedKeys)
	info.Add("tracking_total_items", trackedItems)
	info.Add("tracking_total_prefixes", trackedPrefixes)
	info.Add("total_error_replies", counters.Errors)
	slow := e.SlowLog.Costs()
	info.Add("slowlog_commands_count", slow.Count)
	info.Add("slowlog_commands_time_ms_max", float64(slow.Max)/1000)
	info.Add("slowlog_commands_time_ms_sum", float64(slow.Sum)/1000)
	info.Add("client_query_buffer_limit_disconnections", network.InputLimitCloses)
	info.Add("client_output_buffer_limit_disconnections", network.OutputLimitCloses)
	info.Add("acl_access_denied_auth", e.AccessLog.Count(acl.DeniedAuth))
	info.Add("acl_access_denied_cmd", e.AccessLog.Count(acl.DeniedCommand))
	info.Add("acl_access_denied_key", e.AccessLog.Count(acl.DeniedKey))
	info.Add("acl_access_denied_channel", e.AccessLog.Count(acl.DeniedChannel))
	info.Add("acl_access_denied_db", e.AccessLog.Count(acl.DeniedDatabase))
	describeMemos(c, info)
}

func (h *host) describeTraffic(info *Info, clients server.Stats, counters stats.Counters) {
	links, rates := h.linkTraffic(), h.gauges.rates()
	info.Add("instantaneous_ops_per_sec", rates.commands)
	info.Add("total_net_input_bytes", clients.BytesIn+links.Received)
	info.Add("total_net_output_bytes", clients.BytesOut+links.Sent)
	info.Add("total_net_repl_input_bytes", links.Received)
	info.Add("total_net_repl_output_bytes", links.Sent)
	info.Add("instantaneous_input_kbps", float64(rates.bytesIn)/1024)
	info.Add("instantaneous_output_kbps", float64(rates.bytesOut)/1024)
	info.Add("instantaneous_input_repl_kbps", float64(rates.replIn)/1024)
	info.Add("instantaneous_output_repl_kbps", float64(rates.replOut)/1024)
	info.Add("total_reads_processed", clients.Reads)
	info.Add("total_writes_processed", clients.Writes)
	info.Add("avg_pipeline_length_sum", counters.Pipelined)
	info.Add("avg_pipeline_length_cnt", counters.Pipelines)
	info.Add("avg_pipeline_length", float64(counters.Pipelined)/float64(max(counters.Pipelines, 1)))
}

// describeUpkeep tells of the work that no client asked for. Compaction is Redis's defragmentation.
func (h *host) describeUpkeep(info *Info) {
	rare := h.engine.Stats.Rare()
	info.Add("expired_keys_active", rare.SweptKeys)
	info.Add("expired_subkeys_active", rare.SweptFields)
	info.Add("expired_time_cap_reached_count", rare.SweepsCutShort)
	info.Add("expire_cycle_cpu_milliseconds", rare.SweepTime.Milliseconds())
	info.Add("unexpected_error_replies", rare.ReplayErrors)
	describe := func(name string, spells *stats.Spells) {
		_, present, total := spells.Lengths()
		info.Add("total_"+name, total.Milliseconds())
		info.Add("current_"+name, present.Milliseconds())
	}
	describe("eviction_exceeded_time", &h.gauges.overLimit)
	describe("active_defrag_time", h.engine.Compactions())
}

func (h *host) clusterStateInfo(c *Call, info *Info) {
	if c.ShowsCluster() {
		info.write(h.Roles.view(c).Info(h.Roles.Managed.Membership().Relay))
	}
}

func commandStatsInfo(c *Call, info *Info) {
	for number, totals := range c.Engine.Stats.Commands(false, nil) {
		info.write("cmdstat_")
		info.write(c.Engine.Table.All()[number].FullName())
		info.writeInt(":calls=", totals.Calls)
		info.writeInt(",usec=", totals.Time.Microseconds())
		info.writeFixed(",usec_per_call=", float64(totals.Time)/1000/float64(max(totals.Calls, 1)), 2)
		info.writeInt(",rejected_calls=", totals.Rejected)
		info.writeInt(",failed_calls=", totals.Failed)
		info.write("\r\n")
	}
}

// fieldSeparators keeps an error code that a script invented from forging a field.
var fieldSeparators = strings.NewReplacer("#", "_", ":", "_", ",", "_", "=", "_")

func errorStatsInfo(c *Call, info *Info) {
	counts := c.Engine.Stats.Errors()
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		info.write("errorstat_")
		info.text = appendInfoText(info.text, fieldSeparators.Replace(code))
		info.writeInt(":count=", counts[code])
		info.write("\r\n")
	}
}

func latencyStatsInfo(c *Call, info *Info) {
	if !c.Settings().LatencyTracking {
		return
	}
	var labels []string
	for i, percent := range c.Settings().LatencyPercentiles {
		labels = append(labels, ","[:min(i, 1)]+"p"+strconv.FormatFloat(percent, 'f', -1, 64)+"=")
	}
	for number, totals := range c.Engine.Stats.Commands(true, nil) {
		if totals.Latency.Count() == 0 {
			continue
		}
		info.write("latency_percentiles_usec_")
		info.write(c.Engine.Table.All()[number].FullName())
		info.write(":")
		for i, percent := range c.Settings().LatencyPercentiles {
			info.writeFixed(labels[i], float64(totals.Latency.Percentile(percent))/1000, 3)
		}
		info.write("\r\n")
	}
}

func keyspaceInfo(c *Call, info *Info) {
	var databases []keyspace.Counts
	databases, info.failure = c.CountKeys()
	for db, counts := range databases {
		if counts.Keys > 0 {
			info.writeInt("db", int64(db))
			info.writeInt(":keys=", int64(counts.Keys))
			info.writeInt(",expires=", int64(counts.WithDeadline))
			info.writeInt(",avg_ttl=", max(counts.MeanDeadline()-c.Now(), 0))
			info.writeInt(",subexpiry=", int64(counts.WithAlarm))
			info.write("\r\n")
		}
	}
}

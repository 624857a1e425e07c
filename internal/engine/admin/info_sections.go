package admin

import (
	"fmt"
	"iter"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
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
	executable, _ := os.Executable() // Empty if unknown.
	info.Add("redis_version", version.Redis)
	info.Add("holdfast_version", version.Holdfast)
	info.Add("redis_mode", modeOf(c))
	info.Add("os", runtime.GOOS+" "+runtime.GOARCH)
	info.Add("arch_bits", strconv.IntSize)
	info.Add("go_version", runtime.Version())
	info.Add("process_id", os.Getpid())
	info.Add("run_id", h.RunID())
	info.Add("tcp_port", h.Server.Port())
	info.Add("server_time_usec", c.Engine.Now().UnixMicro())
	info.Add("uptime_in_seconds", uptime)
	info.Add("uptime_in_days", uptime/(24*3600))
	info.Add("lru_clock", c.Engine.Now().Unix()&keyspace.AccessMask)
	info.Add("executable", executable)
	info.Add("config_file", c.Settings().File)
	info.Add("availability_zone", c.Settings().AvailabilityZone)
}

func clientsInfo(c *Call, info *Info) {
	var connected, blocked, timed, subscribed, watching int
	var maxInput, maxOutput int64
	count := func(counter *int, applies bool) {
		if applies {
			*counter++
		}
	}
	for _, client := range c.Engine.ClientsInAnyOrder() {
		isBlocked, isTimed := client.Blocked()
		count(&connected, client.Conn.Class() != server.Replica)
		count(&blocked, isBlocked)
		count(&timed, isTimed)
		count(&subscribed, client.Subscriber.Active())
		count(&watching, client.Profile().Watched > 0)
		buffers := client.Conn.Info()
		maxInput, maxOutput = max(maxInput, buffers.InputCapacity), max(maxOutput, buffers.OutputBytes)
	}
	tracking, _, _, _ := c.Engine.Tracker.Counts()
	blockingKeys, endWithKey := c.Engine.Blocker.Keys()
	info.Add("connected_clients", connected)
	info.Add("maxclients", c.Settings().MaxClients)
	info.Add("client_recent_max_input_buffer", maxInput)
	info.Add("client_recent_max_output_buffer", maxOutput)
	info.Add("blocked_clients", blocked)
	info.Add("tracking_clients", tracking)
	info.Add("pubsub_clients", subscribed)
	info.Add("watching_clients", watching)
	info.Add("clients_in_timeout_table", timed)
	info.Add("total_watched_keys", c.Engine.Watches.Keys())
	info.Add("total_blocking_keys", blockingKeys)
	info.Add("total_blocking_keys_on_nokey", endWithKey)
}

func persistenceInfo(c *Call, info *Info) {
	info.Add("loading", c.State().Loading)
	info.Add("async_loading", 0)
}

func (h *host) statsInfo(c *Call, info *Info) {
	e := c.Engine
	network, counters := h.Server.Stats(), e.Stats.Counters()
	commandRate, inputRate, outputRate := h.gauges.rates()
	_, trackedKeys, trackedItems, trackedPrefixes := e.Tracker.Counts()
	info.Add("total_connections_received", network.Accepted)
	info.Add("total_commands_processed", counters.Commands)
	info.Add("instantaneous_ops_per_sec", int64(commandRate))
	info.Add("total_net_input_bytes", network.BytesIn)
	info.Add("total_net_output_bytes", network.BytesOut)
	info.Add("instantaneous_input_kbps", inputRate/1024)
	info.Add("instantaneous_output_kbps", outputRate/1024)
	info.Add("rejected_connections", network.Rejected)
	info.Add("expired_keys", counters.ExpiredKeys)
	info.Add("expired_subkeys", counters.ExpiredFields)
	info.Add("evicted_scripts", h.Scripts.Usage().Evicted)
	info.Add("evicted_keys", counters.EvictedKeys)
	info.Add("evicted_clients", e.EvictedClients())
	info.Add("keyspace_hits", counters.Hits)
	info.Add("keyspace_misses", counters.Misses)
	info.Add("pubsub_channels", e.Hub.NameCount(pubsub.Channel))
	info.Add("pubsub_patterns", e.Hub.NameCount(pubsub.Pattern))
	info.Add("pubsubshard_channels", e.Hub.NameCount(pubsub.ShardChannel))
	info.Add("total_forks", 0)
	info.Add("tracking_total_keys", trackedKeys)
	info.Add("tracking_total_items", trackedItems)
	info.Add("tracking_total_prefixes", trackedPrefixes)
	info.Add("total_error_replies", counters.Errors)
	info.Add("client_query_buffer_limit_disconnections", network.InputLimitCloses)
	info.Add("client_output_buffer_limit_disconnections", network.OutputLimitCloses)
	info.Add("acl_access_denied_auth", e.AccessLog.Count(acl.DeniedAuth))
	info.Add("acl_access_denied_cmd", e.AccessLog.Count(acl.DeniedCommand))
	info.Add("acl_access_denied_key", e.AccessLog.Count(acl.DeniedKey))
	info.Add("acl_access_denied_channel", e.AccessLog.Count(acl.DeniedChannel))
	info.Add("acl_access_denied_db", e.AccessLog.Count(acl.DeniedDatabase))
}

func cpuInfo(_ *Call, info *Info) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	info.Add("used_cpu_sys", fmt.Sprintf("%d.%06d", usage.Stime.Sec, usage.Stime.Usec))
	info.Add("used_cpu_user", fmt.Sprintf("%d.%06d", usage.Utime.Sec, usage.Utime.Usec))
}

// usedCommands yields the commands that have been called, with their totals.
func usedCommands(engine *dispatch.Engine, totals stats.Totals) iter.Seq2[*Spec, *stats.Command] {
	return func(yield func(*Spec, *stats.Command) bool) {
		for number, command := range totals.ByCommand {
			if command != nil && !yield(engine.Table.All()[number], command) {
				return
			}
		}
	}
}

func commandStatsInfo(c *Call, info *Info) {
	for spec, totals := range usedCommands(c.Engine, c.Engine.Stats.Totals()) {
		info.Add("cmdstat_"+spec.FullName(), fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
			totals.Calls, totals.Time.Microseconds(), float64(totals.Time)/1000/float64(max(totals.Calls, 1)), totals.Rejected, totals.Failed))
	}
}

// fieldSeparators keeps an error code that a script invented from forging a field.
var fieldSeparators = strings.NewReplacer("#", "_", ":", "_", ",", "_", "=", "_")

func errorStatsInfo(c *Call, info *Info) {
	counts := c.Engine.Stats.Totals().ByError
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		info.Add("errorstat_"+fieldSeparators.Replace(code), fmt.Sprint("count=", counts[code]))
	}
}

func latencyStatsInfo(c *Call, info *Info) {
	for spec, totals := range usedCommands(c.Engine, c.Engine.Stats.Totals()) {
		if !c.Settings().LatencyTracking || totals.Latency.Count() == 0 {
			continue
		}
		var fields []string
		for _, percent := range c.Settings().LatencyPercentiles {
			fields = append(fields, fmt.Sprintf("p%s=%.3f",
				strconv.FormatFloat(percent, 'f', -1, 64), float64(totals.Latency.Percentile(percent))/1000))
		}
		info.Add("latency_percentiles_usec_"+spec.FullName(), strings.Join(fields, ","))
	}
}

func keyspaceInfo(c *Call, info *Info) {
	for db := range c.Engine.Data.Databases() {
		if counts := c.Engine.Data.Count(db, keyspace.AllStripes); counts.Keys > 0 {
			info.Add(fmt.Sprint("db", db), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%d,subexpiry=%d",
				counts.Keys, counts.WithDeadline, max(counts.MeanDeadline-c.Now(), 0), counts.WithAlarm))
		}
	}
}

package node

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/process/metrics"
	"github.com/holdfast-kv/holdfast/replication"
)

// errorCodes are counted apart. Scripts can invent others without end.
var errorCodes = []string{
	"ASK", "BUSY", "CLUSTERDOWN", "CROSSSLOT", "ERR", "EXECABORT", "LOADING", "MASTERDOWN", "MISCONF", "MOVED",
	"NOAUTH", "NOPERM", "NOREPLICAS", "NOSCRIPT", "OOM", "READONLY", "TRYAGAIN", "WRONGPASS", "WRONGTYPE",
}

// An observer answers for a node on metrics-port. It waits for no stripe.
type observer struct {
	*parts
	roles admin.Roles
	keys  keyCounter
}

// Unready implements metrics.Process.
func (o *observer) Unready() string {
	status := o.roles.Replicator.Status()
	role, inSync := o.role()
	switch {
	case o.engine.State().Loading:
		return "it is loading its data"
	case role == "waiting":
		return "it waits for the sentinels to give it a role"
	case role == "master" && o.roles.Managed != nil && !status.Leased:
		return "it is a master without a lease"
	case role == "replica" && status.Link.State != replication.LinkConnected:
		return "it is a replica without a link to its master"
	case role == "replica" && o.roles.Managed != nil && !inSync:
		return "it is a replica that is not in sync"
	case role == "replica" && o.roles.Managed != nil:
		return o.roles.Managed.(*agent).unfit()
	}
	return ""
}

func (o *observer) role() (role string, inSync bool) {
	if o.roles.Managed != nil {
		m := o.roles.Managed.Membership()
		return m.Duty, m.Shard != nil && m.Shard.InSync.Has(m.Self)
	}
	if _, isReplica := o.roles.Master(); isReplica {
		return "replica", false
	}
	return "master", false
}

// Collect implements metrics.Process.
func (o *observer) Collect(s *metrics.Scrape) {
	totals := o.engine.Stats.Totals()
	s.Clients(o.server, o.settings.Get().MaxClients)
	o.collectCommands(s, totals)
	o.collectData(s, totals.Counters)
	o.collectMemos(s)
	o.collectFiles(s)
	o.collectReplication(s)
}

func (o *observer) collectCommands(s *metrics.Scrape, totals stats.Totals) {
	specs := o.engine.Table.All()
	for number, counts := range totals.ByCommand {
		if counts == nil {
			continue
		}
		s := s.With("command", specs[number].FullName())
		s.Counter("commands_total", "Commands that ran.", counts.Calls)
		s.Counter("commands_failed_total", "Commands that ran and answered with an error.", counts.Failed)
		s.Counter("commands_rejected_total", "Commands that were refused or redirected before they ran.", counts.Rejected)
		if o.settings.Get().LatencyTracking {
			s.Durations("command_duration_seconds", "How long commands ran, without the wait for their commit.", &counts.Latency, counts.Time)
		}
	}
	const help = "Error replies, by their first word."
	others := totals.Errors
	for _, code := range errorCodes {
		s.With("code", code).Counter("errors_total", help, totals.ByError[code])
		others -= totals.ByError[code]
	}
	s.With("code", "other").Counter("errors_total", help, others)
}

func (o *observer) collectData(s *metrics.Scrape, counters stats.Counters) {
	s.Gauge("keys", "Keys in all databases.", o.keys.count(o.engine.Data))
	s.Counter("keyspace_hits_total", "Reads that found their key.", counters.Hits)
	s.Counter("keyspace_misses_total", "Reads that did not find their key.", counters.Misses)
	s.Counter("expired_keys_total", "Keys deleted at their deadline.", counters.ExpiredKeys)
	s.Counter("evicted_keys_total", "Keys deleted because of maxmemory.", counters.EvictedKeys)
	s.Gauge("memory_used_bytes", "Memory that counts against maxmemory.", o.engine.UsedMemory())
	s.Gauge("memory_slab_bytes", "Memory held for keys and values, with the free room between them.", o.engine.Data.Heap().Usage().HeldBytes)
	s.Gauge("memory_max_bytes", "The maxmemory in force; 0 means no limit.", o.settings.Get().MemoryLimit())
	s.Flag("memory_evicts", "Whether maxmemory-policy evicts keys at maxmemory.", o.settings.Get().Eviction.Policy.Order != config.NoEviction)
	s.Gauge("memory_ceiling_bytes", "The most memory that the whole process may take.", o.settings.Get().Ceiling().Bytes)
	s.Gauge("memory_room_bytes", "The most data that the node takes as a replica.", o.settings.Get().MemoryRoom())
}

func (o *observer) collectFiles(s *metrics.Scrape) {
	dump, file := o.storage.saver.Status(), o.storage.aof.Status()
	s.Flag("loading", "Whether the node is loading its data.", o.engine.State().Loading)
	s.Flag("disk_failing", "Whether the last snapshot, or the last write or rewrite of the append-only file, failed.",
		dump.Failure != nil || file.Failure != nil || file.RewriteFailure != nil)
	var needed int64
	if keepsFiles(o.settings.Get()) {
		needed = o.engine.UsedMemory()
	}
	s.Gauge("disk_needed_bytes", "About the room that the next snapshot or rewrite needs: the size of the data, or 0 if the node keeps no files.", needed)
	s.Counter("snapshots_total", "Snapshots saved to disk.", dump.Saves)
	s.Gauge("snapshot_timestamp_seconds", "When the last snapshot was saved, or else when the node started.", dump.Saved.Unix())
	s.Gauge("unsaved_changes", "Changes since the last snapshot.", dump.Unsaved)
	s.Gauge("aof_size_bytes", "The size of the append-only file.", file.Size)
	s.Gauge("aof_kept_bytes", "The size of the obsolete increments that are kept for an archiver.", file.KeptBytes)
	s.Counter("aof_rewrites_total", "Rewrites of the append-only file.", file.Rewrites)
}

func (o *observer) collectReplication(s *metrics.Scrape) {
	status := o.roles.Replicator.Status()
	role, _ := o.role()
	for _, each := range []string{"master", "replica", "spare", "waiting"} {
		s.With("role", each).Flag("role", "1 for the node's role, 0 for the others.", each == role)
	}
	s.Flag("managed", "Whether the node has its role from sentinels.", o.roles.Managed != nil)
	var lag int64
	for _, replica := range status.Replicas {
		if replica.Online {
			lag = max(lag, int64(status.End-replica.Acked))
		}
	}
	s.Gauge("replication_offset_bytes", "The end of the node's log.", int64(status.End))
	s.Flag("replica_out_of_memory", "Whether a replica has stopped following because its master's data does not fit.", status.Link.NoRoom != nil)
	s.Gauge("replicas", "Replicas that the node feeds.", int64(len(status.Replicas)))
	s.Gauge("replicas_lag_bytes", "How far the slowest of them is behind, leaving out any in a full sync.", lag)
	s.Flag("writes_refused", "Whether a master refuses writes, for lack of replicas or because of its disk.", role == "master" && o.engine.State().RefuseWrites != nil)
	for kind, count := range map[string]int64{"full": status.Syncs.Full, "partial": status.Syncs.Partial} {
		s.With("kind", kind).Counter("syncs_total", "Syncs that replicas began from this node.", count)
	}
}

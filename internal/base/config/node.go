package config

import (
	"errors"
	"math"
	"slices"
	"time"
)

// Node holds the settings of a data node.
type Node struct {
	Common

	Group                      string
	ClusterEnabled             bool
	ClusterRequireFullCoverage bool
	Databases                  int
	ClusterDatabases           int
	DisableHugePages           bool

	// Zone is empty unless it is given: see FailureZone.
	Zone string

	// CommitMode is "sync" or "async".
	CommitMode string
	// ReplicaOf is host:port, or empty.
	ReplicaOf             string
	MasterAuth            string
	MasterAuthFile        string
	MasterUser            string
	ReplicaPriority       int
	ReplicaReadOnly       bool
	ReplicaServeStaleData bool
	ReplBacklogSize       int64
	ReplBacklogTTL        time.Duration
	ReplTimeout           time.Duration
	ReplPingReplicaPeriod time.Duration
	// ReplicaFullSyncBufferLimit bounds the log that waits while a full sync runs.
	ReplicaFullSyncBufferLimit int64
	OnTerminate, OnInterrupt   StopOptions
	ShutdownTimeout            time.Duration
	// MinReplicasToWrite is Unset until it is given.
	MinReplicasToWrite int
	MinReplicasMaxLag  time.Duration

	Announcement

	Persistence

	Encoding
	StreamRetention Retention

	Observation

	NotifyKeyspaceEvents Events
	// SlowlogLogSlowerThan is negative when the slow log is off.
	SlowlogLogSlowerThan    time.Duration
	SlowlogMaxLen           int
	LatencyMonitorThreshold time.Duration
	LatencyTracking         bool
	LatencyPercentiles      []float64
	BusyReplyThreshold      time.Duration
	TrackingTableMaxKeys    int64
	ImportMode              bool

	Memory
	Eviction Eviction
	Once     Once

	ArchiveBacklogBytes int64
	Standby             Standby

	// EnableDebugCommand and EnableProtectedConfigs are "no", "yes" or "local".
	EnableDebugCommand     string
	EnableProtectedConfigs string
	ACLLogMaxLen           int
	// ACLPubSubDefault is "resetchannels" or "allchannels".
	ACLPubSubDefault string
}

// Encoding holds the sizes at which a value leaves its packed form.
type Encoding struct {
	HashMaxListpackEntries int
	HashMaxListpackValue   int
	SetMaxIntsetEntries    int
	SetMaxListpackEntries  int
	SetMaxListpackValue    int
	ZSetMaxListpackEntries int
	ZSetMaxListpackValue   int
	// ListMaxListpackSize counts elements if positive. -1 to -5 mean 4 to 64 kB.
	ListMaxListpackSize  int
	StreamNodeMaxEntries int
	StreamNodeMaxBytes   int
	HLLSparseMaxBytes    int
}

// Managed reports whether sentinels decide this node's role.
func (n *Node) Managed() bool { return len(n.Sentinels) > 0 }

func (n *Node) check() error {
	switch {
	case n.ClusterEnabled && !n.Managed():
		return errors.New("cluster-enabled needs sentinels, which hold a cluster's topology: add --sentinels host:port,…, " +
			"or run a whole cluster on this machine with: holdfast up")
	case n.Managed() && n.ReplicaOf != "":
		return errors.New("replicaof cannot be combined with sentinels, which choose each node's master")
	case n.Group == "":
		return errors.New("group must not be empty")
	case n.Managed():
		return n.checkPeerPort(n.ClusterPort)
	}
	return n.checkReachable()
}

func (n *Node) table() table {
	return slices.Concat(n.commonTable("6379"), n.groupTable(), n.replicationTable(), n.persistenceTable(), n.encodingTable(),
		n.commandTable(), n.observationTable(), n.importModeTable(), n.memoryTable(), n.onceTable(), n.archiveTable(), n.accessTable(), n.signalTable(), n.announcementTable(),
		n.ignore(ignoredEverywhere), n.ignore(ignoredOnNodes),
		n.StreamRetention.table(), n.ignore(ignoredOfOtherServers), defaultsOnly())
}

func (n *Node) groupTable() table {
	return table{
		{name: "group", value: word(&n.Group), initial: "mymaster", access: atStart,
			help: "The group that this node joins. Sentinel clients ask for this name."},
		{name: "cluster-enabled", value: yesNo(&n.ClusterEnabled), initial: "no", access: atStart,
			help: "Serve as a node of a Redis Cluster. Needs `sentinels`. After [`holdfast convert`](cli.md#convert) it is always `yes`."},
		{name: "cluster-require-full-coverage", value: yesNo(&n.ClusterRequireFullCoverage), initial: "yes",
			help: "Refuse all keys while any slot is not served."},
		{name: "databases", value: integer(&n.Databases, 1, 1024), initial: "16", access: atStart,
			help: "The number of databases outside a cluster."},
		{name: "cluster-databases", value: integer(&n.ClusterDatabases, 1, 1024), initial: "1", access: atStart,
			help: "The number of databases in a cluster. Give all its nodes [the same](resharding.md#several-databases)."},
	}
}

func (n *Node) replicationTable() table {
	return table{
		{name: "zone", value: word(&n.Zone), access: atStart,
			help: "What may fail as one, such as a rack. A shard's copies go to different zones. By default it is `availability-zone`, or else the node's host."},
		{name: "commit-mode", value: oneOf(&n.CommitMode, "sync", "async"), initial: "sync", access: atStart,
			help: "With `sync`, a reply waits for every in-sync replica. A shard keeps the mode of its first master. A standalone node is always `async`."},
		{name: "replicaof", aliases: []string{"slaveof"}, value: hostAndPort(&n.ReplicaOf), access: atStart,
			help: "The master that a standalone node follows."},
		{name: "masterauth", aliases: []string{"primaryauth"}, value: anyText(&n.MasterAuth), secrecy: shownOnRequest,
			help: "The password that a replica gives its master."},
		{name: "masterauth-file", value: anyText(&n.MasterAuthFile), access: atStart,
			help: "A file that holds `masterauth`."},
		{name: "masteruser", aliases: []string{"primaryuser"}, value: anyText(&n.MasterUser), secrecy: shownOnRequest,
			help: "The user as whom a replica logs in to its master."},
		{name: "replica-priority", aliases: []string{"slave-priority"}, value: integer(&n.ReplicaPriority, 0, math.MaxInt32), initial: "100",
			help: "The replica with the lowest priority is promoted; 0 means never."},
		{name: "replica-read-only", aliases: []string{"slave-read-only"}, value: yesNo(&n.ReplicaReadOnly), initial: "yes",
			help: "Refuse clients' writes on a replica."},
		{name: "replica-serve-stale-data", aliases: []string{"slave-serve-stale-data"}, value: yesNo(&n.ReplicaServeStaleData), initial: "yes",
			help: "Answer reads on a replica whose link to its master is down."},
		{name: "repl-backlog-size", value: size(&n.ReplBacklogSize, 1), initial: "10mb",
			help: "How much of the log is kept for partial resyncs."},
		{name: "repl-backlog-ttl", value: duration(&n.ReplBacklogTTL, time.Second, 0), initial: "3600",
			help: "How long a standalone master without replicas keeps its backlog; 0 means for ever."},
		{name: "replica-full-sync-buffer-limit", value: size(&n.ReplicaFullSyncBufferLimit, 0), initial: "1gb",
			help: "The most log that may wait for a replica while its full sync runs."},
		{name: "shutdown-timeout", value: duration(&n.ShutdownTimeout, time.Second, 0), initial: "10",
			help: "How long a master that is told to stop waits for a replica to catch up or take over."},
		{name: "repl-timeout", value: duration(&n.ReplTimeout, time.Second, 1), initial: "60",
			help: "Close a replication link that has been silent for so long."},
		{name: "repl-ping-replica-period", aliases: []string{"repl-ping-slave-period"},
			value: duration(&n.ReplPingReplicaPeriod, time.Second, 1), initial: "10",
			help: "The interval at which a master pings its replicas through the log."},
		{name: "min-replicas-to-write", aliases: []string{"min-slaves-to-write"},
			value: optional(&n.MinReplicasToWrite, 0, math.MaxInt32),
			help:  "Refuse writes while fewer replicas keep up. Unless given, it is 1 in a sync shard with two or more replicas, and 0 elsewhere."},
		{name: "min-replicas-max-lag", aliases: []string{"min-slaves-max-lag"},
			value: duration(&n.MinReplicasMaxLag, time.Second, 0), initial: "10",
			help: "The lag up to which a standalone master's replica counts for `min-replicas-to-write`."},
	}
}

func (e *Encoding) encodingTable() table {
	count := func(field *int) value { return integer(field, 0, math.MaxInt) }
	return table{
		{name: "hash-max-listpack-entries", aliases: []string{"hash-max-ziplist-entries"},
			value: count(&e.HashMaxListpackEntries), initial: "512", help: "The most fields of a packed hash."},
		{name: "hash-max-listpack-value", aliases: []string{"hash-max-ziplist-value"},
			value: size(&e.HashMaxListpackValue, 0), initial: "64", help: "The longest field or value of a packed hash."},
		{name: "set-max-intset-entries", value: count(&e.SetMaxIntsetEntries), initial: "512",
			help: "The most members of a packed set of integers."},
		{name: "set-max-listpack-entries", value: count(&e.SetMaxListpackEntries), initial: "128",
			help: "The most members of any other packed set."},
		{name: "set-max-listpack-value", value: size(&e.SetMaxListpackValue, 0), initial: "64",
			help: "The longest member of a packed set."},
		{name: "zset-max-listpack-entries", aliases: []string{"zset-max-ziplist-entries"},
			value: count(&e.ZSetMaxListpackEntries), initial: "128", help: "The most members of a packed sorted set."},
		{name: "zset-max-listpack-value", aliases: []string{"zset-max-ziplist-value"},
			value: size(&e.ZSetMaxListpackValue, 0), initial: "64", help: "The longest member of a packed sorted set."},
		{name: "list-max-listpack-size", aliases: []string{"list-max-ziplist-size"},
			value: integer(&e.ListMaxListpackSize, math.MinInt32, math.MaxInt32), initial: "-2",
			help: "The size of a list's pages: so many elements, or 4, 8, 16, 32 or 64 kB for -1 to -5."},
		{name: "stream-node-max-entries", value: count(&e.StreamNodeMaxEntries), initial: "100",
			help: "The most entries in a page of a stream; 0 means no limit."},
		{name: "stream-node-max-bytes", value: size(&e.StreamNodeMaxBytes, 0), initial: "4096",
			help: "The size of a page of a stream; 0 means no limit."},
		{name: "hll-sparse-max-bytes", value: size(&e.HLLSparseMaxBytes, 0), initial: "3000",
			help: "The largest sparse HyperLogLog."},
	}
}

func (n *Node) commandTable() table {
	return table{
		{name: "notify-keyspace-events", value: eventClasses(&n.NotifyKeyspaceEvents),
			help: "The classes of keyspace events to publish."},
		{name: "slowlog-log-slower-than", aliases: []string{"commandlog-execution-slower-than"},
			value: duration(&n.SlowlogLogSlowerThan, time.Microsecond, -1), initial: "10000",
			help: "Record commands that run for longer; -1 turns the slow log off."},
		{name: "slowlog-max-len", aliases: []string{"commandlog-slow-execution-max-len"},
			value: integer(&n.SlowlogMaxLen, 0, math.MaxInt), initial: "128",
			help: "The most entries of the slow log."},
		{name: "latency-monitor-threshold", value: duration(&n.LatencyMonitorThreshold, time.Millisecond, 0), initial: "0",
			help: "Record events that take so long, for LATENCY; 0 turns that off."},
		{name: "latency-tracking", value: yesNo(&n.LatencyTracking), initial: "yes",
			help: "Keep a histogram of each command's duration."},
		{name: "latency-tracking-info-percentiles", value: percentiles(&n.LatencyPercentiles), initial: "50 99 99.9",
			help: "The percentiles that INFO latencystats prints."},
		{name: "busy-reply-threshold", aliases: []string{"lua-time-limit"},
			value: duration(&n.BusyReplyThreshold, time.Millisecond, 0), initial: "5000",
			help: "How long a script runs before other clients get BUSY."},
		{name: "tracking-table-max-keys", value: integer(&n.TrackingTableMaxKeys, 0, math.MaxInt64), initial: "1000000",
			help: "The most keys that are tracked for client-side caching; 0 means no limit."},
	}
}

func (n *Node) accessTable() table {
	return table{
		{name: "enable-debug-command", value: oneOf(&n.EnableDebugCommand, "no", "yes", "local"), initial: "no", access: atStart,
			help: "Who may run DEBUG: nobody, everybody, or clients on loopback."},
		{name: "enable-protected-configs", value: oneOf(&n.EnableProtectedConfigs, "no", "yes", "local"), initial: "no", access: atStart,
			help: "Who may change settings that name files."},
		{name: "acllog-max-len", value: integer(&n.ACLLogMaxLen, 0, math.MaxInt), initial: "128",
			help: "The most entries of ACL LOG."},
		{name: "acl-pubsub-default", value: oneOf(&n.ACLPubSubDefault, "allchannels", "resetchannels"), initial: "resetchannels",
			help: "The channels that a new user may use."},
	}
}

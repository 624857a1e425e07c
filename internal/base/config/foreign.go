package config

// ignoredOfOtherServers holds the settings of parts that only Redis or Valkey have, so
// that the files which they ship and write start a node.
var ignoredOfOtherServers = []ignoredGroup{
	{"Holdfast has its own allocator, threads and network loop.",
		"active-defrag-cycle-max=25 active-defrag-cycle-min=1 active-defrag-cycle-us=500 active-defrag-ignore-bytes=104857600 " +
			"active-defrag-max-scan-fields=1000 active-defrag-threshold-lower=10 active-defrag-threshold-upper=100 " +
			"aof-rewrite-cpulist= aof_rewrite_cpulist= bgsave-cpulist= bgsave_cpulist= bio-cpulist= bio_cpulist= " +
			"server-cpulist= server_cpulist= lookahead=16 prefetch-batch-max-size=16 max-new-connections-per-cycle=10 " +
			"mptcp=no repl-mptcp=no hash-seed= ignore-warnings= crash-log-enabled=yes crash-memcheck-enabled=no"},
	{"Times in the log have one format. It names a key or a command only in an error about it.",
		"log-timestamp-format=iso8601 hide-user-data-from-log=no"},
	{"Holdfast lacks the data type, command or statistic that this tunes.",
		"array-slice-size=4096 array-sparse-kmax=10 array-sparse-kmin=5 " +
			"vset-force-single-threaded-execution=no enable-module-command=no key-memory-histograms=no " +
			"cluster-compatibility-sample-ratio=0"},
	{"Holdfast always presents itself as Redis.", "extended-redis-compatibility=yes"},
	{"Between Holdfast nodes the log always travels beside a snapshot.", "dual-channel-replication-enabled=no"},
	{"Data that cannot be read or applied is never skipped, and a replica outlives its disk.",
		"aof-load-corrupt-tail-max-size=0 rdb-version-check=strict propagation-error-behavior=ignore replica-ignore-disk-write-errors=yes"},
	{"The sentinels run failovers and migrations, and a node without a lease serves no key.",
		"cluster-allow-reads-when-down=no cluster-allow-pubsubshard-when-down=no cluster-blacklist-ttl=60 " +
			"cluster-config-save-behavior=sync cluster-link-sendbuf-limit=0 cluster-manual-failover-timeout=5000 " +
			"cluster-announce-human-nodename= cluster-slot-migration-log-max-len=1000 " +
			"cluster-slot-migration-handoff-max-lag-bytes=1048576 cluster-slot-migration-write-pause-timeout=10000 " +
			"slot-migration-max-failover-repl-bytes=0"},
	{"There is no RDMA, and the setting that would turn it on is refused.", "rdma-bind= rdma-completion-vector=-1 rdma-rx-size=1048576"},
	{"Scripts always replicate by their effects, and have one set of Lua's functions.",
		"lua-replicate-commands=yes lua-enable-insecure-api|lua-enable-deprecated-api=no"},
	{"Redis and Valkey have retired or hidden this setting, which tunes or tests their own code.",
		"list-max-ziplist-entries= list-max-ziplist-value= aof-disable-auto-gc=no cluster-message-gossip-perc=10 cluster-ping-interval=0 " +
			"cluster-slot-migration-max-archived-tasks=32 cluster-slot-migration-sync-buffer-drain-timeout=60000 debug-context= " +
			"enable-debug-assert=no events-per-io-thread=2 io-threads-always-active=no key-load-delay=0 lazyexpire-nested-arbitrary-keys=yes " +
			"loading-process-events-interval-bytes=2097152 min-io-threads-avoid-copy-reply=7 min-string-size-avoid-copy-reply=16384 " +
			"min-string-size-avoid-copy-reply-threaded=65536 rdb-key-save-delay=0 repl-rdb-channel=yes use-exit-on-panic=no watchdog-period=0"},
}

// defaultsOnly holds settings whose users count on an effect, and which Holdfast has in
// only one position.
func defaultsOnly() table {
	var rows table
	for _, row := range [][3]string{
		{"rdma-port", "0", "Holdfast has no RDMA"},
		{"socket-mark-id", "0", "Holdfast does not mark packets"},
	} {
		rows = append(rows, setting{name: row[0], value: only(row[1], row[2]), initial: row[1], access: atStart, help: row[2] + "."})
	}
	return rows
}

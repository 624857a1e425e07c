package config

import (
	"maps"
	"slices"
	"strings"
)

// An ignoredGroup is Redis settings that have no effect here for one reason.
type ignoredGroup struct {
	reason string
	// settings holds words of the form name=default, or name|alias=default. CONFIG GET
	// prints the default until the setting is set.
	settings string
}

var ignoredEverywhere = []ignoredGroup{
	{"Leave the process's title, syslog and its standing with the OOM killer to a service manager.",
		"set-proc-title=no proc-title-template= always-show-logo=no " +
			"syslog-enabled=no syslog-ident= syslog-facility=local0 oom-score-adj=no oom-score-adj-values="},
	{"The kernel's own limit, `net.core.somaxconn`, applies.", "tcp-backlog=511"},
	ignoredOfTLS,
}

var ignoredOnNodes = []ignoredGroup{
	{"A snapshot is synced once, when it is whole, and `appendfsync` holds meanwhile.",
		"rdb-save-incremental-fsync=no aof-rewrite-incremental-fsync=no no-appendfsync-on-rewrite=no"},
	{"The base of an append-only file is always a snapshot, and no times are noted in it.",
		"aof-use-rdb-preamble=yes aof-timestamp-enabled=no"},
	{"RDB data is always written with a checksum, and checked in full when it is read.",
		"rdbchecksum=yes sanitize-dump-payload=yes"},
	{"A command evicts for half a millisecond at most, and a replica leaves eviction to its master.",
		"maxmemory-eviction-tenacity=10 replica-ignore-maxmemory|slave-ignore-maxmemory=yes"},
	{"Commands run on all cores, and background work paces itself.",
		"io-threads=1 io-threads-do-reads=no hz=10 dynamic-hz=yes active-expire-effort=1 activerehashing=yes"},
	{"Large values are always freed in the background.",
		"lazyfree-lazy-eviction=yes lazyfree-lazy-expire=yes lazyfree-lazy-server-del=yes lazyfree-lazy-user-del=yes " +
			"lazyfree-lazy-user-flush=yes replica-lazy-flush|slave-lazy-flush=yes"},
	{"Holdfast has its own allocator, which always compacts.", "activedefrag=no jemalloc-bg-thread=no"},
	{"Lists are not compressed.", "list-compress-depth=0"},
	{"Strings are sorted by their bytes.", "locale-collate="},
	{"A full sync always streams from memory, and starts at once.",
		"rdb-del-sync-files=no repl-diskless-sync=yes repl-diskless-sync-delay=0 repl-diskless-sync-max-replicas=0 repl-diskless-load=swapdb"},
	{"The log is sent without delay.", "repl-disable-tcp-nodelay=no"},
	{"The sentinels hold the topology and decide on failovers; see `down-after-milliseconds`.",
		"cluster-config-file=nodes.conf cluster-node-timeout=15000 cluster-replica-validity-factor|cluster-slave-validity-factor=10 " +
			"cluster-migration-barrier=1 cluster-allow-replica-migration=no"},
}

var ignoredOnSentinels = []ignoredGroup{
	{"A begun failover is always finished, and all replicas follow the new master at once.",
		"failover-timeout=180000 parallel-syncs=1 master-reboot-down-after-period|primary-reboot-down-after-period=0"},
	{"Nodes register themselves, and prove who they are with `cluster-secret`.",
		"auth-pass= auth-user= sentinel-pass= sentinel-user= resolve-hostnames=yes announce-hostnames=no"},
	{"A sentinel runs no scripts and keeps no ACL log.", "deny-scripts-reconfig=yes acllog-max-len=128"},
}

// fixedInRedis holds the ignored settings that Redis's CONFIG SET refuses too.
var fixedInRedis = strings.Fields("set-proc-title always-show-logo syslog-enabled " +
	"syslog-ident syslog-facility tcp-backlog cluster-config-file")

func (c *Common) ignore(groups []ignoredGroup) table {
	var rows table
	for _, group := range groups {
		for pair := range strings.FieldsSeq(group.settings) {
			spellings, initial, _ := strings.Cut(pair, "=")
			names := strings.Split(spellings, "|")
			name := names[0]
			row := setting{name: name, aliases: names[1:], initial: initial, help: group.reason, ignored: true, value: c.remembered(name, initial)}
			if slices.Contains(fixedInRedis, name) {
				row.access = atStart
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (c *Common) remembered(name, initial string) value {
	return value{
		manyWords: true,
		parse: func(text string) error {
			if c.ignored[name] = text; text == initial {
				delete(c.ignored, name)
			}
			return nil
		},
		format: func() string {
			if text, isSet := c.ignored[name]; isSet {
				return text
			}
			return initial
		},
	}
}

// Ignored returns the names of the settings that were changed from their
// defaults but have no effect, for the log to mention.
func (c *Common) Ignored() []string { return slices.Sorted(maps.Keys(c.ignored)) }

package main

import (
	"fmt"
	"strings"
)

// keyCount is far more keys than the processor's caches hold.
const keyCount = 1_000_000

// A row is one kind of work.
type row struct {
	name string
	// target is what the project aims for, if anything.
	target string
	deployment
	yardstick yardstick
	// fill is the data that each round starts from.
	fill fill
	// command is for valkey-benchmark, which puts a number below keys for each __rand_int__.
	command            []string
	keys               int
	pipeline, requests int
	// seconds, if set, ends the work in place of requests. Valkey's last WAITAOF would add up to a second.
	seconds int
	// alone sends the work over one connection, and not 50.
	alone bool
	// sequential counts up for __rand_int__, so that no two requests are the same.
	sequential bool
	// reconnects sends each request over a new connection.
	reconnects bool
	// dataBytes is the size of __data__ in the command.
	dataBytes int
	// waits sends Valkey a WAIT after each pipeline, or with appendFsync a WAITAOF.
	waits bool
	// policy is the maxmemory-policy of a row about eviction.
	policy string
	// appendFsync, if set, switches the append-only file on.
	appendFsync string
	// replicas is how many each master has in a row about a cluster.
	replicas int
	// request is the work of a row about several shards.
	request request
}

// A fill is count commands, each made from its number.
type fill struct {
	count   int
	command func(i int) []any
}

var value = strings.Repeat("v", 64)

// numbered returns a name as valkey-benchmark makes it. With "key:" it has 16 bytes.
func numbered(prefix string, i int) string { return fmt.Sprintf("%s%012d", prefix, i) }

var (
	stringKeys   = stringsOf(keyCount, value)
	expiringKeys = fill{keyCount, func(i int) []any { return []any{"SET", numbered("key:", i), value, "EX", 86400} }}
	counters     = stringsOf(keyCount, "1")
	smallHashes  = fill{keyCount, func(i int) []any {
		return []any{"HSET", numbered("key:", i), "name", numbered("n", i), "email", numbered("e@", i), "age", i % 90, "visits", i, "plan", "basic"}
	}}
	largeList = fill{keyCount, func(i int) []any { return []any{"RPUSH", "list", numbered("item", i)} }}
	largeSet  = fill{keyCount, func(i int) []any { return []any{"SADD", "set", numbered("item", i)} }}
	largeHash = fill{keyCount, func(i int) []any { return []any{"HSET", "hash", numbered("item", i), numbered("text", i)} }}
	largeZSet = fill{keyCount, func(i int) []any { return []any{"ZADD", "zset", i * 7919 % keyCount, numbered("item", i)} }}
)

func stringsOf(count int, text string) fill {
	return fill{count, func(i int) []any { return []any{"SET", numbered("key:", i), text} }}
}

// pipelined returns a row of 16 commands to a write, on a million keys or elements.
func pipelined(name string, data fill, command string) row {
	return row{name: name, fill: data, command: strings.Fields(command), keys: keyCount, pipeline: 16, requests: keyCount}
}

// sized returns a row on a gigabyte of large values, with 64 kB or one value to a write.
func sized(name string, size int, command string) row {
	const totalBytes = 1 << 30
	keys := totalBytes / size
	return row{name: name, target: level, fill: stringsOf(keys, strings.Repeat("v", size)), command: strings.Fields(command),
		keys: keys, pipeline: max(64<<10/size, 1), requests: 2 * keys, dataBytes: size}
}

// on returns the row as one of the two servers runs it.
func (r row) on(side int) row {
	r.waits = r.waits && side == 1
	return r
}

func (r row) aiming(target string) row {
	r.target = target
	return r
}

func (r row) in(d deployment) row {
	r.deployment = d
	return r
}

func (r row) waiting() row {
	r.waits = true
	return r
}

// draining leaves some of the data, for work that uses it up.
func (r row) draining() row { return r.times(keyCount * 8 / 10) }

func (r row) withDurableReplica() row {
	r.seconds = 3
	return r.in(inSyncMode).waiting().aiming("≥ 1.3")
}

func (r row) reconnecting() row {
	r.reconnects, r.pipeline, r.requests = true, 1, 10_000
	return r
}

func judged(by yardstick, rows ...row) []row {
	for i := range rows {
		rows[i].yardstick = by
	}
	return rows
}

func (r row) times(requests int) row {
	r.requests = requests
	return r
}

func (r row) appending(fsync string) row {
	r.appendFsync = fsync
	return r
}

func (r row) unpipelined() row {
	r.pipeline, r.requests = 1, 100_000
	return r
}

func (r row) fromOneClient(requests int) row {
	r.alone, r.pipeline, r.requests = true, 1, requests
	return r
}

const (
	level = "≥ 1.0"

	get = "GET key:__rand_int__"
	set = "SET key:__rand_int__ "

	lockScript = `if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', 30000) then return 1 end
		if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
	rateScript = `local n = redis.call('INCR', KEYS[1]) if n == 1 then redis.call('EXPIRE', KEYS[1], 60) end
		if n > tonumber(ARGV[1]) then return 0 end return 1`
)

func script(name, source, argument string) row {
	r := pipelined(name, fill{1, func(int) []any { return []any{"SCRIPT", "LOAD", source} }}, "")
	r.command = []string{"EVALSHA", sha1Of(source), "1", "key:__rand_int__", argument}
	return r.times(300_000).aiming("≥ 0.7")
}

var (
	inCluster   = deployment{cluster: true}
	besideRedis = deployment{peer: "redis-server"}
	inAsyncMode = deployment{commitMode: "async"}
	inSyncMode  = deployment{commitMode: "sync"}
)

func gets(name string) row { return pipelined(name, stringKeys, get) }
func sets(name string) row { return pipelined(name, stringKeys, set+value) }

func durable(name string) row { return sets(name).appending("always") }

var durableRows = judged(byThroughput,
	durable("Durable SET, one client").fromOneClient(10_000).aiming("≥ 1.5"),
	durable("Durable SET, 50 clients").unpipelined().aiming("≥ 1.4"),
	durable("Durable SET, 50 clients, pipeline 16").aiming("≥ 1.5"),
	durable("Durable SET with a replica, one client; Valkey with WAIT").fromOneClient(5_000).withDurableReplica(),
	durable("Durable SET with a replica, 50 clients").unpipelined().withDurableReplica(),
	durable("Durable SET with a replica, 50 clients, pipeline 16").withDurableReplica(),
	sets("SET, appendfsync everysec").appending("everysec").aiming(level),
)

var connectionRows = judged(byCPUTime,
	gets("GET over TLS, no pipeline").unpipelined().in(deployment{encrypted: true}).aiming("≤ 1.1"),
	gets("Connect, GET, close").reconnecting().aiming("≤ 1.1"),
)

var replicaRows = judged(byThroughput,
	sets("SET with a replica, async").in(inAsyncMode).aiming("≥ 1.1"),
	sets("SET with a replica, sync; Valkey does not wait").in(inSyncMode).aiming("≥ 0.8"),
	sets("SET with a replica, sync; Valkey with WAIT").in(inSyncMode).waiting().aiming(level),
)

var speedRows = []row{
	gets("GET, pipeline 16").aiming("≥ 1.4"),
	sets("SET, pipeline 16").aiming("≥ 1.5"),
	gets("GET in a cluster").in(inCluster).aiming("≥ 1.25"),
	sets("SET in a cluster").in(inCluster).aiming("≥ 1.25"),
	gets("GET, no pipeline").unpipelined().aiming("≥ 1.15"),
	sets("SET, no pipeline").unpipelined().aiming("≥ 1.15"),
	sets("SET, one client").fromOneClient(50_000),
	sized("GET of 4 KB", 4<<10, get),
	sized("SET of 4 KB", 4<<10, set+"__data__"),
	sized("GET of 1 MB", 1<<20, get),
	sized("SET of 1 MB", 1<<20, set+"__data__"),
	script("Lock script", lockScript, "owner"),
	script("Rate-limit script", rateScript, "100"),
}

var typeRows = []row{
	pipelined("INCR", counters, "INCR key:__rand_int__").aiming("≥ 1.3"),
	pipelined("MSET of 10", stringKeys, "MSET"+strings.Repeat(" key:__rand_int__ "+value, 10)).times(200_000).aiming(level),
	pipelined("LPUSH", fill{}, "LPUSH list item__rand_int__").aiming("≥ 1.3"),
	pipelined("LPOP", largeList, "LPOP list").draining().aiming(level),
	pipelined("LRANGE of 100", largeList, "LRANGE list 0 99").times(100_000).aiming(level),
	pipelined("SADD", fill{}, "SADD set item__rand_int__").aiming(level),
	pipelined("SPOP", largeSet, "SPOP set").times(400_000).aiming(level),
	pipelined("HSET", largeHash, "HSET hash item__rand_int__ text__rand_int__").aiming(level),
	pipelined("ZADD", largeZSet, "ZADD zset __rand_int__ item__rand_int__").times(300_000).aiming(level),
	pipelined("ZPOPMIN", largeZSet, "ZPOPMIN zset").draining().aiming(level),
	pipelined("ZRANGE of 10", largeZSet, "ZRANGE zset __rand_int__ +inf BYSCORE LIMIT 0 10").times(300_000).aiming(level),
	pipelined("XADD", fill{}, "XADD stream * field item__rand_int__").aiming(level),
	pipelined("PUBLISH", fill{}, "PUBLISH channel:__rand_int__ "+value).aiming(level),
}

var otherRows = []row{
	pipelined("SETBIT", fill{}, "SETBIT key:__rand_int__ 100 1"),
	pipelined("PFADD", fill{}, "PFADD visitors item__rand_int__"),
	pipelined("GEOADD", fill{}, "GEOADD places 13.__rand_int__ 38.__rand_int__ item__rand_int__").times(300_000),
	gets("GET with disable-thp yes").in(deployment{ordinaryPages: true}),
	gets("GET, beside Redis").in(besideRedis),
	sets("SET, beside Redis").in(besideRedis),
}

var memoryRows = []row{
	{name: "Memory: 16-byte keys, 64-byte values", target: "≤ 0.85", fill: stringKeys},
	{name: "Memory: the same with a TTL", target: "≤ 0.9", fill: expiringKeys},
	{name: "Memory: hashes of 5 fields", target: "≤ 0.9", fill: smallHashes},
	{name: "Memory: one hash", target: "≤ 0.7", fill: largeHash},
	{name: "Memory: one set", target: "≤ 0.7", fill: largeSet},
	{name: "Memory: one sorted set", target: "≤ 0.7", fill: largeZSet},
	{name: "Memory: one list", fill: largeList},
	{name: "Memory: keys and values, beside Redis", fill: stringKeys, deployment: besideRedis},
}

package sweep

// Valkey packs the first two sizes, and indexes the third.
var collectionSizes = []int{10, 100, 10_000}

var (
	hashes = dataset{name: "hash", load: "HSET <key> [ <element> <value> ]", sizes: collectionSizes, numbers: true}
	sets   = dataset{name: "set", load: "SADD <key> [ <element> ]", sizes: collectionSizes, numbers: true}
	lists  = dataset{name: "list", load: "RPUSH <key> [ <element> ]", sizes: collectionSizes, numbers: true}
	zsets  = dataset{name: "zset", load: "ZADD <key> [ <index> <element> ]", sizes: collectionSizes, numbers: true}
	places = dataset{name: "geo", load: "GEOADD <key> [ <lon> <lat> <element> ]", sizes: collectionSizes}
)

var hashGroups = []group{
	{on: hashes,
		keep: []string{"HGET <key> <element>", "HSET <key> <element> <value>", "HMGET <key> 5[ <element> ]", "HMSET <key> 5[ <element> <value> ]",
			"HGETALL <key>", "HKEYS <key>", "HVALS <key>", "HSCAN <key> 0 COUNT 100", "HRANDFIELD <key>", "HRANDFIELD <key> 5 WITHVALUES"},
		nibble:  []string{"HSET <key> <new> <value>", "HDEL <key> <element>"},
		consume: []string{"HSET <key>:new [ <element> <value> ]"}},
	{on: hashes.at(1000), consume: []string{"HSET <key>:new [ <element> <value> ]"}},
	{on: hashes.textOnly(),
		keep:   []string{"HLEN <key>", "HEXISTS <key> <element>", "HSTRLEN <key> <element>", "HRANDFIELD <key> -20", "HSCAN <key> 0 MATCH *7 COUNT 100"},
		nibble: []string{"HSETNX <key> <new> <value>", "HGETDEL <key> FIELDS 1 <element>", "HEXPIRE <key> 1000 FIELDS 1 <element>"}},
	{on: dataset{name: "hash of counters", load: "HSET <key> [ <element> <index> ]", sizes: collectionSizes},
		keep: []string{"HINCRBY <key> <element> 3", "HINCRBYFLOAT <key> <element> 0.1"}},
	{on: dataset{name: "hash of long values", load: "HSET <key> 5[ <turn> <text> ]", sizes: []int{1000, 100_000}, unitBytes: true},
		keep: []string{"HGET <key> 3", "HSET <key> 3 <text>", "HGETALL <key>"}},
	{on: hashes.textOnly().and("expiring hash", "HEXPIRE <key> 1000 FIELDS <size> [ <element> ]"),
		keep: []string{"HGET <key> <element>", "HEXPIRE <key> 2<index>000 FIELDS 1 <element>", "HPEXPIRE <key> 2000000 FIELDS 1 <element>",
			"HEXPIREAT <key> 9000000000 FIELDS 1 <element>", "HPEXPIREAT <key> 9000000000000 FIELDS 1 <element>",
			"HTTL <key> FIELDS 1 <element>", "HPTTL <key> FIELDS 1 <element>", "HEXPIRETIME <key> FIELDS 1 <element>", "HPEXPIRETIME <key> FIELDS 1 <element>",
			"HGETEX <key> EX 2000 FIELDS 1 <element>", "HSETEX <key> EX 2000 FIELDS 1 <element> <value>"},
		nibble: []string{"HPERSIST <key> FIELDS 1 <element>"}},
}

var setGroups = []group{
	{on: sets,
		keep: []string{"SISMEMBER <key> <shifted>", "SMISMEMBER <key> 5[ <shifted> ]", "SADD <key> <element>", "SMEMBERS <key>", "SSCAN <key> 0 COUNT 100",
			"SRANDMEMBER <key>", "SRANDMEMBER <key> 5", "SRANDMEMBER <key> -20"},
		nibble:  []string{"SADD <key> <new>", "SREM <key> <element>", "SPOP <key>", "SMOVE <key> <key>:new <element>"},
		consume: []string{"SADD <key>:new [ <element> ]", "SPOP <key> <half>"}},
	{on: sets.textOnly(), keep: []string{"SCARD <key>"}},
	{on: sets.and("set pair", "SADD <key>:b [ <shifted> ]"),
		keep: []string{"SINTER <key> <key>:b", "SUNION <key> <key>:b", "SDIFF <key> <key>:b", "SINTERCARD 2 <key> <key>:b",
			"SINTERSTORE result <key> <key>:b", "SUNIONSTORE result <key> <key>:b", "SDIFFSTORE result <key> <key>:b"}},
}

var listGroups = []group{
	{on: lists,
		keep: []string{"LINDEX <key> <index>", "LSET <key> <index> <element>", "LRANGE <key> 0 -1", "LRANGE <key> <index> <index+9>", "LPOS <key> <element>",
			"LMOVE <key> <key> LEFT RIGHT", "LPUSH <key> <element> ; LTRIM <key> 0 <size>"},
		nibble: []string{"LPUSH <key> <new>", "RPUSH <key> <new>", "LPOP <key>", "RPOP <key>", "LINSERT <key> BEFORE <element> <new>",
			"LREM <key> 1 <element>"},
		consume: []string{"RPUSH <key>:new [ <element> ]", "LPOP <key> <half>", "LTRIM <key> 0 <half>"}},
	{on: lists.textOnly(),
		keep: []string{"LLEN <key>", "RPOPLPUSH <key> <key>", "BRPOPLPUSH <key> <key> 1", "BLMOVE <key> <key> LEFT RIGHT 1"},
		nibble: []string{"LPUSHX <key> <new>", "RPUSHX <key> <new>", "BLPOP <key> 1", "BRPOP <key> 1", "LMPOP 1 <key> LEFT", "BLMPOP 1 1 <key> RIGHT",
			"LMOVE <key> <key>:new LEFT RIGHT"}},
	{on: dataset{name: "list of long values", load: "RPUSH <key> 5[ <text> ]", sizes: []int{1000, 100_000}, unitBytes: true},
		keep: []string{"RPUSH <key> <text> ; LPOP <key>", "LRANGE <key> 0 -1"}},
}

var zsetGroups = []group{
	{on: zsets,
		keep: []string{"ZSCORE <key> <element>", "ZADD <key> <turn> <element>", "ZINCRBY <key> 1.5 <element>", "ZRANK <key> <element>",
			"ZRANGE <key> 0 -1", "ZRANGE <key> 0 -1 WITHSCORES", "ZSCAN <key> 0 COUNT 100"},
		nibble:  []string{"ZADD <key> <index>.5 <new>", "ZREM <key> <element>", "ZPOPMIN <key>"},
		consume: []string{"ZADD <key>:new [ <index> <element> ]"}},
	{on: zsets.textOnly(),
		keep: []string{"ZCARD <key>", "ZMSCORE <key> 5[ <element> ]", "ZREVRANK <key> <element>", "ZCOUNT <key> <index> +inf",
			"ZRANGE <key> <index> <index+9>", "ZREVRANGE <key> 0 9 WITHSCORES", "ZRANGEBYSCORE <key> <index> <index+9>",
			"ZREVRANGEBYSCORE <key> <index> -inf LIMIT 0 10", "ZRANGESTORE result <key> 0 <half>", "ZRANDMEMBER <key>", "ZRANDMEMBER <key> 5 WITHSCORES"},
		nibble: []string{"ZPOPMAX <key>", "BZPOPMIN <key> 1", "BZPOPMAX <key> 1", "ZMPOP 1 <key> MIN", "BZMPOP 1 1 <key> MAX",
			"ZREMRANGEBYSCORE <key> <index> <index>"},
		consume: []string{"ZREMRANGEBYRANK <key> 0 <half>", "ZREMRANGEBYSCORE <key> -inf <half>", "ZPOPMIN <key> <half>"}},
	{on: dataset{name: "zset of fractions", load: "ZADD <key> [ <lon> <element> ]", sizes: collectionSizes},
		keep: []string{"ZSCORE <key> <element>", "ZRANGE <key> 0 -1 WITHSCORES", "ZRANGEBYSCORE <key> <lon> +inf LIMIT 0 10"}},
	{on: dataset{name: "zset of equal scores", load: "ZADD <key> [ 0 <element> ]", sizes: collectionSizes},
		keep:   []string{"ZLEXCOUNT <key> [<element> +", "ZRANGEBYLEX <key> [<element> + LIMIT 0 10", "ZREVRANGEBYLEX <key> [<element> - LIMIT 0 10"},
		nibble: []string{"ZREMRANGEBYLEX <key> [<element> [<element>"}},
	{on: zsets.and("zset pair", "ZADD <key>:b [ <index> <shifted> ]"),
		keep: []string{"ZUNION 2 <key> <key>:b WITHSCORES", "ZINTER 2 <key> <key>:b", "ZDIFF 2 <key> <key>:b", "ZINTERCARD 2 <key> <key>:b",
			"ZUNIONSTORE result 2 <key> <key>:b WEIGHTS 1 2", "ZINTERSTORE result 2 <key> <key>:b", "ZDIFFSTORE result 2 <key> <key>:b"}},
}

var geoGroups = []group{
	{on: places,
		keep: []string{"GEOPOS <key> <element>", "GEOHASH <key> <element>", "GEODIST <key> <element> member:1000000 km",
			"GEOSEARCH <key> FROMLONLAT <lon> <lat> BYRADIUS 10 km ASC", "GEOSEARCH <key> FROMMEMBER <element> BYBOX 40 40 km ASC COUNT 10 WITHCOORD WITHDIST",
			"GEOSEARCHSTORE result <key> FROMLONLAT <lon> <lat> BYRADIUS 20 km", "GEORADIUS <key> <lon> <lat> 20 km WITHDIST",
			"GEORADIUS_RO <key> <lon> <lat> 2 km", "GEORADIUSBYMEMBER <key> <element> 10 km WITHCOORD", "GEORADIUSBYMEMBER_RO <key> <element> 10 km COUNT 5 ANY"},
		nibble: []string{"GEOADD <key> <lon> <lat> <new>"}},
}

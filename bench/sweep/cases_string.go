package sweep

var (
	texts    = dataset{name: "string", load: "SET <key> <text>", sizes: []int{16, 1000, 100_000}, unitBytes: true}
	counters = dataset{name: "counter", load: "SET <key> 1000", sizes: []int{0}}
	// manyTexts has as many short strings as its size, for commands on several keys.
	manyTexts = dataset{name: "strings", load: "MSET [ <key>:<index> <value> ]", sizes: []int{10, 100, 1000}}
	bitmaps   = dataset{name: "bitmap", load: "SET <key> <bits> ; SET <key>:b <bits2>", sizes: []int{16, 4096, 1 << 20}, unitBytes: true}
	// Valkey keeps the first two sizes sparse.
	hyperLogLogs = dataset{name: "hyperloglog", load: "PFADD <key> [ <element> ]", sizes: []int{10, 500, 20_000}}
)

var stringGroups = []group{
	{on: texts,
		keep: []string{"GET <key>", "SET <key> <text>", "SET <key> <text> EX 1000", "SET <key> <text> GET", "SET <key> <text> IFEQ <text>",
			"SETEX <key> 1000 <text>", "PSETEX <key> 1000000 <text>", "GETSET <key> <text>", "GETEX <key> EX 1000",
			"GETRANGE <key> 0 <half>", "SUBSTR <key> 2 9", "SETRANGE <key> 4 changed", "SETRANGE <key> 0 <text>"},
		nibble:  []string{"APPEND <key> more"},
		consume: []string{"GETDEL <key>", "DELIFEQ <key> <text>", "SETNX <key>:new <text>", "SET <key>:new <text> NX PX 1000000", "APPEND <key> <text>"}},
	{on: texts.at(16), keep: []string{"STRLEN <key>", "GET <key>:absent"}},
	{on: texts, venue: BesideRedis, keep: []string{"DIGEST <key>"}, consume: []string{"DELEX <key> IFEQ <text>"}},
	{on: texts.at(16, 100, 1000).and("string pair", "SET <key>:b <text2>"),
		keep: []string{"LCS <key> <key>:b", "LCS <key> <key>:b LEN", "LCS <key> <key>:b IDX"}},
	{on: counters, keep: []string{"GET <key>", "SET <key> <turn>", "INCR <key>", "DECR <key>", "INCRBY <key> 17", "DECRBY <key> 17",
		"INCRBYFLOAT <key> 0.1", "INCRBYFLOAT <key> 2.5", "INCRBYFLOAT <key> 1.2345678e-3"}},
	{on: counters, venue: BesideRedis, keep: []string{"INCREX <key> BYINT 2 UBOUND 1000000000 EX 1000", "INCREX <key> BYFLOAT 0.1"}},
	{on: manyTexts,
		keep: []string{"MGET [ <key>:<index> ]", "MSET [ <key>:<index> <value> ]", "MSETEX <size> [ <key>:<index> <value> ] EX 1000",
			"EXISTS [ <key>:<index> ]", "TOUCH [ <key>:<index> ]"},
		consume: []string{"MSETNX [ <key>:new:<index> <value> ]", "DEL [ <key>:<index> ]", "UNLINK [ <key>:<index> ]"}},
}

var bitmapGroups = []group{
	{on: bitmaps, keep: []string{"GETBIT <key> <index>", "SETBIT <key> <index> 1", "BITCOUNT <key>", "BITCOUNT <key> 3 -5 BIT",
		"BITOP AND result <key> <key>:b", "BITOP OR result <key> <key>:b", "BITOP XOR result <key> <key>:b <key>", "BITOP NOT result <key>",
		"BITFIELD <key> INCRBY u8 <index> 1 GET i16 8 SET u4 0 3", "BITFIELD_RO <key> GET u8 <index>"}},
	{on: bitmaps, venue: BesideRedis, keep: []string{"BITOP DIFF result <key> <key>:b", "BITOP ONE result <key> <key>:b"}},
	{on: dataset{name: "empty bitmap", load: "SETRANGE <key> <size> x", sizes: bitmaps.sizes, unitBytes: true},
		keep: []string{"BITPOS <key> 1"}, consume: []string{"SETRANGE <key>:new <size> x"}},
}

var hyperLogLogGroups = []group{
	{on: hyperLogLogs,
		keep:    []string{"PFADD <key> <element>", "PFCOUNT <key>"},
		nibble:  []string{"PFADD <key> <new>", "PFADD <key> <new> ; PFCOUNT <key>"},
		consume: []string{"PFADD <key>:new [ <element> ]"}},
	{on: hyperLogLogs.and("hyperloglog pair", "PFADD <key>:b [ <shifted> ]"),
		keep: []string{"PFCOUNT <key> <key>:b", "PFMERGE <key>:result <key> <key>:b", "DEL result ; PFMERGE result <key> <key>:b"}},
}

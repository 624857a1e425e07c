package sweep

var (
	keyspaces = dataset{name: "keyspace", load: "[ SET user:<index> <value> ; ]", sizes: []int{10, 1000, 50_000}, shared: true}
	// wholeValue is what any type of value answers to.
	wholeValue = []string{"DUMP <key>", "RESTORE <key> 0 <dump> REPLACE", "COPY <key> copy REPLACE", "MEMORY USAGE <key>",
		"RENAME <key> other ; RENAME other <key>"}
	removals = []string{"DEL <key>", "UNLINK <key>"}
)

var keyGroups = []group{
	{on: texts.at(16),
		keep: []string{"EXISTS <key>", "TYPE <key>", "TOUCH <key>", "OBJECT ENCODING <key>", "OBJECT IDLETIME <key>", "OBJECT REFCOUNT <key>",
			"RENAMENX <key> other ; RENAMENX other <key>", "WATCH <key> ; UNWATCH", "MULTI ; GET <key> ; DISCARD",
			"WATCH <key> ; MULTI ; SET <key> <text> ; EXEC", "MULTI ; 10[ SET <key>:<turn> <text> ; ] EXEC"},
		consume: []string{"EXPIRE <key> 1000"}},
	{on: texts.at(16, 1000).and("expiring string", "EXPIRE <key> 1000"),
		keep: []string{"EXPIRE <key> 2000", "PEXPIRE <key> 2000000", "EXPIREAT <key> 9000000000", "PEXPIREAT <key> 9000000000000",
			"TTL <key>", "PTTL <key>", "EXPIRETIME <key>", "PEXPIRETIME <key>"},
		consume: []string{"PERSIST <key>"}},
	{on: texts, keep: wholeValue, consume: append([]string{"MOVE <key> 1"}, removals...)},
	{on: bitmaps, keep: []string{"DUMP <key>", "RESTORE <key> 0 <dump> REPLACE"}},
	{on: hashes, keep: wholeValue, consume: removals},
	{on: sets, keep: wholeValue, consume: removals},
	{on: lists, keep: wholeValue, consume: removals},
	{on: zsets, keep: wholeValue, consume: removals},
	{on: streams, keep: wholeValue, consume: removals},
	{on: keyspaces, keep: []string{"KEYS *", "KEYS user:1?", "KEYS *:77*", "SCAN 0", "SCAN 0 COUNT 1000", "SCAN 0 MATCH user:1* COUNT 1000",
		"SCAN 0 TYPE hash COUNT 1000", "RANDOMKEY", "DBSIZE", "SWAPDB 0 1"}},
	{on: dataset{name: "keyspace", sizes: []int{10, 1000}, shared: true},
		keep: []string{"MSET [ user:<index> <value> ] ; FLUSHDB SYNC", "MSET [ user:<index> <value> ] ; FLUSHALL ASYNC"}},
	{on: dataset{name: "list of numbers", load: "RPUSH <key> [ <index> ]", sizes: collectionSizes},
		keep: []string{"SORT <key>", "SORT <key> DESC LIMIT 0 10", "SORT <key> STORE result", "SORT_RO <key>"}},
	{on: dataset{name: "set with weights", load: "SADD <key> [ <element> ] ; MSET [ weight:<element> <index> ]", sizes: collectionSizes, numbers: true},
		keep: []string{"SORT <key> ALPHA", "SORT <key> BY weight:*", "SORT <key> BY nosort GET weight:*"}},
}

package sweep

var (
	server  = dataset{name: "server", load: "MSET 1000[ user:<turn> <value> ]", sizes: []int{0}, shared: true}
	slowLog = server.and("full slow log", "CONFIG SET slowlog-log-slower-than 0 ; 200[ GET user:<turn> ; ] CONFIG SET slowlog-log-slower-than 10000")
	message = dataset{name: "message", sizes: []int{16, 1000, 100_000}, unitBytes: true}
	// The tag {a} is in slot 15495.
	cluster = dataset{name: "cluster", load: "MSET [ {a}<index> <value> ]", sizes: []int{1000}, shared: true}
	scripts = texts.at(16).and("script", "SCRIPT LOAD <script> ; FUNCTION LOAD REPLACE <library>")
)

func (d dataset) named(name string) dataset {
	d.name = name
	return d
}

var serverGroups = []group{
	{on: server, keep: []string{"PING", "TIME", "SELECT 0", "HELLO 2", "RESET", "ROLE", "LASTSAVE", "WAIT 0 0", "WAITAOF 0 0 0",
		"INFO", "INFO everything", "INFO server", "INFO clients", "INFO memory", "INFO persistence", "INFO stats", "INFO replication", "INFO cpu",
		"INFO keyspace", "INFO commandstats", "MEMORY STATS", "MODULE LIST", "LATENCY LATEST", "LATENCY HISTORY command", "LATENCY HISTOGRAM mset", "LATENCY RESET",
		"CONFIG GET maxmemory", "CONFIG GET *", "CONFIG SET maxmemory-samples 5",
		"COMMAND", "COMMAND COUNT", "COMMAND INFO get", "COMMAND DOCS get", "COMMAND DOCS", "COMMAND LIST", "COMMAND GETKEYS MSET a 1 b 2", "COMMAND GETKEYSANDFLAGS SET a 1",
		"CLIENT ID", "CLIENT INFO", "CLIENT SETNAME worker", "CLIENT GETNAME", "CLIENT SETINFO LIB-NAME library", "CLIENT CAPA redirect",
		"CLIENT NO-EVICT ON", "CLIENT NO-TOUCH ON", "CLIENT REPLY ON", "CLIENT GETREDIR", "CLIENT TRACKINGINFO", "CLIENT UNBLOCK 999999999",
		"CLIENT TRACKING ON OPTIN ; CLIENT CACHING YES ; GET user:1 ; CLIENT TRACKING OFF",
		"ACL WHOAMI", "ACL USERS", "ACL LIST", "ACL GETUSER default", "ACL CAT", "ACL CAT string", "ACL LOG", "ACL GENPASS", "ACL DRYRUN default GET a",
		"SUBSCRIBE news ; UNSUBSCRIBE news", "PSUBSCRIBE news* ; PUNSUBSCRIBE news*", "SSUBSCRIBE news ; SUNSUBSCRIBE news"}},
	{on: server.and("a user", "ACL SETUSER worker on >secret ~* +@all"), keep: []string{"AUTH worker secret", "HELLO 2 AUTH worker secret"}},
	{on: slowLog, keep: []string{"SLOWLOG GET", "SLOWLOG GET 128", "SLOWLOG LEN", "SLOWLOG RESET", "COMMANDLOG GET 10 SLOW", "COMMANDLOG LEN SLOW", "COMMANDLOG RESET SLOW"}},
	{on: server.named("100 clients"), bystanders: 100, greeting: "SUBSCRIBE news:<turn> ; PSUBSCRIBE sport:<turn>:* ; SSUBSCRIBE shard:<turn>",
		keep: []string{"CLIENT LIST", "CLIENT KILL ID 999999999", "INFO", "PUBLISH weather sunny", "PUBSUB CHANNELS", "PUBSUB NUMSUB news:1", "PUBSUB NUMPAT",
			"PUBSUB SHARDCHANNELS", "PUBSUB SHARDNUMSUB shard:1"}},
	{on: message, keep: []string{"ECHO <text>", "PUBLISH nobody <text>"}},
	{on: message.at(16, 1000).named("10 subscribers, message"), bystanders: 10, greeting: "SUBSCRIBE news ; PSUBSCRIBE sport:* ; SSUBSCRIBE shard",
		keep: []string{"PUBLISH news <text>", "PUBLISH sport:chess <text>", "SPUBLISH shard <text>"}},
	{on: cluster, venue: Cluster, keep: []string{"CLUSTER INFO", "CLUSTER SLOTS", "CLUSTER SHARDS", "CLUSTER NODES", "CLUSTER MYID", "CLUSTER MYSHARDID", "CLUSTER LINKS",
		"CLUSTER KEYSLOT <element>", "CLUSTER COUNTKEYSINSLOT 15495", "CLUSTER GETKEYSINSLOT 15495 100", "CLUSTER SLOT-STATS ORDERBY key-count LIMIT 10",
		"CLUSTERSCAN 0-{a}-0 COUNT 100", "SCAN 0 COUNT 100", "KEYS *", "DBSIZE", "RANDOMKEY", "ASKING", "READONLY", "READWRITE"}},
}

var luaGroups = []group{
	{on: scripts, lua: true, keep: []string{"EVAL <script> 1 <key>", "EVAL_RO <script> 1 <key>", "EVALSHA <sha> 1 <key>", "EVALSHA_RO <sha> 1 <key>",
		"FCALL read 1 <key>", "FCALL_RO read 1 <key>", "SCRIPT LOAD <script>", "SCRIPT EXISTS <sha>", "SCRIPT SHOW <sha>",
		"FUNCTION LOAD REPLACE <library>", "FUNCTION LIST", "FUNCTION STATS", "FUNCTION DUMP"}},
}

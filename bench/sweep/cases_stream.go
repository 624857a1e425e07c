package sweep

var (
	streams = dataset{name: "stream", load: "[ XADD <key> <turn>-1 sensor <element> reading <value> ; ]", sizes: collectionSizes, numbers: true}
	// unread has a group that has read nothing, and pending one that has read all and acknowledged nothing.
	unread  = streams.textOnly().and("stream with a group", "XGROUP CREATE <key> group 0")
	pending = unread.and("stream all pending", "XREADGROUP GROUP group alice STREAMS <key> >")
)

var streamGroups = []group{
	{on: streams,
		keep:   []string{"XRANGE <key> - +", "XRANGE <key> <index> + COUNT 10", "XADD <key> MAXLEN <size> * sensor <element> reading <value>"},
		nibble: []string{"XADD <key> * sensor <element> reading <value>"}},
	{on: streams.textOnly(),
		keep: []string{"XLEN <key>", "XREVRANGE <key> + - COUNT 10", "XREAD COUNT 10 STREAMS <key> <index>", "XINFO STREAM <key>", "XSETID <key> 9000000-<turn>",
			"XADD <key> MAXLEN ~ <size> * sensor <element> reading <value>", "XGROUP CREATE <key> other $ ; XGROUP DESTROY <key> other"},
		nibble:  []string{"XDEL <key> <index>-1"},
		consume: []string{"XTRIM <key> MAXLEN <half>", "XTRIM <key> MINID <half>"}},
	{on: unread,
		keep:    []string{"XGROUP SETID <key> group <index>", "XGROUP CREATECONSUMER <key> group bob ; XGROUP DELCONSUMER <key> group bob"},
		nibble:  []string{"XREADGROUP GROUP group alice COUNT 1 STREAMS <key> >"},
		consume: []string{"XREADGROUP GROUP group alice STREAMS <key> >"}},
	{on: pending,
		keep: []string{"XPENDING <key> group", "XPENDING <key> group <index> + 10", "XCLAIM <key> group bob 0 <index>-1",
			"XAUTOCLAIM <key> group bob 0 <index> COUNT 10", "XREADGROUP GROUP group alice COUNT 10 STREAMS <key> <index>",
			"XINFO GROUPS <key>", "XINFO CONSUMERS <key> group", "XINFO STREAM <key> FULL"},
		nibble: []string{"XACK <key> group <index>-1"}},
	{on: pending, venue: BesideRedis,
		keep:   []string{"XCFGSET <key> IDMP-MAXSIZE 100", "XIDMPRECORD <key> producer <element> <index>-1"},
		nibble: []string{"XACKDEL <key> group IDS 1 <index>-1", "XDELEX <key> DELREF IDS 1 <index>-1", "XNACK <key> group FAIL IDS 1 <index>-1", "XADD <key> IDMP producer <new> * sensor <element>"}},
}

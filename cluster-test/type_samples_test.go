package clustertest

import (
	"fmt"
	"slices"
	"strings"
)

// The samples of a type, with the commands that show and change one. In a command, $ is the key.
type typeSamples struct {
	// reads together show all that a value holds.
	reads []string
	// Each of changes makes each sample another value, however slightly.
	changes []string
	samples []sample
}

// A sample is named after what is special about it.
type sample struct {
	name, encoding string
	commands       []string
}

func sampleOf(name, encoding string, commands ...[]string) sample {
	return sample{name, encoding, slices.Concat(commands...)}
}

func do(commands ...string) []string { return commands }

// times repeats a command, with the numbers from 1 in place of #.
func times(count int, command string) (commands []string) {
	for n := range count {
		commands = append(commands, strings.ReplaceAll(command, "#", fmt.Sprint(n+1)))
	}
	return commands
}

const (
	// manyElements are several pieces for a reshard or a restore.
	manyElements = 1100
	oddBytes     = `"\x00\xff\r\n"`
	// farOff is the year 2100, in Unix milliseconds.
	farOff = "4102444800000"
)

// longText is more than a piece, and more than a page of any type.
var longText = strings.Repeat("0123456789", 7000)

// samplesByType has an entry for each name that TYPE returns.
var samplesByType = map[string]typeSamples{
	"string": {
		reads:   do("GET $"),
		changes: do(`APPEND $ "\x00"`, "SETRANGE $ 1 ?"),
		samples: []sample{
			sampleOf("empty", "embstr", do(`SET $ ""`)),
			sampleOf("integer", "int", do("SET $ -12345")),
			sampleOf("binary", "embstr", do("SET $ "+oddBytes)),
			sampleOf("one piece", "raw", do("SET $ "+longText[:32<<10])),
			sampleOf("pieces", "raw", do("SET $ "+longText)),
			sampleOf("sparse bitmap", "raw", do("SETBIT $ 7 1", "SETBIT $ 1000000 0")),
			sampleOf("HyperLogLog", "raw", times(50, "PFADD $ #")),
		},
	},
	"list": {
		reads:   do("LRANGE $ 0 -1"),
		changes: do("LMOVE $ $ LEFT RIGHT", "LSET $ -1 ?", `RPUSH $ ""`),
		samples: []sample{
			sampleOf("small", "listpack", do(`RPUSH $ a a "" -7 `+oddBytes)),
			sampleOf("many", "quicklist", times(manyElements, "LPUSH $ element-# same")),
			sampleOf("long element", "quicklist", do("RPUSH $ a "+longText+` ""`)),
		},
	},
	"set": {
		reads:   do("SORT_RO $ ALPHA"),
		changes: do("SREM $ 1", "SADD $ 01"),
		samples: []sample{
			sampleOf("integers", "intset", do("SADD $ 1 -70000 9223372036854775807")),
			sampleOf("small", "listpack", do(`SADD $ 1 "" `+oddBytes)),
			sampleOf("many integers", "hashtable", times(manyElements, "SADD $ #")),
			sampleOf("long member", "hashtable", do(`SADD $ 1 "" `+longText)),
		},
	},
	"zset": {
		reads:   do("ZRANGE $ 0 -1 WITHSCORES"),
		changes: do("ZADD $ 1.0000000000000002 a", `ZADD $ 0 "?"`, "ZREM $ a"),
		samples: []sample{
			sampleOf("small", "listpack", do(`ZADD $ 1 a 1 "" -inf low inf high 5e-324 tiny 0.1 `+oddBytes)),
			sampleOf("many", "skiplist", times(manyElements, "ZADD $ #.1 member-# 7 tied-#"),
				do("ZADD $ 1 a -inf low inf high 5e-324 tiny 1.7976931348623157e308 huge 9007199254740993 odd")),
			sampleOf("long member", "skiplist", do("ZADD $ 1 a 2 "+longText)),
			sampleOf("places", "listpack", do("GEOADD $ 13.4 52.5 a -70.6 -33.4 b")),
		},
	},
	"hash": {
		reads:   do("HGETALL $", "HPEXPIRETIME $ FIELDS 5 a b field-1 field-1000 field-1100"),
		changes: do("HSET $ a ?", "HDEL $ a", `HSET $ "?" ""`, "HPEXPIREAT $ 4102444800001 FIELDS 1 a"),
		samples: []sample{
			sampleOf("small", "listpack", do(`HSET $ a 1 b "" "" `+oddBytes)),
			sampleOf("many", "hashtable", times(manyElements, "HSET $ field-# #"), do("HSET $ a 1")),
			sampleOf("long value", "hashtable", do("HSET $ a 1 b "+longText)),
			sampleOf("one field deadline", "hashtable", do("HSET $ a 1 b 2", "HPEXPIREAT $ "+farOff+" FIELDS 1 a")),
			sampleOf("many field deadlines", "hashtable", times(manyElements, "HSET $ field-# #"), do("HSET $ a 1"),
				times(1000, "HPEXPIREAT $ 4102444800# FIELDS 1 field-#")[99:]),
		},
	},
	"stream": {
		reads: do("XRANGE $ - +", "XINFO GROUPS $", "XINFO STREAM $ FULL COUNT 0"),
		changes: do("XGROUP CREATE $ another 0", "XGROUP SETID $ g 0-7", "XGROUP CREATECONSUMER $ g another",
			"XSETID $ "+lastID+" ENTRIESADDED 99999"),
		samples: []sample{
			sampleOf("never had entries", "stream", do("XGROUP CREATE $ g 0 MKSTREAM")),
			sampleOf("emptied", "stream", entries(8), deliveries, do("XTRIM $ MAXLEN 0")),
			sampleOf("small", "stream", entries(8), deliveries),
			sampleOf("many", "stream", entries(manyElements), deliveries, do("XADD $ 2-0 other "+longText+` "" `+oddBytes, "XSETID $ 9-9")),
			sampleOf("many, of which the last possible is pending and gone", "stream", entries(manyElements),
				do("XADD $ "+lastID+" f v", "XGROUP CREATE $ g 1-1098", "XREADGROUP GROUP g c STREAMS $ >", "XDEL $ "+lastID)),
			sampleOf("many, after a new start below what is pending", "stream",
				do("XADD $ 1-5 f v", "XADD $ 7-0 f v", "XGROUP CREATE $ g 0", "XREADGROUP GROUP g c STREAMS $ >", "XTRIM $ MAXLEN 0", "XSETID $ 0-0"),
				entries(manyElements)),
			sampleOf("many, after a new start below thousands that are pending", "stream", entries(3000),
				do("XGROUP CREATE $ g 0", "XREADGROUP GROUP g c STREAMS $ >", "XTRIM $ MAXLEN 0", "XSETID $ 0-1"), times(1500, "XADD $ 0-* field #")),
			sampleOf("few, but long", "stream", times(3, "XADD $ 1-# field "+strings.Repeat("x", 100_000)), do("XGROUP CREATE $ g 0")),
			sampleOf("small, with releases and messages", "stream", entries(8), deliveries, releasesAndMessages),
			sampleOf("many, with releases and messages", "stream", entries(manyElements), deliveries, releasesAndMessages),
		},
	},
	"MBbloom--": {
		reads:   do("BF.INFO $", "BF.MEXISTS $ 1 2 3 50 absent"),
		changes: do("BF.ADD $ another"),
		samples: []sample{
			sampleOf("no items", "raw", do("BF.RESERVE $ 0.01 10 NONSCALING")),
			sampleOf("layers", "raw", do("BF.RESERVE $ 0.0001 4 EXPANSION 3"), times(50, "BF.ADD $ #")),
			sampleOf("pieces", "raw", do("BF.RESERVE $ 0.001 100000"), times(50, "BF.ADD $ #")),
			sampleOf("layers in pieces", "raw", do("BF.RESERVE $ 0.001 20 EXPANSION 2000"), times(50, "BF.ADD $ #")),
		},
	},
}

const lastID = "18446744073709551615-18446744073709551615"

func entries(count int) []string { return times(count, "XADD $ 1-# field #") }

// deliveries leave two groups and an idle consumer. Of the pending entries one is trimmed, one deleted and one claimed.
var deliveries = do("XGROUP CREATE $ g 0", "XREADGROUP GROUP g c COUNT 6 STREAMS $ >", "XGROUP CREATECONSUMER $ g idle",
	"XGROUP CREATE $ late 1-2 ENTRIESREAD 2", "XREADGROUP GROUP late c COUNT 2 STREAMS $ >",
	"XCLAIM $ g other 0 1-2 RETRYCOUNT 5", "XACK $ g 1-5", "XTRIM $ MINID 1-2", "XDEL $ 1-4")

// releasesAndMessages follow deliveries. Of each kind, one is of an entry that is gone.
var releasesAndMessages = do("XNACK $ g FATAL IDS 3 1-6 1-4 1-3", "XCFGSET $ IDMP-MAXSIZE 2", "XADD $ 9999999999999-0 f v",
	"XADD $ IDMP p first * f v", "XADD $ IDMP p second * f v", "XADD $ IDMPAUTO p * f v", "XADD $ IDMP p second * f v",
	"XIDMPRECORD $ q first 9999999999999-0", "XDEL $ 9999999999999-2")

// Package severalkeys draws writes that each use keys of several slots, and the writes that feed them.
package severalkeys

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// keysPerKind is few, so that most commands find their keys.
const keysPerKind = 6

var (
	kinds       = []string{"string", "list", "set", "zset", "hash", "stream", "hll", "geo", "bloom"}
	placeholder = regexp.MustCompile(`<\w+>`)
)

// Forms returns the commands that Draw chooses from. A word such as <list> stands for a key of that
// kind, <any> for a key of any, <n> for a number, and <many> for enough of those to make a value large.
func Forms() []string {
	return []string{
		"SET <string> <n>", "SETRANGE <string> 300000 <n>", "RPUSH <list> <n> <n> <n> <n>", "RPUSH <list> <many>",
		"SADD <set> <n> <n> <n>", "SADD <set> <many>", "ZADD <zset> <n> <n> <n> <n> <n> <n>", "ZADD <zset> <many>",
		"HSET <hash> <n> <n>", "HSET <hash> <many>", "HSETEX <hash> EXAT 9000000000 FIELDS 1 <n> <n>", "PFADD <hll> <n> <n>", "PFADD <hll> <many>",
		"GEOADD <geo> <n> <n> <n>", "BF.ADD <bloom> <n>", "XADD <stream> 1-* f <n>", "XGROUP CREATE <stream> g 0 MKSTREAM", "EXPIREAT <any> 9000000000",

		"MSET <string> <n> <string> <n>", "MSETNX <string> <n> <string> <n>", "MSETEX 2 <string> <n> <string> <n> EXAT 9000000000",
		"DEL <any> <any>", "UNLINK <any> <any>", "RENAMENX <any> <any>", "COPY <any> <any>",
		"RENAME <string> <string>", "RENAME <list> <list>", "RENAME <set> <set>", "RENAME <zset> <zset>", "RENAME <hash> <hash>",
		"RENAME <stream> <stream>", "RENAME <bloom> <bloom>", "COPY <hash> <hash> REPLACE", "COPY <stream> <stream> REPLACE",
		"BITOP XOR <string> <string> <string>", "BITOP DIFF <string> <string> <string>", "BITOP ONE <string> <string> <string>",
		"PFMERGE <hll> <hll> <hll>", "PFCOUNT <hll> <hll>",
		"LMOVE <list> <list> LEFT RIGHT", "RPOPLPUSH <list> <list>", "BLMOVE <list> <list> RIGHT RIGHT 0.001", "BRPOPLPUSH <list> <list> 0.001",
		"BLPOP <list> <list> 0.001", "BRPOP <list> <list> 0.001", "LMPOP 2 <list> <list> LEFT COUNT 2", "BLMPOP 0.001 2 <list> <list> RIGHT",
		"SORT <set> STORE <list>", "SORT <list> BY nosort LIMIT 0 9 STORE <list>",
		"SMOVE <set> <set> <n>", "SUNIONSTORE <set> <set> <set>", "SINTERSTORE <set> <set> <set>", "SDIFFSTORE <set> <set> <set>",
		"ZUNIONSTORE <zset> 2 <zset> <set>", "ZINTERSTORE <zset> 2 <zset> <zset>", "ZDIFFSTORE <zset> 2 <zset> <zset>",
		"ZRANGESTORE <zset> <zset> 0 <n>", "ZRANGESTORE <zset> <zset> - + BYLEX",
		"ZMPOP 2 <zset> <zset> MIN", "BZMPOP 0.001 2 <zset> <zset> MAX", "BZPOPMIN <zset> <zset> 0.001", "BZPOPMAX <zset> <zset> 0.001",
		"GEOSEARCHSTORE <geo> <geo> FROMLONLAT 5 5 BYRADIUS 900 km", "GEORADIUS <geo> 5 5 900 km STORE <geo>",
		"GEORADIUSBYMEMBER <geo> <n> 900 km STOREDIST <zset>", "XREADGROUP GROUP g c COUNT 1 STREAMS <stream> <stream> > >",
		`EVAL "redis.call('SUNIONSTORE', KEYS[1], KEYS[2]) redis.call('LMOVE', KEYS[3], KEYS[4], 'LEFT', 'LEFT')" 4 <set> <set> <list> <list>`,
	}
}

// Keys returns all that the commands use.
func Keys() (keys []string) {
	for _, kind := range kinds {
		for i := range keysPerKind {
			keys = append(keys, fmt.Sprint(kind, i))
		}
	}
	return keys
}

// Draw returns a command, in the quoting of redis-cli. It may fail on a key that is missing or of another type.
func Draw(random *rand.Rand) string {
	forms := Forms()
	return placeholder.ReplaceAllStringFunc(forms[random.IntN(len(forms))], func(word string) string {
		switch kind := strings.Trim(word, "<>"); kind {
		case "n":
			return fmt.Sprint(random.IntN(10))
		case "many":
			numbers := make([]string, 2400)
			for i := range numbers {
				numbers[i] = fmt.Sprint(random.IntN(3000))
			}
			return strings.Join(numbers, " ")
		case "any":
			return fmt.Sprint(kinds[random.IntN(len(kinds))], random.IntN(keysPerKind))
		default:
			return fmt.Sprint(kind, random.IntN(keysPerKind))
		}
	})
}

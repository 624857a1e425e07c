package command_test

import (
	"regexp"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

//test:sequential
func TestGeoAnswersAsValkeyDoes(t *testing.T) {
	grammar{rules: map[string]string{
		"command": "GEOADD g [<if>] [CH] <point> <member> <point> <member>|GEOADD g <point> <member>|GEOPOS <key> <member> <member>|" +
			"GEOHASH <key> <member>|GEODIST <key> <member> <member> [<unit>]|ZRANGE out 0 -1|" +
			"GEOSEARCH <key> <from> <by> <pick> <with>|GEOSEARCHSTORE out <key> <from> <by> <pick> [STOREDIST]|" +
			"GEORADIUS <key> <point> <size> <unit> <pick> <tail>|GEORADIUSBYMEMBER <key> <member> <size> <unit> <pick> <tail>|" +
			"GEORADIUS_RO <key> <point> <size> <unit> <tail>|GEORADIUSBYMEMBER_RO <key> <member> <size> <unit> <with>",
		"from":   "FROMMEMBER <member>|FROMLONLAT <point>",
		"by":     "BYRADIUS <size> <unit>|BYBOX <size> <size> <unit>",
		"pick":   "|ASC|DESC|COUNT 3|COUNT 2 ANY|DESC COUNT 3 ANY",
		"with":   "[WITHDIST] [WITHHASH] [WITHCOORD]",
		"tail":   "<with>|<with>|STORE out|STORE other STOREDIST out",
		"point":  "13.<n><n> 38.<n><n>|-<n>.<n> <n>.<n>",
		"size":   "<n>|<n>0|<n>0",
		"unit":   "km|KM|mi|ft|m",
		"if":     "NX|XX",
		"member": "m<n>",
		"key":    "g|g|g|g|none",
	}, varying: regexp.MustCompile(`^(-ERR exactly one of BYRADIUS).*`)}.compare(t, nodetest.StartPeer(t, nodetest.Valkey))
}

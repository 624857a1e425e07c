package archive

import (
	"bytes"
	"strconv"
)

// A kind says how a logged command matters beyond the keys that it names.
type kind uint8

const (
	plain kind = iota
	// upkeep changes no data.
	upkeep
	selects
	beginsTransaction
	endsTransaction
	changesFunctions
	flushesAll
	flushesDB
	dropsSlots
	swaps
	// leavesDB may put a key in another database.
	leavesDB
)

// kinds is in lower case. A command with fewer words than it needs is plain, and fails when it is replayed.
var kinds = map[string]struct {
	kind  kind
	words int
}{
	"ping": {upkeep, 1}, "replconf": {upkeep, 1}, "publish": {upkeep, 1}, "spublish": {upkeep, 1}, "script": {upkeep, 1},
	"select": {selects, 2}, "multi": {beginsTransaction, 1}, "exec": {endsTransaction, 1}, "function": {changesFunctions, 2},
	"flushall": {flushesAll, 1}, "flushdb": {flushesDB, 1}, "holdfast": {dropsSlots, 3}, "swapdb": {swaps, 3},
	"move": {leavesDB, 3}, "copy": {leavesDB, 5},
}

func kindOf(args [][]byte) kind {
	var lower [8]byte
	name := args[0]
	if len(name) < len("ping") || len(name) > len(lower) {
		return plain
	}
	for i, letter := range name {
		lower[i] = letter | 0x20
	}
	if known := kinds[string(lower[:len(name)])]; len(args) >= known.words {
		return known.kind
	}
	return plain
}

func number(text []byte) int {
	n, _ := strconv.Atoi(string(text)) // A master logs only what it has understood.
	return max(n, 0)
}

// otherDB takes a MOVE or a COPY.
func otherDB(args [][]byte) (db int) {
	if len(args) == 3 {
		return number(args[2])
	}
	for i := 3; i+1 < len(args); i++ {
		if bytes.EqualFold(args[i], []byte("DB")) {
			db = number(args[i+1])
		}
	}
	return db
}

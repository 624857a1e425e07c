package check

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// places has the string of each, or the elements of its list with spaces between them.
type places [history.Places]string

func renames(ops []history.Op) verdict {
	return linearizable(ops, func(held places, op history.Op) (bool, places) {
		switch arg := history.ParsePlaced(op.Arg); op.Verb {
		case history.Write:
			held[arg.Places[0]] = arg.Text
			return true, held
		case history.Rename:
			from, to := arg.Places[0], arg.Places[1]
			if held[from] == "" {
				return op.Value == "0", held
			}
			held[from], held[to] = "", held[from]
			return op.Value == "1", held
		}
		return slices.Equal(op.Values, held[:]), held
	})
}

func pops(ops []history.Op) verdict {
	return linearizable(ops, func(lists places, op history.Op) (bool, places) {
		switch arg := history.ParsePlaced(op.Arg); op.Verb {
		case history.Push:
			for _, place := range arg.Places {
				lists[place] = strings.TrimSpace(lists[place] + " " + arg.Text)
			}
			return true, lists
		case history.Pop:
			for _, place := range arg.Places {
				if head, rest, _ := strings.Cut(lists[place], " "); head != "" {
					lists[place] = rest
					return op.Value == history.Placed{Places: []int{place}, Text: head}.String(), lists
				}
			}
			return op.Value == "", lists
		}
		return slices.Equal(op.Values, lists[:]), lists
	})
}

func highestStair(texts ...string) (highest int) {
	for _, text := range texts {
		stair, _ := strconv.Atoi(text) // Nil is 0.
		highest = max(highest, stair)
	}
	return highest
}

// stairs checks that once any client knows of a stair, each later read finds all those below it.
func stairs(ops []history.Op) (v verdict) {
	writes, reads := done(ops, history.Write, history.Unknown), done(ops, history.Read)
	for _, read := range reads {
		known, sent := 0, 0
		for _, write := range writes {
			if write.Call < read.Return {
				sent = max(sent, highestStair(write.Arg))
			}
			if write.Outcome == history.Done && write.Return < read.Call {
				known = max(known, highestStair(write.Arg))
			}
		}
		for _, earlier := range reads {
			if earlier.Return < read.Call {
				known = max(known, highestStair(earlier.Values...))
			}
		}
		for i, place := range history.ParsePlaced(read.Arg).Places {
			// next is the place's first stair that the read lacks.
			stair := highestStair(read.Values[i])
			next := stair + history.Places
			if stair == 0 {
				next = cmp.Or(place, history.Places)
			}
			switch {
			case stair > sent || stair != 0 && stair%history.Places != place:
				v.add(Phantom, "%s shows %q, though stair %d was not sent there", read, read.Values, stair)
			case next <= known:
				v.add(StaleRead, "%s shows %q, after stair %d was known", read, read.Values, known)
			case next <= highestStair(read.Values[:i]...):
				v.add(Reordered, "%s shows %q, which lacks stair %d", read, read.Values, next)
			}
		}
	}
	return v
}

package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// searchPatience bounds the search on one key, which can take exponential time.
const searchPatience = time.Minute

// linearizable looks for an order of the operations that their times and step allow. One
// of unknown outcome never returns, so it may come last, where it is as good as lost.
func linearizable[State comparable](ops []history.Op, step func(State, history.Op) (bool, State)) (v verdict) {
	end := slices.MaxFunc(ops, func(a, b history.Op) int { return cmp.Compare(a.Return, b.Return) }).Return + time.Millisecond
	var operations []porcupine.Operation
	rows := map[any]int{}
	for i, op := range ops {
		// Each row of the picture holds operations that do not overlap.
		var row any = op.Client
		returned := op.Return
		if op.Outcome == history.Unknown && op.Verb.Writes() {
			row, returned = &ops[i], end
		} else if op.Outcome != history.Done {
			continue
		}
		if _, known := rows[row]; !known {
			rows[row] = len(rows)
		}
		operations = append(operations, porcupine.Operation{ClientId: rows[row], Input: op, Call: int64(op.Call), Return: int64(returned), Metadata: op})
	}
	model := porcupine.Model{
		Init: func() any { return *new(State) },
		Step: func(state, input, _ any) (bool, any) { return step(state.(State), input.(history.Op)) },
		DescribeOperation: func(input, _ any) string {
			op := input.(history.Op)
			if op.Outcome == history.Unknown {
				op.Value = "?"
			}
			return fmt.Sprintf("%s(%s) → %s", op.Verb, op.Arg, op.Value)
		},
	}
	result, info := porcupine.CheckOperationsVerbose(model, operations, searchPatience)
	switch result {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		v.add(NotLinearizable, "no order explains %s", firstUnexplained(operations, info))
	default:
		v.add(Unchecked, "the search among %d operations took too long", len(operations))
	}
	v[0].Draw = func(page io.Writer, events []history.Event) error {
		for _, e := range events {
			info.AddAnnotations([]porcupine.Annotation{{Tag: e.What, Description: e.What, Start: int64(e.Begin), End: int64(e.End)}})
		}
		return porcupine.Visualize(model, info, page)
	}
	return v
}

// firstUnexplained returns the first operation to return of those that the longest order lacks.
func firstUnexplained(operations []porcupine.Operation, info porcupine.LinearizationInfo) history.Op {
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var rest []porcupine.Operation
	for i, operation := range operations {
		if !slices.Contains(longest, i) {
			rest = append(rest, operation)
		}
	}
	return slices.MinFunc(rest, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) }).Input.(history.Op)
}

// answers reports whether the client may have been told a value.
func answers(op history.Op, value string) bool {
	return op.Outcome == history.Unknown || op.Value == value
}

func register(ops []history.Op) verdict {
	// Writes of unknown outcome that nobody saw explain nothing, and would slow the search.
	seen := map[string]bool{}
	for _, op := range ops {
		seen[op.Value] = true
	}
	for i, op := range ops {
		if op.Outcome == history.Unknown && !seen[op.Arg] {
			ops[i].Outcome = history.Refused
		}
	}
	return linearizable(ops, func(value string, op history.Op) (bool, string) {
		return op.Verb == history.Write || answers(op, value), cmp.Or(op.Arg, value)
	})
}

func counter(ops []history.Op) verdict {
	// Increments of unknown outcome are all alike, so only one order of them needs trying.
	unknown := 0
	for i, op := range ops {
		if op.Outcome == history.Unknown && op.Verb == history.Increment {
			ops[i].Arg = strconv.Itoa(unknown)
			unknown++
		}
	}
	type state struct{ count, unknown int }
	return linearizable(ops, func(s state, op history.Op) (bool, state) {
		if op.Outcome == history.Unknown {
			return op.Arg == strconv.Itoa(s.unknown), state{s.count + 1, s.unknown + 1}
		}
		if op.Verb == history.Increment {
			s.count++
		}
		return cmp.Or(op.Value, "0") == strconv.Itoa(s.count), s
	})
}

func lock(ops []history.Op) verdict {
	return linearizable(ops, func(holder string, op history.Op) (bool, string) {
		switch {
		case op.Verb != history.Release:
			return answers(op, holder), cmp.Or(holder, op.Arg)
		case holder == op.Arg:
			return answers(op, "1"), ""
		}
		return answers(op, "0"), holder
	})
}

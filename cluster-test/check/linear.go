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

// An input is an operation as the search sees it. The zero input ends the history.
type input struct {
	history.Op
	// Writes of unknown outcome that are alike share a class, and are ranked by their calls.
	class, rank int
}

// operations gives a write of unknown outcome until after the end, where it is as good as lost.
func operations(ops []history.Op) (all []porcupine.Operation, classes int) {
	end := int64(slices.MaxFunc(ops, func(a, b history.Op) int { return cmp.Compare(a.Return, b.Return) }).Return + time.Millisecond)
	// Each row of the picture holds operations that do not overlap.
	rows, latest := map[any]int{}, map[string]input{}
	for i, op := range ops {
		in, row, returned := input{Op: op}, any(op.Client), int64(op.Return)
		if op.Outcome == history.Unknown && op.Verb.Writes() {
			request := fmt.Sprint(op.Verb, " ", op.Arg)
			if before, repeated := latest[request]; repeated {
				in.class, in.rank = before.class, before.rank+1
			} else {
				in.class = len(latest)
			}
			latest[request], row, returned = in, &ops[i], end
		} else if op.Outcome != history.Done {
			continue
		}
		if _, known := rows[row]; !known {
			rows[row] = len(rows)
		}
		all = append(all, porcupine.Operation{ClientId: rows[row], Input: in, Call: int64(op.Call), Return: returned, Metadata: op})
	}
	return append(all, porcupine.Operation{ClientId: len(rows), Input: input{}, Call: end, Return: end}), len(latest)
}

// model spares the search the orders that others can stand for. Before the end, a write of
// unknown outcome may come only where it changes something, and only after those like it.
func model[Value comparable](classes int, step func(Value, history.Op) (bool, Value)) porcupine.Model {
	type state struct {
		value Value
		// taken counts, in a rune for each class, the writes that have had their turn.
		taken string
		ended bool
	}
	return porcupine.Model{
		Init: func() any { return state{taken: string(make([]rune, classes))} },
		Step: func(current, next, _ any) (bool, any) {
			s, in := current.(state), next.(input)
			if s.ended || in.Verb == "" {
				return true, state{ended: true}
			}
			ok, value := step(s.value, in.Op)
			if in.Outcome == history.Unknown {
				taken := []rune(s.taken)
				ok = value != s.value && int(taken[in.class]) == in.rank
				taken[in.class]++
				s.taken = string(taken)
			}
			return ok, state{value: value, taken: s.taken}
		},
		DescribeState: func(s any) string { return fmt.Sprint(s.(state).value) },
		DescribeOperation: func(described, _ any) string {
			in := described.(input)
			if in.Verb == "" {
				return "end"
			} else if in.Outcome == history.Unknown {
				in.Value = "?"
			}
			return fmt.Sprintf("%s(%s) → %s", in.Verb, in.Arg, in.Value)
		},
	}
}

// linearizable looks for an order of the operations that their times allow. step says
// whether a value explains an operation's result, and what the operation makes of it.
func linearizable[Value comparable](ops []history.Op, step func(Value, history.Op) (bool, Value)) (v verdict) {
	operations, classes := operations(ops)
	model := model(classes, step)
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
	return slices.MinFunc(rest, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) }).Input.(input).Op
}

func register(ops []history.Op) verdict {
	// Writes of unknown outcome that nobody saw explain nothing, and would slow the search.
	seen := map[string]bool{}
	for _, op := range ops {
		seen[op.Value] = true
	}
	for i, op := range ops {
		if op.Outcome == history.Unknown && op.Verb != history.Delete && !seen[op.Arg] {
			ops[i].Outcome = history.Refused
		}
	}
	return linearizable(ops, stepRegister)
}

func stepRegister(value string, op history.Op) (bool, string) {
	switch op.Verb {
	case history.Delete:
		return op.Value == value, ""
	case history.Acquire:
		return op.Value == value, cmp.Or(value, op.Arg)
	}
	return op.Verb == history.Write || op.Value == value, cmp.Or(op.Arg, value)
}

func counter(ops []history.Op) verdict {
	return linearizable(ops, func(count int, op history.Op) (bool, int) {
		if op.Verb == history.Increment {
			count++
		}
		return cmp.Or(op.Value, "0") == strconv.Itoa(count), count
	})
}

func lock(ops []history.Op) verdict {
	return linearizable(ops, func(holder string, op history.Op) (bool, string) {
		switch {
		case op.Verb != history.Release:
			return op.Value == holder, cmp.Or(holder, op.Arg)
		case holder == op.Arg:
			return op.Value == "1", ""
		}
		return op.Value == "0", holder
	})
}

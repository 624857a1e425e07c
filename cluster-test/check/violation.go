package check

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// A Kind is a way to break a promise.
type Kind string

// The kinds.
const (
	NotLinearizable Kind = "not-linearizable"
	// LostWrite is an acknowledged write that is gone, and UndoneRead one that is gone after a client saw it.
	LostWrite  Kind = "lost-write"
	UndoneRead Kind = "undone-read"
	StaleRead  Kind = "stale-read"
	// Phantom is the effect of a write that was refused or never sent, and Duplicate a second effect of one.
	Phantom   Kind = "phantom"
	Duplicate Kind = "duplicate"
	Reordered Kind = "reordered"
	// Missed is what a scan or a subscriber should have got.
	Missed Kind = "missed"
	// Torn is a transaction or script that did not run as one.
	Torn            Kind = "torn"
	UnexpectedReply Kind = "unexpected-reply"
	NoProgress      Kind = "no-progress"
	// Leftover is a reservation or a decision that outlasts its clients.
	Leftover Kind = "leftover"
	// Unchecked is a history on which no verdict was reached.
	Unchecked Kind = "unchecked"
)

// A Violation is the first broken promise of one kind, on one key.
type Violation struct {
	Workload history.Workload
	Key      string
	Kind     Kind
	Detail   string
	// Draw, if set, writes porcupine's picture of the key's history as a web page.
	Draw func(page io.Writer, events []history.Event) error
}

func (v Violation) String() string {
	return fmt.Sprintf("%s %s: %s: %s", v.Workload, v.Kind, v.Key, v.Detail)
}

// A verdict collects the violations on one key.
type verdict []Violation

func (v *verdict) add(kind Kind, format string, args ...any) {
	if !slices.ContainsFunc(*v, func(other Violation) bool { return other.Kind == kind }) {
		*v = append(*v, Violation{Kind: kind, Detail: fmt.Sprintf(format, args...)})
	}
}

// checkers each take the operations on one key, ordered by their calls.
var checkers = map[history.Workload]func([]history.Op) verdict{
	history.Register:  register,
	history.Counter:   counter,
	history.Lock:      lock,
	history.Set:       set,
	history.MultiBank: bank,
	history.LuaBank:   bank,
	history.Queue:     queue,
	history.Pipeline:  pipeline,
	history.Watch:     counter,
	history.Scan:      scan,
	history.Channel:   channel,

	history.CrossBank:  bank,
	history.CrossQueue: queue,
	history.CrossWatch: counter,
	history.Twins:      counter,
	history.Pops:       pops,
	history.Renames:    renames,
	history.Stairs:     stairs,
}

// History judges operations. It needs all that were ever made on their keys.
func History(ops []history.Op) (violations []Violation) {
	byKey := map[string][]history.Op{}
	for _, op := range ops {
		byKey[op.Key] = append(byKey[op.Key], op)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		ops := byKey[key]
		slices.SortStableFunc(ops, func(a, b history.Op) int { return int(a.Call - b.Call) })
		var found verdict
		if i := slices.IndexFunc(ops, func(op history.Op) bool { return op.Outcome == history.Unexpected }); i >= 0 {
			found.add(UnexpectedReply, "%s", ops[i])
		} else {
			found = checkers[ops[0].Workload](ops)
		}
		for _, violation := range found {
			violation.Workload, violation.Key = ops[0].Workload, key
			violations = append(violations, violation)
		}
	}
	return violations
}

// Progress names each workload of some routes that has changed nothing with a request sent after a moment.
func Progress(ops []history.Op, since time.Duration, crossing bool, routes ...history.Route) (violations []Violation) {
	for _, route := range routes {
		for _, workload := range route.Workloads(crossing) {
			if !slices.ContainsFunc(ops, func(op history.Op) bool {
				return op.Route == route && op.Workload == workload && op.Call >= since && advances(op)
			}) {
				violations = append(violations, Violation{Workload: workload, Key: string(route), Kind: NoProgress, Detail: fmt.Sprintf("nothing since %.3fs", since.Seconds())})
			}
		}
	}
	return violations
}

// advances counts only the last step of a lock's or a queue's cycle.
func advances(op history.Op) bool {
	switch op.Verb {
	case history.Acquire, history.Push:
		return false
	case history.Release, history.Transfer, history.Rename:
		return op.Outcome == history.Done && op.Value == "1"
	case history.Pop, history.Move:
		return op.Outcome == history.Done && op.Value != ""
	case history.Read:
		// Direct clients only read these.
		return op.Outcome == history.Done && op.Workload == history.Twins && op.Route == history.Direct
	case history.Survey:
		return op.Outcome == history.Done && op.Workload == history.Scan
	}
	return op.Outcome == history.Done && op.Verb.Writes()
}

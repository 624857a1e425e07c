package check

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// queue checks that each element is in one place: with a consumer, in the journal or in the queue.
func queue(ops []history.Op) (v verdict) {
	survey, ok := lastSurvey(ops, &v)
	if !ok {
		return v
	}
	pushes, kept := byArg(ops, history.Push), slices.Concat(survey.Journal, survey.Values)
	inOrder(kept, pushes, &v)
	var moved []string
	var unanswered []history.Op
	for _, op := range ops {
		switch {
		case op.Verb == history.Pop && op.Outcome == history.Unknown:
			unanswered = append(unanswered, op)
		case op.Value == "":
		case op.Verb == history.Pop:
			kept = append(kept, op.Value)
		case op.Verb == history.Move:
			if moved = append(moved, op.Value); !slices.Contains(survey.Journal, op.Value) {
				v.add(LostWrite, "the journal lacks %s", op)
			}
		}
	}
	accountFor(moved, pushes, &v)
	present := accountFor(kept, pushes, &v)

	// Each element that is gone needs an unanswered pop of its own, sent while it could be at the head.
	gone := slices.DeleteFunc(done(ops, history.Push), func(push history.Op) bool { return present[push.Arg] })
	deadlines := map[string]time.Duration{}
	for _, push := range gone {
		deadlines[push.Arg] = takenBy(push, ops, pushes, survey)
	}
	slices.SortStableFunc(gone, func(a, b history.Op) int { return cmp.Compare(deadlines[a.Arg], deadlines[b.Arg]) })
	for i, push := range gone {
		if i >= len(unanswered) || unanswered[i].Call > deadlines[push.Arg] {
			v.add(LostWrite, "no pop can have taken %s", push)
		}
	}
	return v
}

// takenBy returns when an element must have left: before a pop found the queue empty, or
// got a younger one. It is negative if an older one never left.
func takenBy(push history.Op, ops []history.Op, pushes map[string]history.Op, survey history.Op) time.Duration {
	for _, element := range survey.Values {
		if other := pushes[element]; other.Outcome == history.Done && other.Return < push.Call {
			return -1
		}
	}
	deadline := time.Duration(math.MaxInt64)
	for _, pop := range done(ops, history.Pop) {
		if pop.Value == "" && pop.Call > push.Return || pushes[pop.Value].Call > push.Return {
			deadline = min(deadline, pop.Return)
		}
	}
	return deadline
}

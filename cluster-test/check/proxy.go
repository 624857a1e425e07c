package check

import (
	"slices"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// Excuses are the reasons for which a proxy may close a client in one round.
type Excuses struct {
	// Loss says that a shard has recorded one.
	Loss bool
	// Killed and Drained say that the second proxy got SIGKILL or SIGTERM.
	Killed, Drained bool
}

// JudgeClosings returns the operations, with an unknown outcome left to a proxy's clients only where that is excused.
func JudgeClosings(ops []history.Op, excuses Excuses) []history.Op {
	ops = slices.Clone(ops)
	for i, op := range ops {
		switch second := op.Route == history.SecondProxy; {
		case op.Route == history.Direct, op.Outcome != history.Unknown:
		case excuses.Loss, second && excuses.Killed:
		case second && excuses.Drained:
			// What got no reply has not run.
			ops[i].Outcome = history.Refused
		default:
			ops[i].Outcome = history.Unexpected
		}
	}
	return ops
}

// pipeline runs the operations on a register in the order in which they were sent.
func pipeline(ops []history.Op) (v verdict) {
	possible := map[string]bool{"": true}
	for _, op := range ops {
		next := map[string]bool{}
		for before := range possible {
			explains, after := stepRegister(before, op)
			if op.Outcome != history.Done {
				next[before] = true
			}
			if op.Outcome == history.Unknown || op.Outcome == history.Done && explains {
				next[after] = true
			}
		}
		if possible = next; len(possible) == 0 {
			v.add(NotLinearizable, "the commands before it do not explain %s", op)
			break
		}
	}
	return v
}

// scan allows an element to come twice, as Redis does.
func scan(ops []history.Op) (v verdict) {
	for _, survey := range done(ops, history.Survey) {
		if found := len(slices.Compact(slices.Sorted(slices.Values(survey.Values)))); found != history.Scanned {
			v.add(Missed, "%s found %d of %d", survey, found, history.Scanned)
		}
	}
	return v
}

// channel checks that no client hears a message twice, even on two connections, and that each connection hears all, in order, while it lives.
func channel(ops []history.Op) (v verdict) {
	heard := map[int][]string{}
	for _, listen := range done(ops, history.Listen, history.Unknown) {
		heard[listen.Client] = append(heard[listen.Client], listen.Values...)
	}
	for _, messages := range heard {
		accountFor(messages, byArg(ops, history.Publish), &v)
	}
	for _, listen := range done(ops, history.Listen, history.Unknown) {
		hearsInOrder(listen, done(ops, history.Publish), &v)
	}
	return v
}

// hearsInOrder takes the messages of one publisher. A subscriber that was closed may lack the last ones.
func hearsInOrder(listen history.Op, published []history.Op, v *verdict) {
	later := len(listen.Values)
	for _, publish := range slices.Backward(published) {
		switch at := slices.Index(listen.Values, publish.Arg); {
		case at > later:
			v.add(Reordered, "%s heard %s after a later message", listen, publish)
		case at >= 0:
			later = at
		case publish.Call > listen.Call && (later < len(listen.Values) || listen.Outcome == history.Done && publish.Return < listen.Return):
			v.add(Missed, "%s did not hear %s", listen, publish)
		}
	}
}

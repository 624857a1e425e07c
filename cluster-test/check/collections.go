package check

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// byArg indexes the operations with one verb.
func byArg(ops []history.Op, verb history.Verb) map[string]history.Op {
	index := map[string]history.Op{}
	for _, op := range done(ops, verb, history.Unknown) {
		index[op.Arg] = op
	}
	return index
}

// done returns the operations with a verb that are done, or have one of some other outcomes.
func done(ops []history.Op, verb history.Verb, others ...history.Outcome) []history.Op {
	return slices.DeleteFunc(slices.Clone(ops), func(op history.Op) bool {
		return op.Verb != verb || op.Outcome != history.Done && !slices.Contains(others, op.Outcome)
	})
}

// lastSurvey returns the survey that was sent after all else had returned.
func lastSurvey(ops []history.Op, v *verdict) (history.Op, bool) {
	last := ops[len(ops)-1]
	ok := last.Verb == history.Survey && last.Outcome == history.Done &&
		!slices.ContainsFunc(ops[:len(ops)-1], func(op history.Op) bool { return op.Return > last.Call })
	if !ok {
		v.add(Unchecked, "the history does not end in a survey")
	}
	return last, ok
}

// accountFor counts elements, each of which one write may have put there once.
func accountFor(elements []string, writes map[string]history.Op, v *verdict) map[string]bool {
	present := map[string]bool{}
	for _, element := range elements {
		if _, written := writes[element]; !written {
			v.add(Phantom, "%q is there, though its write was refused or never sent", element)
		}
		if present[element] {
			v.add(Duplicate, "%q is there twice", element)
		}
		present[element] = true
	}
	return present
}

// inOrder checks that no element comes after one whose write was sent once its own was done.
func inOrder(elements []string, writes map[string]history.Op, v *verdict) {
	var latest history.Op
	for _, element := range elements {
		write := writes[element]
		if write.Outcome == history.Done && write.Return < latest.Call {
			v.add(Reordered, "%s comes after %s", write, latest)
		}
		if write.Call > latest.Call {
			latest = write
		}
	}
}

// set checks that an element stays, from the moment that any client knows of it.
func set(ops []history.Op) (v verdict) {
	if _, ok := lastSurvey(ops, &v); !ok {
		return v
	}
	adds, witnesses := byArg(ops, history.Add), map[string]*history.Op{}
	for i, op := range ops {
		shown := op.Values
		if op.Outcome == history.Done && (op.Verb == history.Add || op.Verb == history.Has && op.Value == "1") {
			shown = []string{op.Arg}
		}
		for _, element := range shown {
			if first := witnesses[element]; first == nil || op.Return < first.Return {
				witnesses[element] = &ops[i]
			}
		}
	}
	var present map[string]bool
	for _, survey := range done(ops, history.Survey) {
		present = accountFor(survey.Values, adds, &v)
		for element, witness := range witnesses {
			if witness.Return >= survey.Call || present[element] {
				continue
			}
			if add := adds[element]; add.Outcome == history.Done {
				v.add(LostWrite, "%s is missing from %s", add, survey)
			} else {
				v.add(UndoneRead, "%q was shown by %s, and is missing from %s", element, witness, survey)
			}
		}
	}
	for _, look := range done(ops, history.Has) {
		if witness := witnesses[look.Arg]; look.Value != "1" && present[look.Arg] && witness.Return < look.Call {
			v.add(StaleRead, "%s, after %s", look, witness)
		}
	}
	return v
}

type balances [history.Accounts]int

func parseBalances(values []string) (b balances, ok bool) {
	for i := 0; i < len(b) && len(values) == len(b); i++ {
		var err error
		if b[i], err = strconv.Atoi(cmp.Or(values[i], "0")); err != nil {
			return b, false
		}
	}
	return b, len(values) == len(b)
}

// bank replays the journal, and checks that each read shows a state that the bank was in at the time.
func bank(ops []history.Op) (v verdict) {
	survey, ok := lastSurvey(ops, &v)
	if !ok {
		return v
	}
	transfers := byArg(slices.DeleteFunc(slices.Clone(ops), func(op history.Op) bool { return op.Value == "0" }), history.Transfer)
	entered := accountFor(survey.Journal, transfers, &v)
	inOrder(survey.Journal, transfers, &v)
	for entry, transfer := range transfers {
		if transfer.Outcome == history.Done && !entered[entry] {
			v.add(LostWrite, "the journal lacks %s", transfer)
		}
	}
	states := make([]balances, 1)
	for i, entry := range survey.Journal {
		p, _ := history.ParsePayment(entry) // Anything else is a phantom, and moves nothing.
		next := states[i]
		next[p.From] -= p.Amount
		next[p.To] += p.Amount
		if states = append(states, next); survey.Workload == history.LuaBank && next[p.From] < -history.Overdraft {
			v.add(Torn, "%s passed the overdraft", transfers[entry])
		}
	}
	if final, ok := parseBalances(survey.Values); !ok || final != states[len(states)-1] {
		v.add(Torn, "the balances are %q, but the journal gives %v", survey.Values, states[len(states)-1])
	}
	for _, read := range done(ops, history.Read) {
		oldest := 0
		for i, entry := range survey.Journal {
			if transfer := transfers[entry]; transfer.Outcome == history.Done && transfer.Return < read.Call {
				oldest = i + 1
			}
		}
		audit(read, states, oldest, &v)
	}
	return v
}

func audit(read history.Op, states []balances, oldest int, v *verdict) {
	shown, ok := parseBalances(read.Values)
	total := 0
	for _, balance := range shown {
		total += balance
	}
	switch {
	case !ok || total != 0:
		v.add(Torn, "%s shows %q", read, read.Values)
	case !slices.Contains(states, shown):
		v.add(UndoneRead, "%s shows %v, which the journal never gives", read, shown)
	case !slices.Contains(states[oldest:], shown):
		v.add(StaleRead, "%s shows %v, from before entry %d of the journal", read, shown, oldest)
	}
}

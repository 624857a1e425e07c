package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// parse reads operations that are parted by ";", each as "verb arg = result". The result
// is "?" if unknown, "!" if refused, and "values / journal" for a survey. One follows the
// other, but a leading "&" makes it overlap the one before. A payment's fields are parted by ",", and "_" is nil.
func parse(workload history.Workload, text string) (ops []history.Op) {
	words := func(text string) (words []string) {
		for _, word := range strings.Fields(text) {
			words = append(words, strings.NewReplacer(",", " ", "_", "").Replace(word))
		}
		return words
	}
	for i, line := range strings.Split(text, ";") {
		op := history.Op{Workload: workload, Key: "key", Client: i, Outcome: history.Done, Call: time.Duration(10 * i), Return: time.Duration(10*i + 5)}
		line, overlaps := strings.CutPrefix(strings.TrimSpace(line), "&")
		if overlaps {
			op.Call = ops[i-1].Call
		}
		request, result, _ := strings.Cut(line, "=")
		asked := append(words(request), "")
		op.Verb, op.Arg, result = history.Verb(asked[0]), asked[1], strings.TrimSpace(result)
		values, journal, _ := strings.Cut(result, "/")
		switch {
		case strings.HasSuffix(result, "?"):
			op.Outcome, op.Values = history.Unknown, words(strings.TrimSuffix(result, "?"))
		case result == "!":
			op.Outcome = history.Refused
		case result == "ERR":
			op.Outcome = history.Unexpected
		case op.Verb == history.Survey || op.Verb == history.Listen || op.Verb == history.Read && readsSeveral(workload):
			op.Values, op.Journal = words(values), words(journal)
		default:
			op.Value = result
		}
		ops = append(ops, op)
	}
	return ops
}

func readsSeveral(workload history.Workload) bool {
	return slices.Contains([]history.Workload{history.MultiBank, history.LuaBank, history.Pops, history.Renames, history.Stairs}, workload)
}

func TestCheckersTellGoodHistoriesFromBad(t *testing.T) {
	const good = Kind("")
	for workload, cases := range map[history.Workload]map[string]Kind{
		history.Register: {
			"read; write a; read = a; swap b = a; read = b":      good,
			"write a; write b; &read = a":                        good,
			"write a; write b = ?; read = a; read = a; read = b": good,
			"write a; swap b = ?; write c = ?; read = a":         good,
			"write a; read = ?; write b = !; read = a":           good,
			"write a; write b; read = a":                         NotLinearizable,
			"write a; read":                                      NotLinearizable,
			"write a; write b = ?; read = b; read = a":           NotLinearizable,
			"write a; write b = !; read = b":                     NotLinearizable,
			"write a; swap b = a; &swap c = a":                   NotLinearizable,
			"read = a; write a = ?":                              NotLinearizable,
			"write a = ERR":                                      UnexpectedReply,
		},
		history.Counter: {
			"read; increment = 1; increment = 3; &increment = 2":              good,
			"increment = ?; increment = ?; increment = 1; read = 2; read = 3": good,
			"increment = 1; increment = 1":                                    NotLinearizable,
			"increment = ?; read = 2":                                         NotLinearizable,
			"increment = ?; read = 1; read":                                   NotLinearizable,
			"increment = !; increment = 2":                                    NotLinearizable,
		},
		history.Lock: {
			"acquire a; acquire b = a; release b = 0; release a = 1; acquire b; read = b": good,
			"acquire a = ?; acquire a = a; release a = ?; acquire b":                      good,
			"acquire a; &acquire b":                   NotLinearizable,
			"acquire a; release a = 0":                NotLinearizable,
			"acquire a; release a = 1; acquire b = a": NotLinearizable,
			"acquire a; release b = 1":                NotLinearizable,
		},
		history.Set: {
			"add a; add b = ?; add c = ?; add d = !; has b = 0; has b = 1; survey = a b": good,
			"add a; &has a = 0; survey = a; add b; survey = a b":                         good,
			"add a; add b; survey = b":                                                   LostWrite,
			"add a; survey; survey = a":                                                  LostWrite,
			"add a = ?; has a = 1; survey":                                               UndoneRead,
			"add a = ?; survey = a; survey":                                              UndoneRead,
			"add a; has a = 0; survey = a":                                               StaleRead,
			"add a = !; survey = a":                                                      Phantom,
			"add a; survey = ?":                                                          Unchecked,
		},
		history.MultiBank: {
			"read = 0 0 0 0; transfer 0,1,30,a = 1; transfer 1,2,5,b = ?; read = -30 30 0 0; survey = -30 25 5 0 / 0,1,30,a 1,2,5,b": good,
			"transfer 0,1,5,a = 1; survey = 0 0 0 0":                                          LostWrite,
			"transfer 0,1,5,a = 1; survey = -5 0 0 0 / 0,1,5,a":                               Torn,
			"transfer 0,1,5,a = 1; &read = -5 0 0 0; survey = -5 5 0 0 / 0,1,5,a":             Torn,
			"transfer 0,1,5,a = 1; read = 0 0 0 0; survey = -5 5 0 0 / 0,1,5,a":               StaleRead,
			"transfer 0,1,5,a = ?; read = -5 5 0 0; survey = 0 0 0 0":                         UndoneRead,
			"transfer 0,1,5,a = ?; survey = -10 10 0 0 / 0,1,5,a 0,1,5,a":                     Duplicate,
			"transfer 0,1,5,a = !; survey = -5 5 0 0 / 0,1,5,a":                               Phantom,
			"transfer 0,1,5,a = 1; transfer 0,1,1,b = 1; survey = -6 6 0 0 / 0,1,1,b 0,1,5,a": Reordered,
		},
		history.LuaBank: {
			"transfer 0,1,20,a = 1; transfer 0,1,1,b = 0; survey = -20 20 0 0 / 0,1,20,a": good,
			"transfer 0,1,21,a = 1; survey = -21 21 0 0 / 0,1,21,a":                       Torn,
			"transfer 0,1,5,a = 0; survey = -5 5 0 0 / 0,1,5,a":                           Phantom,
		},
		history.Queue: {
			"pop; push a; push b; push c = ?; push d; pop = a; pop = ?; survey = d": good,
			"push a; push b; push c; move = a; move = ?; survey = c / a b":          good,
			"push a; push b; pop = ?; survey":                                       LostWrite,
			"push a; push b; pop = b; pop = ?; survey":                              LostWrite,
			"push a; pop; pop = ?; survey":                                          LostWrite,
			"push a; push b; pop = ?; survey = a":                                   LostWrite,
			"push a; move = ?; survey":                                              LostWrite,
			"push a = ?; move = a; survey":                                          LostWrite,
			"push a; pop = a; pop = a; survey":                                      Duplicate,
			"push a; pop = a; survey = a":                                           Duplicate,
			"push a; move = a; move = a; survey = / a":                              Duplicate,
			"push a = !; pop = a; survey":                                           Phantom,
			"push a; push b; move = b; survey = a / b":                              Reordered,
		},
	} {
		for text, want := range cases {
			var got []Kind
			for _, violation := range History(parse(workload, text)) {
				got = append(got, violation.Kind)
			}
			if want == good && len(got) > 0 || want != good && !slices.Equal(got, []Kind{want}) {
				t.Errorf("%s: %s: got %q, want %q", workload, text, got, want)
			}
		}
	}
}

func TestManyUnknownOutcomesStillGetAVerdict(t *testing.T) {
	var writes string
	for i := range 100 {
		writes += fmt.Sprintf("write %d = ?;", i)
	}
	for workload, text := range map[history.Workload]string{
		history.Counter:  strings.Repeat("increment = ?;", 100) + "read = 50; read = 49",
		history.Lock:     strings.Repeat("acquire a = ?; acquire b = ?; release a = ?; release b = ?;", 20) + "acquire c; read = a",
		history.Register: writes + "read = 50; read",
	} {
		if got := History(parse(workload, text)); len(got) != 1 || got[0].Kind != NotLinearizable {
			t.Errorf("%s: got %v", workload, got)
		}
	}
}

func TestProgressNeedsAChangeInEveryWorkload(t *testing.T) {
	for _, c := range []struct {
		workload      history.Workload
		idle, advance string
	}{
		{history.Register, "read; write a = ?; write b = !", "write c"},
		{history.Lock, "acquire a = b; release a = 0", "release b = 1"},
		{history.LuaBank, "transfer 0,1,30,a = 0", "transfer 0,1,3,a = 1"},
		{history.Queue, "push a; pop", "pop = a"},
	} {
		stalled := func(text string, since time.Duration) bool {
			return slices.ContainsFunc(Progress(parse(c.workload, text), since, false, history.Direct), func(v Violation) bool { return v.Workload == c.workload })
		}
		if !stalled(c.idle, 0) || stalled(c.advance, 0) || !stalled(c.advance, time.Second) {
			t.Errorf("%s: %q must be no progress, and %q must be, unless it came too early", c.workload, c.idle, c.advance)
		}
	}
}

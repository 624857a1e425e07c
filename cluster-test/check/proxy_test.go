package check

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

func TestProxiedCheckersTellGoodHistoriesFromBad(t *testing.T) {
	var elements string
	for i := 1; i < history.Scanned; i++ {
		elements += fmt.Sprint(" ", i)
	}
	for workload, cases := range map[history.Workload]map[string][]Kind{
		history.Pipeline: {
			"read; &acquire a; &acquire b = a; &swap c = a; &delete = c; &delete": nil,
			"swap a = ?; &swap b = ?; read = a; swap c = !; read = a":             nil,
			"read = a; &swap a":                            {NotLinearizable},
			"swap a; acquire b; &delete = a":               {NotLinearizable},
			"swap a = ?; &swap b = ?; read = a; read = b ": {NotLinearizable},
		},
		history.Scan: {
			"survey = ?; survey = 0 1" + elements: nil,
			"survey = 1" + elements:               {Missed},
		},
		history.Pops: {
			"push 01:a; push 13:b; pop 3210: = 3:b; pop 2310: = 1:a; read = a b _ _": nil,
			"pop 0123:; push 01:a; pop 1023: = ?; read = a _ _ _":                    nil,
			"push 01:a; pop 1023: = 0:a":                                             {NotLinearizable},
			"push 01:a; pop 1023:":                                                   {NotLinearizable},
			"push 01:a; pop 1023: = 1:a; read = _ _ _ _":                             {NotLinearizable},
		},
		history.Renames: {
			"write 0:a; rename 01: = 1; rename 02: = 0; rename 13: = ?; read = _ _ _ a": nil,
			"write 0:a; rename 01: = ?; read = a a _ _":                                 {NotLinearizable},
			"write 0:a; rename 01: = ?; read = _ _ _ _":                                 {NotLinearizable},
			"write 0:a; rename 01: = 0":                                                 {NotLinearizable},
		},
		history.Stairs: {
			"write 6; &read 0123: = _ 1 6 3; write 9 = ?; read 3210: = 7 6 5 8": nil,
			"write 6; &read 1230: = 5 2 3 _":                                    {Reordered},
			"write 6; &read 2103: = 2 _ _ _":                                    {Reordered},
			"write 6; read 0123: = 4 5 2 3":                                     {StaleRead},
			"write 6 = ?; read 0123: = 4 5 6 3; read 0123: = 4 1 2 3":           {StaleRead},
			"write 3; write 6 = !; read 0123: = 4 1 2 3":                        {Phantom},
		},
		history.Channel: {
			"listen = a b; publish a; publish b; publish c = ?": nil,
			"listen = a ?; publish a; publish b":                nil,
			"publish a; listen = b; publish b":                  nil,
			"listen = b ?; publish a; publish b":                {Missed},
			"listen = b a; publish a; publish b":                {Reordered},
			"listen = b; publish a; publish b":                  {Missed},
			"listen = a; publish a; publish b":                  {Missed},
			"listen = a a; publish a":                           {Duplicate},
			"listen = a ?; listen = a; publish a":               {Duplicate},
			"listen = a b; publish a; publish b = !":            {Phantom},
		},
	} {
		for text, want := range cases {
			ops := parse(workload, text)
			for i := range ops {
				if ops[i].Client = 0; ops[i].Verb == history.Listen {
					ops[i].Return = time.Hour
				}
			}
			var got []Kind
			for _, violation := range History(ops) {
				got = append(got, violation.Kind)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: %.80s: got %q, want %q", workload, text, got, want)
			}
		}
	}
}

func TestAProxyNeedsAnExcuseToCloseAClient(t *testing.T) {
	for excuses, want := range map[Excuses]string{
		{}:              "unknown unexpected unexpected",
		{Loss: true}:    "unknown unknown unknown",
		{Killed: true}:  "unknown unexpected unknown",
		{Drained: true}: "unknown unexpected refused",
	} {
		ops := parse(history.Counter, "increment = ?; increment = ?; increment = ?")
		ops[1].Route, ops[2].Route = history.LivingProxy, history.SecondProxy
		if ops = JudgeClosings(ops, excuses); fmt.Sprint(ops[0].Outcome, " ", ops[1].Outcome, " ", ops[2].Outcome) != want {
			t.Errorf("%+v: got %v, want %s", excuses, ops, want)
		}
	}
}

func TestAProxyNeedsAnExcuseToCloseASubscriber(t *testing.T) {
	ops := parse(history.Channel, "listen = ?")
	ops[0].Route = history.LivingProxy
	for excuses, want := range map[Excuses]history.Outcome{{}: history.Unexpected, {Loss: true}: history.Unknown} {
		if got := JudgeClosings(ops, excuses)[0].Outcome; got != want {
			t.Errorf("%+v: got %v, want %v", excuses, got, want)
		}
	}
}

func TestProgressOnOneRouteDoesNotCountForAnother(t *testing.T) {
	ops := parse(history.Counter, "increment = 1")
	if len(Progress(ops, 0, false, history.SecondProxy)) != 1 {
		t.Error("a direct client stands in for the proxy's")
	}
	if ops[0].Route = history.SecondProxy; Progress(ops, 0, false, history.SecondProxy) != nil {
		t.Error("the proxy's client does not count")
	}
}

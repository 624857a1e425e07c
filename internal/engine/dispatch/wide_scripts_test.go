package dispatch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestWideScriptsStayBoundedAndLoseNoSlotsForADay(t *testing.T) {
	type run struct {
		at    time.Time
		id    message.ScriptID
		slots [2]slots.Slot
	}
	var wide WideScripts
	var runs []run
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	for range 4000 {
		now = now.Add(time.Duration(random.IntN(150)) * time.Second)
		// Half of the runs are of one script, and the others are of more than are told apart.
		r := run{now, message.ScriptID{Name: fmt.Sprint(random.IntN(2) * random.IntN(1000))}, [2]slots.Slot{slots.Slot(random.IntN(9)), slots.Slot(9 + random.IntN(99))}}
		wide.add(now, r.id, []message.ScriptKey{{Slot: r.slots[0]}, {Slot: r.slots[1]}})
		runs = append(runs, r)
	}
	scripts := wide.Recall(now).Scripts
	for _, r := range runs {
		if now.Sub(r.at) <= message.ScriptMemory && !slices.ContainsFunc(scripts, func(s message.WideScript) bool {
			return (s.ScriptID == r.id || s.Name == "") && (s.Unpaired.Has(r.slots[0]) && s.Unpaired.Has(r.slots[1]) ||
				slices.ContainsFunc(s.Pairs, func(p [2]message.ScriptKey) bool { return r.slots == [2]slots.Slot{p[0].Slot, p[1].Slot} }))
		}) {
			t.Fatalf("%v is forgotten", r)
		}
	}
	if len(wide.previous) != maxWideScripts+1 || slices.ContainsFunc(scripts, func(s message.WideScript) bool { return len(s.Pairs) > maxKeyPairs }) {
		t.Errorf("a period has %d scripts, or one has too many pairs", len(wide.previous))
	}
	if left := wide.Recall(now.Add(2 * message.ScriptMemory)).Scripts; len(left) > 0 {
		t.Errorf("%d scripts are left after two days", len(left))
	}
}

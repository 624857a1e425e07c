package slotfilter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/severalkeys"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestEveryWriteOfSeveralKeysIsInTheLoad(t *testing.T) {
	for _, spec := range nodetest.Start(t).Engine.Table.All() {
		several := len(spec.Keys) > 1 || len(spec.Keys) == 1 && (spec.Keys[0].Last != 0 || spec.Keys[0].Counted)
		// MIGRATE logs a DEL.
		if !several || !spec.Flags.Has(dispatch.Write|dispatch.MayReplicate) || spec.Flags.Has(dispatch.Scripting) || spec.Name == "migrate" {
			continue
		}
		if !slices.ContainsFunc(severalkeys.Forms(), func(form string) bool { return strings.HasPrefix(form, strings.ToUpper(spec.Name)+" ") }) {
			t.Errorf("package severalkeys has no form of %s", spec.FullName())
		}
	}
}

//test:sequential
func TestHalfOfTheSlotsCanFollowWritesOfSeveralKeys(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			source, target := nodetest.Start(t), nodetest.Start(t)
			mirror, tap := source.Mirror(), source.Tap()
			filter := Filter{Slots: slots.SetOf(slots.Range{Last: slots.Count/2 - 1})}
			defer source.Engine.ReadBySlot(filter.Slots)()
			target.Engine.SetState(dispatch.State{Role: dispatch.Replica})
			applier := target.Engine.NewApplier(0)
			from, to, random := source.Dial(), target.Dial(), rand.New(rand.NewPCG(seed, 0))
			for range 1000 {
				line := severalkeys.Draw(random)
				from.Do(line)
				logged := false
				tap.Each(func(command resp.Command) {
					logged = true
					picked, err := filter.Pick(nil, source.Engine.Table.Resolve(command.Args), command)
					if err == nil {
						err = applier.Apply(picked)
					}
					if err != nil {
						t.Fatalf("%.200s was logged with %.200q: %v", line, command.Args, err)
					}
				})
				if digests := digestsIn(&filter.Slots, line); logged && from.Do(digests) != to.Do(digests) {
					t.Fatalf("the slots differ after %.200s", line)
				}
			}
			if err := mirror.Check(); err != nil {
				t.Error(err)
			}
		})
	}
}

// digestsIn asks for the digests of those keys of a command that are in a set of slots.
func digestsIn(set *slots.Set, line string) string {
	words := strings.Fields(line)
	keys := slices.DeleteFunc(severalkeys.Keys(), func(key string) bool { return !set.Has(slots.Of([]byte(key))) || !slices.Contains(words, key) })
	return "DEBUG DIGEST-VALUE " + strings.Join(keys, " ")
}

// The keys b and c are in slots below 8192, and the keys a and d above.
func TestOnlyWhatAReaderNeedsIsLoggedApart(t *testing.T) {
	node := nodetest.Start(t)
	tap, conn := node.Tap(), node.Dial()
	expect := func(line, want string) {
		t.Helper()
		conn.Do(line)
		if got := strings.Join(tap.Take(), "; "); got != want {
			t.Errorf("%s logged %s, want %s", line, got, want)
		}
	}
	expect("RPUSH a 1 2 3 4", "SELECT 0; RPUSH a 1 2 3 4")
	done := node.Engine.ReadBySlot(slots.SetOf(slots.Range{Last: 8191}))
	expect("LMOVE a b LEFT RIGHT", "MULTI; LPOP a; RPUSH b 1; EXEC")
	expect("LMOVE a d LEFT RIGHT", "LMOVE a d LEFT RIGHT")
	expect("RENAME b {b}2", "RENAME b {b}2")
	expect("RENAME {b}2 d", "RENAME {b}2 d")
	done()
	expect("LMOVE a b LEFT RIGHT", "LMOVE a b LEFT RIGHT")
}

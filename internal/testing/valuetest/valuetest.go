// Package valuetest drives the property tests of the data structures.
package valuetest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A Subject is one value under test, with the source of its test's choices.
type Subject struct {
	*testing.T
	*rand.Rand
	Value    *keyspace.Value
	Encoding *config.Encoding
	// Size is about how many elements the test should reach.
	Size int

	data *keyspace.Keyspace
}

// Run calls test with an empty value for several seeds, sizes and thresholds,
// and checks that removing the value frees all memory.
func Run(t *testing.T, kind keyspace.Kind, test func(s *Subject)) {
	for seed, size := range []int{4, 4, 30, 30, 100, 100, 700, 700, 4000, 4000} {
		t.Run(fmt.Sprintf("seed=%d size=%d", seed, size), func(t *testing.T) {
			s := New(t, kind, uint64(seed))
			if s.Size = size; seed%2 == 1 {
				*s.Encoding = config.Encoding{
					HashMaxListpackEntries: size / 2, HashMaxListpackValue: 1000,
					SetMaxIntsetEntries: size / 4, SetMaxListpackEntries: size / 2, SetMaxListpackValue: 1000,
					ZSetMaxListpackEntries: size / 2, ZSetMaxListpackValue: 1000, ListMaxListpackSize: 3,
				}
			}
			test(s)
		})
	}
}

// New returns an empty value under the default thresholds.
func New(t *testing.T, kind keyspace.Kind, seed uint64) *Subject {
	s := &Subject{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), Value: new(keyspace.Value),
		Encoding: &config.Default[config.Node]().Encoding, data: keyspace.New(1, false)}
	s.data.Insert(0, s.data.Locate([]byte("key")), kind, 0, 0, s.Value)
	t.Cleanup(func() {
		defer s.data.Close()
		<-s.data.Flush(0, 0)
		if used := s.data.Heap().Usage().UsedBytes; used != 0 {
			t.Errorf("%d bytes leaked", used)
		}
	})
	return s
}

// Text returns one of about Size texts, among them integers of every width. With long set,
// some are about as long as a cell can be.
func (s *Subject) Text(long bool) string {
	n := s.IntN(s.Size)
	switch {
	case n == 0:
		return ""
	case long && n%13 == 3:
		return fmt.Sprint(strings.Repeat("-", 240+n%16), n)
	case long && n%13 == 4:
		return fmt.Sprint(strings.Repeat("+", 122+n%8), n)
	case n%3 == 1:
		return fmt.Sprint(int64(n) << (n % 53) * int64(1-n&8/4))
	}
	return fmt.Sprint(strings.Repeat("x", n%20), n)
}

// Churn grows the value, shrinks it and grows it again, by calling step with
// whether it should add. Now and then it checks that describe gives what model
// does, also in a snapshot that is read after further steps, and after a compaction.
func (s *Subject) Churn(step func(grow bool), describe func(*keyspace.Value) string, model func() string) {
	for phase := range 12 {
		want := model()
		snapshot, err := s.data.Snapshot(s.Context(), func() {})
		if err != nil {
			s.Fatal(err)
		}
		for range s.Size/2 + 10 {
			step((s.IntN(20) > 0) == (phase < 4 || phase > 9))
		}
		s.compact()
		err = snapshot.Each(func(_ int, v *keyspace.Value) error {
			s.Equal("the snapshot", describe(v), want)
			return nil
		})
		snapshot.Close()
		s.Equal("reading the snapshot", err, nil)
		s.compact()
		s.Equal("the value", describe(s.Value), model())
	}
}

// compact moves whatever a compaction can, and finds the value again.
func (s *Subject) compact() {
	for c := s.data.Compact(0); c != nil && c.Step(); {
	}
	s.data.Find(0, s.data.Locate([]byte("key")), s.Value)
}

// Equal ends the test unless got equals want.
func (s *Subject) Equal(what string, got, want any) {
	if got != want {
		s.Helper()
		s.Fatalf("%s: got %.500v, want %.500v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

package command

import (
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/slots"
)

func FuzzAKeyThatMatchesAPatternIsInItsSlot(f *testing.F) {
	for _, seed := range [][2]string{
		{"{a}*", "{a}1"}, {"*{a}", "{b}{a}"}, {"{}{a}*", "{}{a}1"}, {"{a*}", "{ab}"}, {`\{a}*`, "{a}1"}, {"}{a}?", "}{a}1"}, {"{a", "{a"}, {"", ""},
	} {
		f.Add([]byte(seed[0]), []byte(seed[1]))
	}
	f.Fuzz(func(t *testing.T, pattern, key []byte) {
		if slot, confined := slotOfPattern(pattern); confined && glob.Match(pattern, key, false) && slots.Of(key) != slot {
			t.Errorf("%q matches %q, but is not in slot %d", key, pattern, slot)
		}
	})
}

func FuzzAClusterCursorReadsBackAsItWasWritten(f *testing.F) {
	for _, seed := range []string{"0-{b}-0", "k3x-{06S}-549755813887", "-{}-1", "0-{b}-x", "{a}-{b}-1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		cursor, err := parseClusterCursor(text)
		if err != nil {
			return
		}
		cursor.space = "own"
		if again, err := parseClusterCursor([]byte(cursor.String())); err != nil || again.slot != cursor.slot || again.position != cursor.position {
			t.Errorf("%+v became %+v, %v", cursor, again, err)
		}
	})
}

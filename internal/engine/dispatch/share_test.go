package dispatch

import (
	"bytes"
	"testing"
)

// FuzzShares gives one text to the parsers of all forms. What one accepts must survive being written again.
func FuzzShares(f *testing.F) {
	commands := [][][]byte{bytes.Fields([]byte("SET a 1")), {[]byte("PING")}}
	f.Add((&Share{Checks: commands, Views: []View{{DB: SelectedDB, Key: []byte("k"), Ends: 2, Names: commands[0]}}, Runs: commands}).Encode())
	f.Add((&Effects{Commands: commands, Events: []Event{{1, []byte("a"), 4, "set"}}}).Encode())
	f.Add((&work{instant: 5, db: 1, resp3: true, user: "app", runs: commands}).encode())
	f.Add([]byte("$18\r\n*2\r\n$1\r\n5\r\n$1\r\n0\r\n\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = ParseValues(text)
		for _, rewrite := range []func([]byte) ([]byte, error){
			func(text []byte) ([]byte, error) {
				share, err := parseShare(text)
				if err != nil {
					return nil, err
				}
				return share.Encode(), nil
			},
			func(text []byte) ([]byte, error) {
				effects, err := parseEffects(text)
				return effects.Encode(), err
			},
			func(text []byte) ([]byte, error) {
				k, err := parseWork(text)
				return k.encode(), err
			},
		} {
			if once, err := rewrite(text); err == nil {
				if twice, err := rewrite(once); err != nil || !bytes.Equal(once, twice) {
					t.Fatalf("%q came back as %q: %v", once, twice, err)
				}
			}
		}
	})
}

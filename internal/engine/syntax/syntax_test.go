package syntax

import (
	"strings"
	"testing"
)

// spell shows a tree without doubt: = joins a token to its argument, ? is optional,
// + repeats, and * repeats with the token.
func spell(row []Argument, separator string) string {
	var words []string
	for _, a := range row {
		word := a.Name
		switch {
		case a.Choices != nil:
			word = "(" + spell(a.Choices, " / ") + ")"
		case a.Block != nil:
			word = "(" + spell(a.Block, " ") + ")"
		}
		if a.IsKeyword() {
			word = a.Token
		} else if a.Token != "" {
			word = a.Token + "=" + word
		}
		if a.TokenRepeats {
			word += "*"
		} else if a.Repeats {
			word += "+"
		}
		if a.Optional {
			word += "?"
		}
		words = append(words, word)
	}
	return strings.Join(words, separator)
}

var examples = map[string]string{
	"":                                    "",
	"key value [NX | IFEQ value] [GET]":   "key value (NX / IFEQ=value)? GET?",
	"key LEFT|RIGHT timeout":              "key (LEFT / RIGHT) timeout",
	"host port | NO ONE":                  "((host port) / (NO ONE))",
	"slot <NODE id | STABLE>":             "slot (NODE=id / STABLE)",
	"key field value [field value ...]":   "key (field value)+",
	"key [member ...]":                    "key member+?",
	"[GET pattern ...]":                   "GET=pattern*?",
	"GET pattern [GET pattern ...]":       "GET=pattern*",
	"[WEIGHTS weight [weight ...]]":       "WEIGHTS=weight+?",
	"[AGGREGATE MIN|MAX]":                 "AGGREGATE=(MIN / MAX)?",
	"[COUNT count [ANY]]":                 "(COUNT=count ANY?)?",
	"STREAMS key [key ...] id [id ...]":   "STREAMS=key+ id+",
	"[MAXLEN|MINID [=|~] threshold] *|id": "((MAXLEN / MINID) (= / ~)? threshold)? (* / id)",
	"[GET type | OVERFLOW WRAP|FAIL ...]": "(GET=type / OVERFLOW=(WRAP / FAIL))+?",
	"[[IDLE time] start end [consumer]]":  "(IDLE=time? start end consumer?)?",
}

func TestALineBecomesATreeOfArguments(t *testing.T) {
	for line, want := range examples {
		if row, err := Parse(line); err != nil || spell(row, " ") != want {
			t.Errorf("%s\n got %s, %v\nwant %s", line, spell(row, " "), err, want)
		}
	}
}

func TestABrokenLineIsRefused(t *testing.T) {
	for _, line := range []string{"[a", "a]", "<a]", "[]", "a |", "| a", "a||b", "... a", "a ... b", "[STORE key|STOREDIST key]", strings.Repeat("[", 99) + "a" + strings.Repeat("]", 99)} {
		if row, err := Parse(line); err == nil {
			t.Errorf("%s gave %s", line, spell(row, " "))
		}
	}
}

// FuzzParse checks what a client's hints rely on, and that no word is lost.
func FuzzParse(f *testing.F) {
	for line := range examples {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if len(line) > 500 {
			t.Skip()
		}
		row, err := Parse(line)
		if err != nil {
			return
		}
		words := map[string]bool{ellipsis: true}
		var check func([]Argument)
		check = func(row []Argument) {
			for _, a := range row {
				if a.IsKeyword() && a.Token == "" || len(a.Children()) == 1 || a.Name != "" && a.Children() != nil || a.TokenRepeats && !a.Repeats {
					t.Fatalf("%q gave %+v", line, a)
				}
				words[a.Name], words[a.Token] = true, true
				check(a.Children())
			}
		}
		check(row)
		for _, word := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune("[]<>| ", r) }) {
			if !words[word] {
				t.Fatalf("%q lost %q", line, word)
			}
		}
	})
}

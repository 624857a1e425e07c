package script_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

var programs = flag.Int("programs", 600, "how many random programs of each kind to compare with Valkey")

// A grammar gives the forms of each symbol, which is written <name>. Deep down only the first forms are taken.
type grammar map[string][]string

var symbol = regexp.MustCompile(`<[a-z]+>`)

func (g grammar) expand(random *rand.Rand, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		forms := g[name[1:len(name)-1]]
		if depth > 5 && symbol.MatchString(forms[0]) {
			forms = forms[:1]
		}
		return g.expand(random, forms[random.IntN(len(forms))], depth+1)
	})
}

func (g grammar) program(random *rand.Rand) string { return g.expand(random, "<program>", 0) }

// with returns the grammar with more forms.
func (g grammar) with(more grammar) grammar {
	all := maps.Clone(g)
	for name, forms := range more {
		all[name] = slices.Concat(g[name], forms)
	}
	return all
}

var (
	tokenPattern = regexp.MustCompile(`'[^']*'|[\w.]*\d[\w.]*|\w+|\.+|[=~<>]=|\S`)
	strayTokens  = strings.Fields(`and break do else elseif end for function goto if in local not repeat return then until while ` +
		`( ) { } [ ] ; : :: , . .. ... = == ~ != # ^ x 1 1x 0x 1e 1..2 's' ' " '\300' [[s]] [[ [=[s]=] [= --[[ --[[x]] \ @`)
)

// overManyLines breaks a program between any tokens, except before a parenthesis, which Lua refuses.
func overManyLines(random *rand.Rand, program string) string {
	return tokenPattern.ReplaceAllStringFunc(program, func(token string) string {
		if token == "(" || random.IntN(3) > 0 {
			return token
		}
		return [...]string{"\n", "\r\n", " -- note\n", "\n\n"}[random.IntN(4)] + token
	})
}

// damaged returns a script that only compiles a program, with one token dropped, added or replaced.
func damaged(random *rand.Rand, program string) string {
	tokens := tokenPattern.FindAllString(program, -1)
	at, stray := random.IntN(len(tokens)), strayTokens[random.IntN(len(strayTokens))]
	tokens[at] = [...]string{"", stray, stray + " " + tokens[at], "\n" + tokens[at]}[random.IntN(4)]
	source := strings.ReplaceAll(strings.Join(tokens, " "), " ; ", " ;\n")
	return "return show(select(2, loadstring([====[" + source + "]====], '=x')))"
}

// addresses are all that may differ.
var addresses = regexp.MustCompile(`: 0x[0-9a-f]+`)

//test:sequential
func TestRandomProgramsGiveWhatValkeyGives(t *testing.T) {
	theirs, ours := nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Valkey)), nodetest.Start(t).Dial()
	for name, write := range map[string]func(*rand.Rand) string{
		"language":  language.program,
		"objects":   objects.program,
		"lines":     func(random *rand.Rand) string { return overManyLines(random, objects.program(random)) },
		"syntax":    func(random *rand.Rand) string { return damaged(random, objects.program(random)) },
		"tables":    tables.program,
		"libraries": libraries.program,
		"arguments": arguments.program,
	} {
		t.Run(name, func(t *testing.T) {
			failures, ran := 0, 0
			for seed := 0; seed < *programs && failures < 3; seed++ {
				program := write(rand.New(rand.NewPCG(uint64(seed), 0)))
				got, want := addresses.ReplaceAllString(eval(ours, program), ""), addresses.ReplaceAllString(eval(theirs, program), "")
				if want[0] != '-' {
					ran++
				}
				if got != want {
					failures++
					t.Error(fmt.Sprint("seed ", seed, ": ", program, "\n got ", got, "\nwant ", want))
				}
			}
			if failures == 0 && ran < *programs*9/10 {
				t.Errorf("only %d programs ran to their end", ran)
			}
		})
	}
}

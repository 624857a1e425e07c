package differential

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
)

// A grammar is the files of testdata, each a family. Their lines are:
//
//	<name> = a b "c d"     a class of words, for all files
//	CMD <name> A|B         a template: a word of that class, then A or B
//	CMD [ A ] { B }        A or nothing, then B up to three times
//	CMD <name> ; CMD $     commands in a row; $ is the first word drawn from a class
//	! CMD                  never spoilt, because a stray argument could make the outcome chance
//	redis: CMD             what only Redis has; it comes before any !
//	valkey: CMD            what only Valkey has
type grammar struct {
	classes  map[string][]string
	families [][]*template
}

// A peer is a server that judges replies. It is named as in a template.
type peer string

const (
	bothPeers peer = ""
	valkey    peer = "valkey:"
	redis     peer = "redis:"
)

type template struct {
	words     []string
	only      peer
	spoilable bool
}

func newTemplate(words []string) *template {
	t := &template{words: words, spoilable: true}
	if first := peer(words[0]); first == valkey || first == redis {
		t.only, t.words = first, words[1:]
	}
	if t.words[0] == "!" {
		t.spoilable, t.words = false, t.words[1:]
	}
	return t
}

// A step is commands that only make sense together.
type step struct {
	commands [][]string
	from     *template
}

func commandsOf(steps []step) (commands [][]string) {
	for _, s := range steps {
		commands = append(commands, s.commands...)
	}
	return commands
}

// readGrammar leaves out the templates that the judge lacks.
func readGrammar(t *testing.T, judge peer) *grammar {
	g := &grammar{classes: map[string][]string{
		"<long>": {strings.Repeat("L", 70), strings.Repeat("M", 300), strings.Repeat("N", 9000)},
	}}
	paths, _ := filepath.Glob("testdata/*.txt")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var family []*template
		for line := range strings.Lines(string(text)) {
			switch words, err := quoted.Split(line); {
			case line[0] == '#' || line[0] == '\n':
			case err != nil:
				t.Fatalf("%s: %s: %v", path, line, err)
			case len(words) > 2 && words[1] == "=":
				g.classes[words[0]] = words[2:]
			default:
				if next := newTemplate(words); next.only == bothPeers || next.only == judge {
					family = append(family, next)
				}
			}
		}
		if family != nil {
			g.families = append(g.families, family)
		}
	}
	return g
}

// A generator draws steps from a grammar.
type generator struct {
	*grammar
	*rand.Rand
	judge      peer
	firstDrawn string
}

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }

func (g *generator) word(pattern string) string {
	if pattern == "$" {
		return g.firstDrawn
	}
	word := pick(g, strings.Split(pattern, "|"))
	if class, isClass := g.classes[word]; isClass {
		if word = g.word(pick(g, class)); g.firstDrawn == "" {
			g.firstDrawn = word
		}
	}
	return word
}

func (g *generator) expand(words, patterns []string) []string {
	for ; len(patterns) > 0; patterns = patterns[1:] {
		var times, end int
		switch patterns[0] {
		case "[":
			times, end = g.IntN(5)/3, slices.Index(patterns, "]")
		case "{":
			times, end = g.IntN(4), slices.Index(patterns, "}")
		default:
			words = append(words, g.word(patterns[0]))
		}
		for range times {
			words = g.expand(words, patterns[1:end])
		}
		patterns = patterns[end:]
	}
	return words
}

func (g *generator) step(t *template) step {
	g.firstDrawn = ""
	s := step{from: t}
	for words := g.expand(nil, t.words); len(words) > 0; {
		end := slices.Index(append(words, ";"), ";")
		s.commands, words = append(s.commands, slices.Clone(words[:end])), words[min(end+1, len(words)):]
	}
	return s
}

// spoil changes, drops or repeats an argument of a step's first command that has any.
func (g *generator) spoil(s [][]string) {
	i := slices.IndexFunc(s, func(command []string) bool { return len(command) > 1 })
	if i < 0 {
		return
	}
	switch at := 1 + g.IntN(len(s[i])-1); g.IntN(6) {
	case 0:
		s[i] = slices.Delete(s[i], at, at+1)
	case 1:
		s[i] = slices.Insert(s[i], at, pick(g, s[i][1:]))
	case 2:
		s[i][at] = strings.ToLower(s[i][at])
	default:
		s[i][at] = g.word("<edge>")
	}
}

// episode returns steps for an empty server. It dwells on two families, so that
// their values grow, and ends by reading every key. For Redis, it dwells on what
// only Redis has, and spoils nothing else.
func (g *generator) episode(length int) (steps []step) {
	favourites := slices.Concat(pick(g, g.families), pick(g, g.families))
	if g.judge == redis {
		favourites = g.familyForRedis()
	}
	for range length {
		templates := favourites
		if g.IntN(8) == 0 {
			templates = pick(g, g.families)
		}
		s := g.step(pick(g, templates))
		if s.from.spoilable && (g.judge == valkey || s.from.only == redis) && g.IntN(6) == 0 {
			g.spoil(s.commands)
		}
		steps = append(steps, s)
	}
	for _, class := range g.classes["<key>"] {
		for _, key := range slices.Compact(slices.Clone(g.classes[class])) {
			for _, reader := range g.classes["<reader>"] {
				if _, isClass := g.classes[key]; !isClass {
					steps = append(steps, step{[][]string{strings.Fields(strings.ReplaceAll(reader, "$", key))}, &template{}})
				}
			}
		}
	}
	return steps
}

// familyForRedis returns a family that has templates for Redis alone, with those three times.
func (g *generator) familyForRedis() []*template {
	for _, i := range g.Perm(len(g.families)) {
		its := slices.DeleteFunc(slices.Clone(g.families[i]), func(t *template) bool { return t.only != redis })
		if len(its) > 0 {
			return slices.Concat(g.families[i], its, its)
		}
	}
	return pick(g, g.families)
}

// Package syntax reads the line that shows a command's arguments, so that HELP, the
// manual and COMMAND DOCS have one description. The line's notation is:
//
//	count          a value; it starts with a small letter
//	COUNT  ~  ""   a keyword; any other word
//	[A b]          optional
//	<A b>          a group that is not optional
//	A|B            one of these words or groups
//	A b | C d      one of these runs, each as long as the brackets around them allow
//	[A b ...]      what is in the brackets, any number of times
//	a b [a b ...]  a and b, once or more
package syntax

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// An Argument is a value, a keyword, a choice or a block, in the manner of COMMAND DOCS.
type Argument struct {
	// Name is a value's. It is empty in all others.
	Name string
	// Token is the keyword that comes first, or stands alone.
	Token string
	// Choices has two or more arguments of which one is given, and Block two or more in a row.
	Choices, Block []Argument
	// Repeats applies to what follows the token. With TokenRepeats, that comes each time too.
	Optional, Repeats, TokenRepeats bool
}

// IsKeyword reports whether the argument is its token and nothing else.
func (a Argument) IsKeyword() bool { return a.Name == "" && a.Choices == nil && a.Block == nil }

// Children returns the choices or the block.
func (a Argument) Children() []Argument {
	if a.Choices != nil {
		return a.Choices
	}
	return a.Block
}

// maxDepth is far more brackets within brackets than any command has.
const maxDepth = 32

const (
	wideBar  = " | "
	ellipsis = "..."
)

var tokens = regexp.MustCompile(` \| |[][<>|]|[^][<>| ]+`)

// Parse returns the arguments that a line shows.
func Parse(line string) ([]Argument, error) {
	p := parser{rest: tokens.FindAllString(line, -1)}
	if len(p.rest) == 0 {
		return nil, nil
	}
	whole := p.group("", 0)
	switch {
	case p.fault != "":
		return nil, fmt.Errorf("the syntax %q has %s", line, p.fault)
	case whole.Block != nil && whole.isPlain():
		return whole.Block, nil
	}
	return []Argument{whole}, nil
}

// isPlain reports whether an argument stands exactly once, with no keyword before it.
func (a Argument) isPlain() bool { return a.Token == "" && !a.Optional && !a.Repeats }

type parser struct {
	rest  []string
	fault string
}

// peek returns "" at the end.
func (p *parser) peek() string {
	if len(p.rest) == 0 {
		return ""
	}
	return p.rest[0]
}

func (p *parser) take(token string) bool {
	found := p.peek() == token
	if found && token != "" {
		p.rest = p.rest[1:]
	}
	return found
}

// fail keeps the first fault, and ends the reading.
func (p *parser) fail(fault string) {
	if p.rest = nil; p.fault == "" {
		p.fault = fault
	}
}

// group reads runs, up to and with the token that closes them.
func (p *parser) group(closing string, depth int) Argument {
	if depth > maxDepth {
		p.fail("brackets that are nested too deeply")
	}
	runs := []Argument{p.run(depth)}
	for p.take(wideBar) {
		runs = append(runs, p.run(depth))
	}
	whole := choiceOf(runs)
	if p.take(ellipsis) {
		whole.Repeats, whole.TokenRepeats = true, whole.Token != "" && !whole.IsKeyword()
	}
	if !p.take(closing) {
		p.fail(fmt.Sprintf("%q where a bracket or the line should end", p.peek()))
	}
	return whole
}

func (p *parser) run(depth int) Argument {
	var row []Argument
	for {
		choices := []Argument{p.unit(depth)}
		for p.take("|") {
			choices = append(choices, p.unit(depth))
		}
		if len(choices) > 1 && choices[0].Name != "" && len(row) > 0 && row[len(row)-1].IsKeyword() && !row[len(row)-1].Optional {
			p.fail(`"A b|C", which needs spaces around its bar, or "A <b | C>"`)
		}
		row = appendFolded(row, choiceOf(choices))
		switch p.peek() {
		case "", "]", ">", wideBar, ellipsis:
			return blockOf(withTokens(row))
		}
	}
}

func (p *parser) unit(depth int) Argument {
	switch word := p.peek(); {
	case p.take("["):
		inside := p.group("]", depth+1)
		inside.Optional = true
		return inside
	case p.take("<"):
		return p.group(">", depth+1)
	case word == "" || word == ellipsis || strings.ContainsAny(word, "]>|"):
		p.fail(fmt.Sprintf("%q where an argument should be", word))
		return Argument{}
	case p.take(word) && word[0] >= 'a' && word[0] <= 'z':
		return Argument{Name: word}
	default:
		return Argument{Token: word}
	}
}

func choiceOf(choices []Argument) Argument {
	if len(choices) == 1 {
		return choices[0]
	}
	return Argument{Choices: choices}
}

func blockOf(row []Argument) Argument {
	if len(row) == 1 {
		return row[0]
	}
	return Argument{Block: row}
}

// appendFolded adds an argument to a row, and makes "a b [a b ...]" one that repeats.
func appendFolded(row []Argument, next Argument) []Argument {
	if next.Optional && next.Repeats {
		once := next
		once.Optional, once.Repeats, once.TokenRepeats = false, false, false
		for start := len(row) - 1; start >= 0; start-- {
			if reflect.DeepEqual(blockOf(withTokens(row[start:])), once) {
				next.Optional = false
				return append(row[:start], next)
			}
		}
	}
	return append(row, next)
}

// withTokens makes each keyword the token of the argument that must follow it.
func withTokens(row []Argument) (joined []Argument) {
	for _, next := range row {
		if last := len(joined) - 1; last >= 0 && joined[last].IsKeyword() && !joined[last].Optional && !joined[last].Repeats &&
			next.Token == "" && !next.Optional {
			next.Token, joined = joined[last].Token, joined[:last]
		}
		joined = append(joined, next)
	}
	return joined
}

package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
)

// fromStdin is the argument that asks for settings from the standard input.
const fromStdin = "-"

func isFlag(arg string) bool { return strings.HasPrefix(arg, "--") }

// A commandLine is a process's arguments, in the order in which they apply.
type commandLine struct {
	file  string
	stdin bool
	// flags holds the words of each, as in a line of a file.
	flags [][]string
}

func (t table) parseArguments(args []string) (c commandLine, err error) {
	if len(args) > 0 && args[0] == fromStdin {
		c.stdin, args = true, args[1:]
	} else if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		c.file, args = args[0], args[1:]
	}
	for i, arg := range args {
		last := len(c.flags) - 1
		awaited := last >= 0 && t.awaitsValue(c.flags[last])
		switch {
		case arg == fromStdin && i == len(args)-1 && !awaited:
			c.stdin = true
		// A password may start with two dashes. A flag is never taken for a value that was left out.
		case isFlag(arg) && (!awaited || t.find(flagName(arg)) != nil):
			words, err := flagWords(arg)
			if err != nil {
				return c, fmt.Errorf("command line: --%s: %w", flagName(arg), err)
			}
			c.flags = append(c.flags, words)
		case last < 0:
			return c, fmt.Errorf("unexpected argument %q: give at most one file, first, and then --name value", arg)
		default:
			c.flags[last] = append(c.flags[last], arg)
		}
	}
	return c, nil
}

func (t table) awaitsValue(flag []string) bool {
	s := t.find(flag[0])
	return len(flag) == 1 && s != nil && !s.value.manyWords
}

func flagName(arg string) string {
	name := arg[len("--"):]
	if end := strings.IndexFunc(name, func(r rune) bool { return r == '=' || unicode.IsSpace(r) }); end >= 0 {
		return name[:end]
	}
	return name
}

// flagWords reads "--name", "--name=value", or a whole line in one argument, as lists in YAML often have it.
func flagWords(arg string) ([]string, error) {
	name := flagName(arg)
	rest := arg[len("--")+len(name):]
	if value, assigned := strings.CutPrefix(rest, "="); assigned {
		return []string{name, value}, nil
	}
	values, err := quoted.Split(rest)
	return slices.Insert(values, 0, name), err
}

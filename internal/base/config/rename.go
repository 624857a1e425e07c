package config

import (
	"errors"
	"fmt"
	"slices"
)

// MaxCommandName is the length of the longest name that a command may be given.
const MaxCommandName = 256

// Renames holds the two words of each rename-command line, in lower case.
type Renames [][]string

func (r *Renames) table() table {
	return table{{name: "rename-command", access: atStart, value: value{
		accepts: "a command and its new name",
		addLine: r.add,
		lines:   func() [][]string { return *r },
	}, help: "Gives a command [another name](security.md#rename-or-disable-commands), or with `\"\"` none. Repeat it for each."}}
}

func (r *Renames) add(words []string) error {
	if len(words) != 2 {
		return errors.New(`it takes a command and its new name, or "" to disable the command`)
	}
	if len(words[1]) > MaxCommandName {
		return fmt.Errorf("a name may have at most %d bytes", MaxCommandName)
	}
	line := []string{CommandName(words[0]), CommandName(words[1])}
	// After CONFIG REWRITE, the file repeats the lines of flags and of included files.
	if !slices.ContainsFunc(*r, func(earlier []string) bool { return slices.Equal(earlier, line) }) {
		*r = append(slices.Clip(*r), line)
	}
	return nil
}

// CommandName returns a name as Rename has it: with its ASCII letters in lower case.
func CommandName(name string) string {
	lower := []byte(name)
	for i, letter := range lower {
		if 'A' <= letter && letter <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// Rename applies the lines, in order, to commands that are keyed by their names in lower case.
func Rename[Command any](commands map[string]Command, lines Renames) error {
	for _, line := range lines {
		old, name := line[0], line[1]
		command, exists := commands[old]
		if !exists {
			return fmt.Errorf("rename-command: there is no command %q. Correct the name, or remove the line if Holdfast lacks that command", old)
		}
		delete(commands, old)
		if _, taken := commands[name]; taken {
			return fmt.Errorf("rename-command: the new name of %q is that of another command", old)
		}
		if name != "" {
			commands[name] = command
		}
	}
	return nil
}

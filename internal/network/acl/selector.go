package acl

import (
	"errors"
	"slices"
	"strings"
)

// A Command is what ACL knows of a command or subcommand.
type Command struct {
	// Name is in lower case, and for a subcommand has the form "client|list".
	Name       string
	Categories Category
}

// A Permission is what a pattern allows on a key.
type Permission uint8

// The permissions.
const (
	MayRead Permission = 1 << iota
	MayWrite
)

type keyPattern struct {
	pattern    string
	permission Permission
}

// A Selector is one set of permissions. A command must fit one selector as a whole.
type Selector struct {
	// allowed is indexed like the catalog of commands.
	allowed []bool
	// firstArgs allows a command that is otherwise denied, with one of these first arguments.
	firstArgs map[int][]string
	// The rules that gave allowed and firstArgs, in their shortest form.
	fromAll      bool
	commandRules []string

	allKeys, allChannels bool
	keys                 []keyPattern
	channels             []string

	// With someDatabases, only those in databases are allowed. That is sorted, and never changed.
	someDatabases bool
	databases     []int
}

var (
	errSyntax         = errors.New("Syntax error")
	errUnknownCommand = errors.New("Unknown command or category name in ACL")
)

func errAfterAll(what string) error {
	list := map[string]string{"keys": "patterns", "channels": "channels"}[what]
	return errors.New("Adding a pattern after the * pattern (or the 'all" + what + "' flag) is not valid and does not " +
		"have any effect. Try 'reset" + what + "' to start with an empty list of " + list)
}

func (s Selector) clone() Selector {
	s.commandRules, s.keys, s.channels = slices.Clone(s.commandRules), slices.Clone(s.keys), slices.Clone(s.channels)
	return s
}

// apply adds one rule. compile must follow the last.
func (s *Selector) apply(rule string, catalog []Command) error {
	switch word := strings.ToLower(rule); {
	case word == "allkeys" || word == "~*" || word == "resetkeys":
		s.allKeys, s.keys = word != "resetkeys", nil
	case word == "allchannels" || word == "&*" || word == "resetchannels":
		s.allChannels, s.channels = word != "resetchannels", nil
	case word == "allcommands" || word == "+@all" || word == "nocommands" || word == "-@all":
		s.fromAll, s.commandRules = word == "allcommands" || word == "+@all", nil
	case word == "alldbs" || word == "resetdbs":
		s.someDatabases, s.databases = word == "resetdbs", nil
	case strings.HasPrefix(word, "db="):
		return s.setDatabases(word[len("db="):])
	case word[0] == '~' || word[0] == '%':
		return s.addKeyPattern(rule)
	case word[0] == '&':
		return s.addChannelPattern(rule[1:])
	case word[0] == '+' || word[0] == '-':
		return s.addCommandRule(word, catalog)
	default:
		return errSyntax
	}
	return nil
}

func hasSpace(text string) bool { return strings.ContainsAny(text, " \t\r\n\v\f\x00") }

func (s *Selector) addKeyPattern(rule string) error {
	if s.allKeys {
		return errAfterAll("keys")
	}
	letters, pattern, found := strings.Cut(rule, "~")
	permission := MayRead | MayWrite
	if letters != "" {
		permission = map[string]Permission{"%R": MayRead, "%W": MayWrite, "%RW": permission, "%WR": permission}[strings.ToUpper(letters)]
	}
	if !found || permission == 0 || hasSpace(pattern) {
		return errSyntax
	}
	if i := slices.IndexFunc(s.keys, func(k keyPattern) bool { return k.pattern == pattern }); i >= 0 {
		s.keys[i].permission |= permission
	} else {
		s.keys = append(s.keys, keyPattern{pattern, permission})
	}
	return nil
}

func (s *Selector) addChannelPattern(pattern string) error {
	switch {
	case s.allChannels:
		return errAfterAll("channels")
	case hasSpace(pattern):
		return errSyntax
	case !slices.Contains(s.channels, pattern):
		s.channels = append(s.channels, pattern)
	}
	return nil
}

func (s *Selector) addCommandRule(rule string, catalog []Command) error {
	name := rule[1:]
	if err := checkCommandRule(rule, catalog); err != nil {
		return err
	}
	// A rule makes earlier ones for the same command, or a part of it, moot.
	s.commandRules = append(slices.DeleteFunc(s.commandRules, func(old string) bool {
		return old[1:] == name || strings.HasPrefix(old[1:], name+"|")
	}), rule)
	return nil
}

func checkCommandRule(rule string, catalog []Command) error {
	name := rule[1:]
	if category, isCategory := strings.CutPrefix(name, "@"); isCategory && CategoryNamed(category) != 0 || indexOf(catalog, name) >= 0 {
		return nil
	}
	if isAbsent(name, catalog) {
		return nil
	}
	bar := strings.LastIndexByte(name, '|')
	if bar < 0 || rule[0] == '-' || indexOf(catalog, name[:bar]) < 0 {
		return errUnknownCommand
	}
	parent, arg := name[:bar], name[bar+1:]
	switch {
	case strings.Contains(parent, "|"):
		return errors.New("Allowing first-arg of a subcommand is not supported")
	case arg == "" || hasSpace(arg):
		return errSyntax
	case slices.ContainsFunc(catalog, func(c Command) bool { return strings.HasPrefix(c.Name, parent+"|") }):
		return errUnknownCommand
	}
	return nil
}

func indexOf(catalog []Command, name string) int {
	return slices.IndexFunc(catalog, func(c Command) bool { return c.Name == name })
}

// compile works out which commands the rules allow.
func (s *Selector) compile(catalog []Command) {
	s.allowed, s.firstArgs = slices.Repeat([]bool{s.fromAll}, len(catalog)), map[int][]string{}
	for _, rule := range s.commandRules {
		name := rule[1:]
		if isAbsent(name, catalog) {
			continue
		}
		category, isCategory := strings.CutPrefix(name, "@")
		if parent, arg, found := strings.Cut(name, "|"); found && indexOf(catalog, name) < 0 {
			i := indexOf(catalog, parent)
			s.firstArgs[i] = append(s.firstArgs[i], arg)
			continue
		}
		var covered Category
		if isCategory {
			covered = CategoryNamed(category)
		}
		for i, command := range catalog {
			if command.Categories&covered != 0 || command.Name == name || strings.HasPrefix(command.Name, name+"|") {
				s.allowed[i] = rule[0] == '+'
				delete(s.firstArgs, i)
			}
		}
	}
}

// Commands returns the selector's rules for commands.
func (s *Selector) Commands() string {
	base := "-@all"
	if s.fromAll {
		base = "+@all"
	}
	return strings.Join(append([]string{base}, s.commandRules...), " ")
}

// Keys returns the selector's rules for keys.
func (s *Selector) Keys() string {
	if s.allKeys {
		return "~*"
	}
	var rules []string
	for _, k := range s.keys {
		rules = append(rules, map[Permission]string{MayRead: "%R", MayWrite: "%W"}[k.permission]+"~"+k.pattern)
	}
	return strings.Join(rules, " ")
}

// Channels returns the selector's rules for channels.
func (s *Selector) Channels() string {
	switch {
	case s.allChannels:
		return "&*"
	case len(s.channels) == 0:
		return ""
	}
	return "&" + strings.Join(s.channels, " &")
}

func (s *Selector) String() string {
	reset := "resetchannels"
	if s.allChannels {
		reset = ""
	}
	return strings.Join(slices.DeleteFunc([]string{s.Keys(), reset, s.Channels(), s.databaseRule(), s.Commands()},
		func(part string) bool { return part == "" }), " ")
}

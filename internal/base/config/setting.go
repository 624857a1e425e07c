// Package config declares every setting once, with its default, bounds and
// help. Files, flags, CONFIG GET, CONFIG SET, CONFIG REWRITE and the manual all
// come from those tables.
//
// To add a setting, add a field to Common, Node, Sentinel or Proxy and a row to
// the table beside it, then run: go test ./internal/base/config -update
package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A setting is one row of a table, bound to the field that holds its value.
type setting struct {
	name    string
	aliases []string
	value   value
	initial string
	access  access
	secrecy secrecy
	help    string
	// ignored marks a setting that has no effect. Its help is the reason.
	ignored bool
}

// access says when a setting may change.
type access int

const (
	anyTime access = iota
	atStart
	// protected settings name files. CONFIG SET needs enable-protected-configs.
	protected
)

// A value converts between a field and its text.
type value struct {
	parse  func(text string) error
	format func() string
	// accepts describes the valid texts, for the manual.
	accepts string
	// manyWords lets a line of a file give several words, or none.
	manyWords bool
	// accumulates makes a later line add its words to the earlier ones, unless it is empty.
	accumulates bool
	// addLine, if set, takes one line of a setting that may fill several. Such a setting is
	// hidden from CONFIG GET and SET.
	addLine func(words []string) error
	// lines, if set, returns the setting's lines in a file.
	lines func() [][]string
}

// Role is the settings of one kind of process.
type Role interface {
	Node | Sentinel | Proxy
}

// role is what *Node, *Sentinel and *Proxy share.
type role interface {
	common() *Common
	table() table
	// check finds faults that involve several settings.
	check() error
}

func roleOf[T Role](settings *T) role { return any(settings).(role) }

// CommonOf returns the settings that every kind of process has.
func CommonOf[T Role](settings *T) *Common { return roleOf(settings).common() }

// Default returns the settings of a process that was started without any.
func Default[T Role]() *T {
	settings := new(T)
	roleOf(settings).common().ignored = map[string]string{}
	for _, s := range roleOf(settings).table() {
		if s.value.parse == nil {
			continue
		}
		if err := s.value.parse(s.initial); err != nil {
			panic(fmt.Sprintf("config: default of %s: %v", s.name, err))
		}
	}
	return settings
}

// clone returns a copy that can be changed. Slices stay shared, so a value
// replaces its slice and never writes to it.
func clone[T Role](settings *T) *T {
	next := *settings
	common := roleOf(&next).common()
	common.ignored = maps.Clone(common.ignored)
	return &next
}

type table []setting

func (s *setting) names() []string { return append([]string{s.name}, s.aliases...) }

func (t table) find(name string) *setting {
	name = strings.ToLower(name)
	for i := range t {
		if t[i].name == name || slices.Contains(t[i].aliases, name) {
			return &t[i]
		}
	}
	return nil
}

// unknown returns the error for a name that is not in the table.
func (t table) unknown(name string) error {
	const longestName = 64
	name = name[:min(len(name), longestName)]
	nearest, least := "", longestName*2
	for _, s := range t {
		for _, known := range s.names() {
			if distance := levenshtein.ComputeDistance(strings.ToLower(name), known); distance < least {
				nearest, least = known, distance
			}
		}
	}
	return fmt.Errorf("unknown setting %q; the nearest name is %q", name, nearest)
}

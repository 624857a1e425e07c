package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdfast-kv/holdfast/internal/base/quoted"
)

const maxFileBytes = 16 << 20

// Load reads the arguments of a process, "[FILE] --name value… [-]". The dash stands for the
// standard input, which overrides the file. Flags override both.
func Load[T Role](args []string) (*T, error) {
	settings := Default[T]()
	target := roleOf(settings)
	l := newLoader(target, os.Getenv)
	given, err := l.table.parseArguments(args)
	if err == nil {
		err = l.commandLine(given, target.common())
	}
	if err == nil {
		err = l.finish(target)
	}
	if err != nil {
		return nil, err
	}
	return settings, nil
}

// Parse reads lines as they stand in a file. Unlike Load, it takes nothing from the environment.
func Parse[T Role](lines []string) (*T, error) {
	settings := Default[T]()
	target := roleOf(settings)
	l := newLoader(target, func(string) string { return "" })
	for _, line := range lines {
		if err := l.line(line); err != nil {
			return nil, fmt.Errorf("%q: %w", line, err)
		}
	}
	if err := l.finish(target); err != nil {
		return nil, err
	}
	return settings, nil
}

func (l *loader) finish(target role) error {
	// An empty save is how a cache's configuration asks for no files. That is settled here,
	// once, so that CONFIG SET save never touches the append-only file.
	if node, ok := target.(*Node); ok && len(node.Save) == 0 && !slices.Contains(l.given, l.table.find("appendonly")) {
		node.AppendOnly = false
	}
	target.common().BindIsGiven = slices.Contains(l.given, l.table.find("bind"))
	if err := l.fetchSecrets(target.common()); err != nil {
		return err
	}
	return target.check()
}

type loader struct {
	table  table
	getenv func(string) string
	// sentinel is nil for a node or a proxy.
	sentinel *Sentinel
	isProxy  bool
	// open holds the files that are being read, the outermost first.
	open []string
	// given holds the settings that a line has set.
	given []*setting
}

func newLoader(target role, getenv func(string) string) *loader {
	sentinel, _ := target.(*Sentinel)
	_, isProxy := target.(*Proxy)
	return &loader{table: target.table(), getenv: getenv, sentinel: sentinel, isProxy: isProxy}
}

func (l *loader) commandLine(given commandLine, c *Common) (err error) {
	if given.file != "" {
		if c.File, err = filepath.Abs(given.file); err != nil {
			return err
		}
		if err := l.file(given.file); err != nil {
			return err
		}
	}
	if given.stdin {
		const name = "standard input"
		if c.Stdin, err = decodeText(name, os.Stdin); err != nil {
			return err
		}
		if err := l.text(name, c.Stdin); err != nil {
			return err
		}
	}
	for _, words := range given.flags {
		if err := l.apply(words); err != nil {
			return fmt.Errorf("command line: %w", err)
		}
	}
	return nil
}

func (l *loader) file(path string) error {
	if slices.Contains(l.open, path) {
		return fmt.Errorf("%s includes itself", path)
	}
	l.open = append(l.open, path)
	defer func() { l.open = l.open[:len(l.open)-1] }()
	text, err := readText(path)
	if err != nil {
		return err
	}
	return l.text(path, text)
}

func (l *loader) text(path, text string) error {
	for i, line := range splitLines(text) {
		if err := l.line(line); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
	}
	return nil
}

func (l *loader) line(text string) error {
	words, err := wordsOf(text)
	if err != nil || len(words) == 0 {
		return err
	}
	return l.apply(words)
}

func (l *loader) apply(words []string) error {
	name, values := words[0], words[1:]
	switch {
	case strings.EqualFold(name, "include") && len(values) == 1:
		return l.include(values[0])
	case !strings.EqualFold(name, "sentinel") || l.isProxy:
		return l.set(name, values)
	case l.sentinel == nil:
		return errSentinelLine
	}
	words, err := l.sentinel.directive(values)
	if len(words) == 0 {
		return err
	}
	return l.set(words[0], words[1:])
}

func (l *loader) set(name string, values []string) error {
	s := l.table.find(name)
	switch {
	case s == nil && l.sentinel != nil && l.sentinel.passOver(name):
		return nil
	case s == nil && l.isProxy:
		return cmp.Or(misplaced(name), lacking(name), l.table.unknown(name))
	case s == nil:
		return cmp.Or(lacking(name), l.table.unknown(name))
	case s.value.addLine != nil && len(values) > 0:
		if err := s.value.addLine(values); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		return nil
	case !s.value.manyWords && len(values) != 1:
		return fmt.Errorf("%s takes one value, but has %d", s.name, len(values))
	}
	text := strings.Join(values, " ")
	if s.value.accumulates && (text == `""` || text == "''") {
		text = "" // No shell has removed the quotes of an argument in a list of YAML.
	}
	if s.value.accumulates && text != "" && slices.Contains(l.given, s) {
		text = s.value.format() + " " + text
	} else if !slices.Contains(l.given, s) {
		l.given = append(l.given, s)
	}
	if err := s.value.parse(text); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (l *loader) include(pattern string) error {
	if !strings.ContainsAny(pattern, "*?[") {
		return l.file(pattern)
	}
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := l.file(path); err != nil {
			return err
		}
	}
	return nil
}

// readText returns a file's text, decoded as its byte order mark says.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return decodeText(path, file)
}

func decodeText(path string, file io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d MB", path, maxFileBytes>>20)
	}
	return string(text), err
}

func splitLines(text string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
}

// wordsOf returns no words for a comment.
func wordsOf(line string) ([]string, error) {
	if strings.HasPrefix(strings.TrimSpace(line), "#") {
		return nil, nil
	}
	return quoted.Split(line)
}

package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// secrecy says who may learn a setting's value.
type secrecy int

const (
	public secrecy = iota
	// shownOnRequest is for CONFIG GET alone, where Redis shows it too.
	shownOnRequest
	// neverShown would let a client speak as a node or a sentinel.
	neverShown
)

// IsSecret reports whether a setting's value must stay out of logs and the like.
func IsSecret(name string) bool {
	s := new(Node).table().find(name)
	return s != nil && s.secrecy != public
}

// WithoutSecrets removes the pairs that IsSecret names.
func WithoutSecrets(pairs []Pair) []Pair {
	rows := new(Node).table()
	return slices.DeleteFunc(pairs, func(pair Pair) bool {
		s := rows.find(pair.Name)
		return s != nil && s.secrecy != public
	})
}

// Variable returns the environment variable that stands in for a secret setting, or a flag of the CLI.
func Variable(name string) string {
	return "HOLDFAST_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// ReadSecrets returns the lines of a file of one to most secrets, without the space around them.
func ReadSecrets(path string, most int) ([]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var secrets []string
	for i, line := range splitLines(text) {
		line = strings.TrimSpace(line)
		// Taken for a secret, a comment would be one that anybody can guess. A generated
		// secret may start with # too, but is one word that has more than those.
		if strings.HasPrefix(line, "#") && (len(strings.Fields(line)) > 1 || strings.Trim(line, "#") == "") {
			return nil, fmt.Errorf("%s, line %d, looks like a comment: remove it, since every line is a secret", path, i+1)
		}
		if line != "" {
			secrets = append(secrets, line)
		}
	}
	switch {
	case len(secrets) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	case len(secrets) > most:
		return nil, fmt.Errorf("%s has %d lines, and may have at most %d", path, len(secrets), most)
	}
	return secrets, nil
}

// fetchSecrets gives each secret that no line or flag has set the value of its
// file, or else of its variable.
func (l *loader) fetchSecrets(c *Common) error {
	if c.ClusterSecret != "" && c.ClusterSecretFile != "" {
		return errors.New("give cluster-secret or cluster-secret-file, not both")
	}
	c.fetched = map[string][]string{}
	for i := range l.table {
		s := &l.table[i]
		if s.secrecy == public {
			continue
		}
		lines, path := []string{l.getenv(Variable(s.name))}, ""
		if file := l.table.find(s.name + "-file"); file != nil {
			path = file.value.format()
		}
		switch {
		case path != "" && s.value.format() != "":
			return fmt.Errorf("give %s or %[1]s-file, not both", s.name)
		case path != "" && s.name == "cluster-secret":
			continue // That file is read again and again, while the process runs.
		case path != "":
			most := 1
			if s.name == ClientPassword || s.name == MetricsPassword {
				most = MaxSecrets
			}
			var err error
			if lines, err = ReadSecrets(c.Path(path), most); err != nil {
				return fmt.Errorf("%s-file: %w", s.name, err)
			}
		case lines[0] == "" || slices.Contains(l.given, s):
			continue
		}
		c.fetched[s.name] = lines
		if err := s.value.parse(lines[len(lines)-1]); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// holdSecrets reports whether any of the settings is a secret, a user with a password, or a command's new name.
func (t table) holdSecrets() bool {
	return slices.ContainsFunc(t, func(s setting) bool {
		return s.secrecy != public && s.value.format() != "" || s.name == "user" && strings.ContainsAny(s.fileText(), "#>") ||
			s.name == "rename-command" && slices.ContainsFunc(s.value.lines(), func(line []string) bool { return line[1] != "" })
	})
}

// forRewrite returns the settings as a file is to have them: without the secrets
// that came from elsewhere, and without the file of one that has since been changed.
func forRewrite[T Role](settings *T) table {
	copied := roleOf(clone(settings))
	rows := copied.table()
	for name := range copied.common().fetched {
		s := rows.find(name)
		if !copied.common().isFetched(name, s.value.format()) {
			s = rows.find(name + "-file")
		}
		if s != nil {
			_ = s.value.parse("") // Any text is valid.
		}
	}
	return rows
}

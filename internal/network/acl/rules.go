package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Rules are a user's passwords and permissions. Once a User has them, they never change.
type Rules struct {
	Enabled, NoPassword bool
	// Passwords holds SHA-256 hashes in hex.
	Passwords []string
	// Selectors starts with the user's own permissions, which are written without parentheses.
	Selectors []Selector
	// Unrestricted says that no request needs a check.
	Unrestricted bool
	// LimitsDatabases says that a request needs its Databases.
	LimitsDatabases bool

	skipSanitize bool
}

// A dialect is what the meaning of a rule depends on.
type dialect struct {
	catalog []Command
	// allChannels is acl-pubsub-default.
	allChannels bool
}

func (d dialect) blank() *Rules { return &Rules{Selectors: []Selector{{allChannels: d.allChannels}}} }

// A RuleError says which rule is wrong, and why.
type RuleError struct {
	Rule  string
	Cause error
}

func (e *RuleError) Error() string {
	return fmt.Sprintf("Error in ACL SETUSER modifier '%s': %v", e.Rule, e.Cause)
}

// amend returns rules with more applied. A selector may be spread over several words.
func (d dialect) amend(old *Rules, words []string) (*Rules, error) {
	r := new(*old)
	r.Passwords, r.Selectors = slices.Clone(r.Passwords), slices.Clone(r.Selectors)
	r.Selectors[0] = r.Selectors[0].clone()
	for len(words) > 0 {
		length := 1
		if strings.HasPrefix(words[0], "(") {
			if length = 1 + slices.IndexFunc(words, func(word string) bool { return strings.HasSuffix(word, ")") }); length == 0 {
				return nil, fmt.Errorf("Unmatched parenthesis in acl selector starting at '%s'.", words[0])
			}
		}
		rule := strings.Join(words[:length], " ")
		if err := d.apply(r, rule); err != nil {
			return nil, &RuleError{rule, err}
		}
		words = words[length:]
	}
	own := &r.Selectors[0]
	own.compile(d.catalog)
	r.Unrestricted = own.allKeys && own.allChannels && !own.someDatabases && !slices.Contains(own.allowed, false)
	r.LimitsDatabases = slices.ContainsFunc(r.Selectors, func(s Selector) bool { return s.someDatabases })
	return r, nil
}

func (d dialect) apply(r *Rules, rule string) error {
	switch word := strings.ToLower(rule); {
	case word == "":
	case word == "on" || word == "off":
		r.Enabled = word == "on"
	case word == "nopass" || word == "resetpass":
		r.NoPassword, r.Passwords = word == "nopass", nil
	case word == "sanitize-payload" || word == "skip-sanitize-payload":
		r.skipSanitize = word != "sanitize-payload"
	case word == "clearselectors":
		r.Selectors = r.Selectors[:1]
	case word == "reset":
		*r = *d.blank()
	case strings.IndexByte("><#!", rule[0]) >= 0:
		return r.changePassword(rule[0], rule[1:])
	case rule[0] == '(':
		selector := Selector{allChannels: d.allChannels}
		for inner := range strings.FieldsSeq(rule[1 : len(rule)-1]) {
			if err := selector.apply(inner, d.catalog); err != nil {
				return err
			}
			// Written to a file, it would read as the selector's end.
			if strings.HasSuffix(inner, ")") {
				return errors.New("A rule inside a selector cannot end in ')'; in a pattern, write '[)]'")
			}
		}
		selector.compile(d.catalog)
		r.Selectors = append(r.Selectors, selector)
	default:
		return r.Selectors[0].apply(rule, d.catalog)
	}
	return nil
}

func hashOf(password []byte) string {
	sum := sha256.Sum256(password)
	return hex.EncodeToString(sum[:])
}

func (r *Rules) changePassword(operator byte, text string) error {
	hash := text
	if operator == '>' || operator == '<' {
		hash = hashOf([]byte(text))
	} else if len(hash) != 2*sha256.Size || strings.Trim(hash, "0123456789abcdef") != "" {
		return errors.New("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
	}
	at, adds := slices.Index(r.Passwords, hash), operator == '>' || operator == '#'
	switch {
	case adds && at < 0:
		r.Passwords, r.NoPassword = append(r.Passwords, hash), false
	case adds:
	case at < 0:
		return errors.New("The password you are trying to remove from the user does not exist")
	default:
		r.Passwords = slices.Delete(r.Passwords, at, at+1)
	}
	return nil
}

// Admits reports whether a password logs the user in.
func (r *Rules) Admits(password []byte) bool {
	given := []byte(hashOf(password))
	return r.Enabled && (r.NoPassword || slices.ContainsFunc(r.Passwords, func(hash string) bool {
		return subtle.ConstantTimeCompare([]byte(hash), given) == 1
	}))
}

// Flags returns the rules that are single words about the user as a whole.
func (r *Rules) Flags() []string {
	flags := []string{"off"}
	if r.Enabled {
		flags[0] = "on"
	}
	if r.NoPassword {
		flags = append(flags, "nopass")
	}
	if r.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// String returns words that give a new user these rules.
func (r *Rules) String() string {
	words := r.Flags()
	for _, hash := range r.Passwords {
		words = append(words, "#"+hash)
	}
	words = append(words, r.Selectors[0].String())
	for _, selector := range r.Selectors[1:] {
		words = append(words, "("+selector.String()+")")
	}
	return strings.Join(words, " ")
}

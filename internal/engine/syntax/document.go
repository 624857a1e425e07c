package syntax

import (
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// valueTypes says what a value is by its name in a Syntax. Any other is a string.
var valueTypes = map[string][]string{
	"key":       {"key", "key1", "key2", "newkey", "source", "destination"},
	"integer":   {"count", "numkeys", "numfields", "numids", "numvertices", "seconds", "milliseconds", "db", "port", "slot", "cursor", "rank", "limit", "length", "ttl"},
	"double":    {"longitude", "latitude", "radius", "width", "height", "score"},
	"unix-time": {"unix-seconds", "unix-milliseconds", "unix-ms"},
	"pattern":   {"pattern"},
}

// Document writes arguments as COMMAND DOCS has them, for a command with so many key specs.
func Document(reply *resp.Writer, arguments []Argument, keySpecs int) {
	(&documenter{reply: reply, keySpecs: keySpecs, keys: countKeys(arguments)}).write(arguments)
}

func countKeys(arguments []Argument) (keys int) {
	for _, a := range arguments {
		if keys += countKeys(a.Children()); slices.Contains(valueTypes["key"], a.Name) {
			keys++
		}
	}
	return keys
}

// A documenter writes the arguments of one command.
type documenter struct {
	reply *resp.Writer
	// Of the command's keys, so many have been written.
	keySpecs, keys, written int
}

func (d *documenter) write(arguments []Argument) {
	d.reply.Array(len(arguments))
	for _, a := range arguments {
		kind := d.typeOf(a)
		pairs := []any{"name", nameOf(a), "type", kind}
		if a.Children() == nil {
			pairs = append(pairs, "display_text", nameOf(a))
		}
		if kind == "key" {
			pairs = append(pairs, "key_spec_index", d.nextKeySpec())
		}
		if a.Token != "" {
			pairs = append(pairs, "token", strings.Trim(a.Token, `"`))
		}
		if flags := flagsOf(a); flags != nil {
			pairs = append(pairs, "flags", func() { d.reply.StatusSet("", flags) })
		}
		if a.Children() != nil {
			pairs = append(pairs, "arguments", func() { d.write(a.Children()) })
		}
		d.reply.MapOf(pairs...)
	}
}

func (d *documenter) typeOf(a Argument) string {
	switch {
	case a.Choices != nil:
		return "oneof"
	case a.Block != nil:
		return "block"
	case a.IsKeyword():
		return "pure-token"
	}
	for kind, names := range valueTypes {
		if slices.Contains(names, a.Name) && (kind != "key" || d.keySpecs > 0) {
			return kind
		}
	}
	return "string"
}

// nextKeySpec pairs the keys with their specs in order, and the last of several with
// the last. Between those, SORT has a spec for its patterns.
func (d *documenter) nextKeySpec() int {
	if d.written++; d.written == d.keys && d.keys > 1 {
		return d.keySpecs - 1
	}
	return min(d.written, d.keySpecs) - 1
}

// nameOf makes up a name for what is no value.
func nameOf(a Argument) string {
	switch {
	case a.Name != "":
		return a.Name
	case a.Token != "":
		return strings.ToLower(a.Token)
	case a.Choices != nil:
		return nameOf(a.Choices[0]) + "-choice"
	}
	return nameOf(a.Block[0]) + "-block"
}

func flagsOf(a Argument) (flags []string) {
	if a.Optional {
		flags = append(flags, "optional")
	}
	if a.Repeats {
		flags = append(flags, "multiple")
	}
	if a.TokenRepeats {
		flags = append(flags, "multiple_token")
	}
	return flags
}

package command

import "github.com/holdfast-kv/holdfast/internal/base/number"

// A floatSyntax says how a command may spell numbers. A client gets Valkey's, so that every replica
// can read what is logged. A replayed command gets C's, since Redis sends on what it was given.
type floatSyntax struct{ replayed bool }

func floatsOf(c *Call) floatSyntax { return floatSyntax{c.Replayed()} }

func (s floatSyntax) parse(arg []byte) (float64, bool) {
	f, ok := number.ParseFloat(arg)
	if !ok && s.replayed {
		return number.ParseCFloat(arg)
	}
	return f, ok
}

// parseBound is for an end of a range of scores.
func (s floatSyntax) parseBound(arg []byte) (float64, bool) {
	if s.replayed {
		return number.ParseCFloat(arg)
	}
	return number.ParseLooseFloat(arg)
}

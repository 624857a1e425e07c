package lib

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// maxNesting bounds what cjson and cmsgpack read or write, whatever a script configures.
const maxNesting = 4000

// JSONSettings is how scripts have configured cjson. Its zero value has the defaults.
type JSONSettings struct{ latest atomic.Pointer[jsonSettings] }

// Reset goes back to the defaults.
func (s *JSONSettings) Reset() { s.latest.Store(nil) }

func (s *JSONSettings) current() *jsonSettings {
	if latest := s.latest.Load(); latest != nil {
		return latest
	}
	return &defaultJSON
}

// jsonSettings is replaced, never changed.
type jsonSettings [jsonSettingCount]int

// An array is too sparse if its last key is above sparseSafe, and sparseRatio times its size.
const (
	encodeDepth = iota
	decodeDepth
	encodePrecision
	sparseAsObject
	sparseRatio
	sparseSafe
	encodeInvalid
	decodeInvalid
	keepBuffer
	jsonSettingCount
)

// A setting that is a choice has one of these.
const (
	off = iota
	on
	asNull
)

var switchNames = []string{"off", "on", "null"}

var defaultJSON = jsonSettings{
	encodeDepth: 1000, decodeDepth: 1000, encodePrecision: value.Precision, sparseRatio: 2, sparseSafe: 10, decodeInvalid: on, keepBuffer: on,
}

// A jsonCodec is one instance of cjson.
type jsonCodec struct {
	settings *jsonSettings
	changed  bool
}

// fill gives a table the codec's functions.
func (c *jsonCodec) fill(s *vm.State, table *vm.Table) *vm.Table {
	s.Extend(table, library{
		"encode": c.encode,
		"decode": c.decode,
		"new": func(t *thread) int {
			return t.Return((&jsonCodec{settings: &defaultJSON}).fill(t.State, t.NewTable(0, 16)).Value())
		},
		"encode_max_depth":        c.setter(intSetting(encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":        c.setter(intSetting(decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision": c.setter(intSetting(encodePrecision, 1, value.Precision)),
		"encode_keep_buffer":      c.setter(choiceSetting(keepBuffer, on)),
		"encode_invalid_numbers":  c.setter(choiceSetting(encodeInvalid, asNull)),
		"decode_invalid_numbers":  c.setter(choiceSetting(decodeInvalid, on)),
		"encode_sparse_array":     c.setter(choiceSetting(sparseAsObject, on), intSetting(sparseRatio, 0, math.MaxInt32), intSetting(sparseSafe, 0, math.MaxInt32)),
	})
	s.SetNamed(table, "null", value.Null)
	s.SetNamed(table, "_NAME", s.String("cjson"))
	s.SetNamed(table, "_VERSION", s.String("2.1.0"))
	return table
}

// A setting takes its value from an argument, unless that is nil.
type setting struct {
	index, low, high int
	isChoice         bool
}

func intSetting(index, low, high int) setting { return setting{index, low, high, false} }
func choiceSetting(index, last int) setting   { return setting{index, off, last, true} }

func (c *jsonCodec) setter(settings ...setting) vm.Func {
	return func(t *thread) int {
		if t.Count() > len(settings) {
			t.BadArgument(len(settings)+1, "found too many arguments")
		}
		t.SetCount(len(settings))
		for i, s := range settings {
			if t.Arg(i+1) != value.Nil {
				c.set(s.index, s.read(t, i+1))
			}
			switch n := c.settings[s.index]; {
			case !s.isChoice:
				t.Push(value.Int(n))
			case n == asNull:
				t.Push(t.String(switchNames[asNull]))
			default:
				t.Push(value.Bool(n == on))
			}
		}
		return len(settings)
	}
}

func (c *jsonCodec) set(index, n int) {
	if c.settings[index] != n {
		next := *c.settings
		next[index] = n
		c.settings, c.changed = &next, true
	}
}

func (s setting) read(t *thread, arg int) int {
	switch {
	case !s.isChoice:
		n := t.IntArg(arg)
		if n < s.low || n > s.high {
			t.BadArgument(1, fmt.Sprintf("expected integer between %d and %d", s.low, s.high))
		}
		return n
	case t.Arg(arg) == value.False:
		return off
	case t.Arg(arg) == value.True:
		return on
	}
	index := slices.Index(switchNames[:s.high+1], string(t.TextArg(arg)))
	if index < 0 {
		t.BadArgument(arg, fmt.Sprintf("invalid option '%s'", t.TextArg(arg)))
	}
	return index
}

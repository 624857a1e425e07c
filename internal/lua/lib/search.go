package lib

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// anchor takes a leading ^ off the pattern.
func (m *matcher) anchor() {
	if m.anchored = len(m.pattern) > 0 && m.pattern[0] == '^'; m.anchored {
		m.pattern = m.pattern[1:]
	}
}

func patternOf(t *thread, v vm.Value) []byte {
	t.Spend(len(t.Text(v)))
	return value.BeforeZero(t.Text(v))
}

func search(t *thread, wantsPosition bool) int {
	m := matcher{thread: t, text: t.TextArg(1), pattern: patternOf(t, t.StringArg(2))}
	from := min(max(fromStart(t.IntOr(3, 1), m.text)-1, 0), len(m.text))
	if wantsPosition && (t.Arg(4).Truthy() || !bytes.ContainsAny(m.pattern, "^$*+?.([%-")) {
		return searchPlain(t, m.text, t.TextArg(2), from)
	}
	switch m.anchor(); {
	case !m.find(from):
		return t.Return(value.Nil)
	case !wantsPosition:
		return m.pushCaptures()
	case m.count == 0:
		return t.ReturnAll(value.Int(m.start+1), value.Int(m.end))
	}
	return t.ReturnAll(value.Int(m.start+1), value.Int(m.end)) + m.pushCaptures()
}

func searchPlain(t *thread, text, wanted []byte, from int) int {
	at := bytes.Index(text[from:], wanted)
	if at < 0 {
		t.Spend(len(text) - from)
		return t.Return(value.Nil)
	}
	t.Spend(at)
	return t.ReturnAll(value.Int(from+at+1), value.Int(from+at+len(wanted)))
}

// These are what the function that gmatch returns is bound to.
const (
	boundText = iota
	boundPattern
	boundPosition
)

func eachMatch(t *thread) int {
	return t.Return(t.NewFunc(nextMatch, t.StringArg(1), t.Bytes(patternOf(t, t.StringArg(2))), value.Int(0)))
}

func nextMatch(t *thread) int {
	m, position := matcher{thread: t, text: t.Text(*t.Bound(boundText)), pattern: t.Text(*t.Bound(boundPattern))}, t.Bound(boundPosition)
	if !m.find(int(position.Float())) {
		return 0
	}
	*position = value.Int(max(m.end, m.start+1))
	return m.pushCaptures()
}

func substitute(t *thread) int {
	m := matcher{thread: t, text: t.TextArg(1), pattern: patternOf(t, t.StringArg(2))}
	most, replacement := t.IntOr(4, len(m.text)+1), t.Arg(3)
	if m.anchor(); m.anchored {
		most = min(most, 1)
	}
	if replacement.IsText() {
		replacement = t.StringArg(3)
	} else if !replacement.Is(value.Table) && !replacement.Is(value.Function) {
		t.BadArgument(3, "string/function/table expected")
	}
	result, copied, count := t.NewBuffer(), 0, 0
	for from := 0; count < most && m.find(from); from = max(m.end, m.start+1) {
		result.Add(m.text[copied:m.start])
		if replacement.Is(value.String) {
			m.addTemplate(result, t.Text(replacement))
		} else {
			m.addComputed(result, replacement)
		}
		copied = m.end
		count++
	}
	result.Add(m.text[copied:])
	return t.ReturnAll(result.Value(), value.Int(count))
}

func (m *matcher) addComputed(result vm.Buffer, source vm.Value) {
	var replacement vm.Value
	if source.Is(value.Table) {
		replacement = m.Index(source, m.capture(0))
	} else {
		before := m.Count()
		m.pushCaptures()
		replacement = m.Call(source, m.Args(before+1)...)
		m.SetCount(before)
	}
	if !replacement.Truthy() {
		result.Add(m.text[m.start:m.end])
	} else if !result.AddText(replacement) {
		m.Fail("invalid replacement value (a %s)", replacement.Kind())
	}
}

func (m *matcher) addTemplate(result vm.Buffer, template []byte) {
	for m.Spend(len(template)); ; {
		plain, rest, escaped := bytes.Cut(template, []byte("%"))
		result.Add(plain)
		switch {
		case !escaped:
			return
		case len(rest) == 0:
			result.AddByte(0) // Lua escapes the string's terminator.
			return
		case rest[0] == '0':
			result.Add(m.text[m.start:m.end])
		case !value.IsDigit(rest[0]):
			result.AddByte(rest[0])
		default:
			if start, end := m.bounds(int(rest[0] - '1')); end == positionOnly {
				result.AddText(value.Int(start + 1))
			} else {
				result.Add(m.text[start:end])
			}
		}
		template = rest[1:]
	}
}

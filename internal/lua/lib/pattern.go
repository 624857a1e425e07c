package lib

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

const (
	maxCaptures = 32
	// maxPatternDepth bounds the captures and quantifiers that one match passes through.
	maxPatternDepth = 10000

	noMatch = -1
	// These are the ends of a capture that is still open, and of one that is "()".
	stillOpen, positionOnly = -1, -2
)

// A matcher looks for a Lua pattern in a text, by backtracking. As in Lua, a
// malformed pattern is an error only if a match gets as far as the fault.
// Its methods call a place in the text at, and one in the pattern item.
type matcher struct {
	*thread
	text, pattern []byte
	anchored      bool

	// start and end are those of the last match.
	start, end int
	// work is what has not yet been spent.
	work     int
	count    int
	captures [maxCaptures]struct{ start, end int32 }
}

// workPerSpend keeps the accounts out of the inner loops.
const workPerSpend = 1024

// toil counts a look at so many bytes of the text or the pattern.
func (m *matcher) toil(bytes int) {
	if m.work += bytes; m.work > workPerSpend {
		m.spendWork()
	}
}

func (m *matcher) spendWork() {
	m.Spend(slotBytes * m.work)
	m.work = 0
}

// find looks for the first match that starts at from or later.
func (m *matcher) find(from int) bool {
	for m.start, m.end = from, noMatch; m.start <= len(m.text); m.start++ {
		m.count = 0
		if m.end = m.match(m.start, 0, 0); m.end != noMatch || m.anchored {
			break
		}
	}
	m.spendWork()
	return m.end != noMatch
}

// bounds returns those of a capture, counted from 0. A pattern with none captures the whole match.
func (m *matcher) bounds(index int) (start, end int) {
	if index == 0 && m.count == 0 {
		return m.start, m.end
	}
	if index >= m.count {
		m.Fail("invalid capture index")
	}
	c := m.captures[index]
	if c.end == stillOpen {
		m.Fail("unfinished capture")
	}
	return int(c.start), int(c.end)
}

func (m *matcher) capture(index int) vm.Value {
	start, end := m.bounds(index)
	if end == positionOnly {
		return value.Int(start + 1)
	}
	return m.Bytes(m.text[start:end])
}

func (m *matcher) pushCaptures() int {
	for i := range max(m.count, 1) {
		m.Push(m.capture(i))
	}
	return max(m.count, 1)
}

// symbol returns a byte of the pattern, or zero past its end.
func (m *matcher) symbol(item int) byte {
	if item < len(m.pattern) {
		return m.pattern[item]
	}
	return 0
}

// match returns the end of a match of the rest of the pattern, or noMatch.
func (m *matcher) match(at, item, depth int) int {
	if depth > maxPatternDepth {
		m.Fail("pattern too complex")
	}
	for m.toil(4); at != noMatch && item < len(m.pattern); m.work += 4 {
		switch first, second := m.pattern[item], m.symbol(item+1); {
		case first == '(':
			return m.openCapture(at, item+1, depth+1)
		case first == ')':
			return m.closeCapture(at, item+1, depth+1)
		case first == '$' && second == 0 && at == len(m.text):
			return at
		case first == '$' && second == 0:
			return noMatch
		case first == '%' && second == 'b':
			at, item = m.balanced(at, item+2), item+4
		case first == '%' && second == 'f':
			at, item = m.frontier(at, item+2)
		case first == '%' && value.IsDigit(second):
			at, item = m.repetitionOf(at, int(second)-'1'), item+2
		default:
			class := m.pattern[item : item+1]
			if first == '%' && second != 0 {
				class = m.pattern[item : item+2]
			} else if first == '%' || first == '[' {
				class = m.classAt(item)
			}
			item += len(class)
			quantifier, accepted := m.symbol(item), at < len(m.text) && accepts(class, m.text[at])
			switch repeats := quantifier == '*' || quantifier == '?' || quantifier == '-'; {
			case !accepted && repeats:
				item++
			case !accepted:
				return noMatch
			case repeats || quantifier == '+':
				return m.quantified(at, class, item, depth+1)
			default:
				at++
			}
		}
	}
	return at
}

// quantified takes the place of the quantifier, after a class that accepts the text's next byte.
// The first try is always made, since it shows a fault in the rest of the pattern.
func (m *matcher) quantified(at int, class []byte, item, depth int) int {
	quantifier, least := m.pattern[item], at
	if quantifier == '+' {
		least++
	}
	if quantifier == '?' {
		at++
	} else if quantifier != '-' {
		at += 1 + m.span(class, m.text[at+1:])
	}
	if end := m.match(at, item+1, depth); end != noMatch {
		return end
	}
	for literal := m.literalAt(item + 1); ; m.toil(len(class)) {
		if quantifier != '-' && at > least {
			at--
		} else if quantifier == '-' && at < len(m.text) && accepts(class, m.text[at]) {
			at++
		} else {
			return noMatch
		}
		if literal == 0 || at < len(m.text) && m.text[at] == literal {
			if end := m.match(at, item+1, depth); end != noMatch {
				return end
			}
		}
	}
}

// literalAt returns the byte with which a match of the rest of the pattern must start, or zero.
func (m *matcher) literalAt(item int) byte {
	if m.symbol(item) == ')' {
		item++
	}
	switch m.symbol(item + 1) {
	case '*', '?', '-':
		return 0
	}
	switch literal := m.symbol(item); literal {
	case '(', ')', '%', '[', '.', '$':
		return 0
	default:
		return literal
	}
}

// span returns how many bytes in a row a class accepts.
func (m *matcher) span(class, text []byte) (count int) {
	switch {
	case class[0] == '.':
		return len(text)
	case class[0] == '%' && classBits[class[1]] != 0:
		for bit := classBits[class[1]]; count < len(text) && memberships[text[count]]&bit != 0; {
			count++
		}
	case len(class) == len("[^,]") && class[1] == '^':
		if count = bytes.IndexByte(text, class[2]); count < 0 {
			count = len(text)
		}
	default:
		for ; count < len(text) && accepts(class, text[count]); count++ {
			m.toil(len(class))
		}
	}
	m.toil(count)
	return count
}

func (m *matcher) openCapture(at, item, depth int) int {
	if m.count == maxCaptures {
		m.Fail("too many captures")
	}
	c := &m.captures[m.count]
	c.start, c.end = int32(at), stillOpen
	if m.symbol(item) == ')' {
		c.end, item = positionOnly, item+1
	}
	m.count++
	end := m.match(at, item, depth)
	if end == noMatch {
		m.count--
	}
	return end
}

func (m *matcher) closeCapture(at, item, depth int) int {
	for i := m.count - 1; i >= 0; i-- {
		if c := &m.captures[i]; c.end == stillOpen {
			c.end = int32(at)
			end := m.match(at, item, depth)
			if end == noMatch {
				c.end = stillOpen
			}
			return end
		}
	}
	return m.Fail("invalid pattern capture")
}

func (m *matcher) repetitionOf(at, index int) int {
	if index < 0 || index >= m.count || m.captures[index].end == stillOpen {
		m.Fail("invalid capture index")
	}
	c := m.captures[index]
	if c.end == positionOnly {
		return noMatch
	}
	if m.toil(int(c.end - c.start)); !bytes.HasPrefix(m.text[at:], m.text[c.start:c.end]) {
		return noMatch
	}
	return at + int(c.end-c.start)
}

func (m *matcher) balanced(at, item int) int {
	opening, closing := m.symbol(item), m.symbol(item+1)
	if closing == 0 {
		m.Fail("unbalanced pattern")
	}
	if at == len(m.text) || m.text[at] != opening {
		return noMatch
	}
	for open, i := 1, at+1; i < len(m.text); i++ {
		switch m.toil(1); m.text[i] {
		case closing:
			if open--; open == 0 {
				return i + 1
			}
		case opening:
			open++
		}
	}
	return noMatch
}

func (m *matcher) frontier(at, item int) (end, next int) {
	if m.symbol(item) != '[' {
		m.Fail("missing '[' after '%%f' in pattern")
	}
	set := m.classAt(item)
	var before, after byte
	if at > 0 {
		before = m.text[at-1]
	}
	if at < len(m.text) {
		after = m.text[at]
	}
	if inSet(before, set) || !inSet(after, set) {
		return noMatch, item
	}
	return at, item + len(set)
}

// classAt returns the part of the pattern that stands for one byte.
func (m *matcher) classAt(item int) []byte {
	end := item + 1
	switch m.pattern[item] {
	case '%':
		if end++; end > len(m.pattern) {
			m.Fail("malformed pattern (ends with '%%')")
		}
	case '[':
		if m.symbol(end) == '^' {
			end++
		}
		// The first member may be a bracket.
		for first := end; end == first || m.symbol(end) != ']'; end++ {
			if end >= len(m.pattern) {
				m.Fail("malformed pattern (missing ']')")
			}
			if m.pattern[end] == '%' {
				end++
			}
		}
		end++
		m.toil(end - item)
	}
	return m.pattern[item:end]
}

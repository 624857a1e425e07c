package compile

import (
	"strings"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// numeral takes all that could belong to a number, so that "3x" is one bad token.
func (l *lexer) numeral() kind {
	start := l.at
	l.skipWhile(func(c byte) bool { return value.IsDigit(c) || c == '.' })
	if l.peek(0)|0x20 == 'e' && (l.peek(1) == '+' || l.peek(1) == '-') {
		l.at += 2
	}
	l.skipWhile(isWordPart)
	l.token.text = l.source[start:l.at]
	l.scratch = append(l.scratch[:0], l.token.text...)
	number, size := value.ScanNumber(l.scratch)
	if size < len(l.scratch) && !l.lenient {
		failNear("malformed number", l.token.text)
	}
	l.token.number, l.at = number, start+size
	return tokenNumber
}

// bracketLevel counts the equals signs after the bracket at a place.
func (l *lexer) bracketLevel(at int) int {
	rest := l.source[at+1:]
	return len(rest) - len(strings.TrimLeft(rest, "="))
}

// longText reads from an opening long bracket to its match. Each line break becomes LF.
func (l *lexer) longText(level int, unfinished string) string {
	if l.at += level + 2; isLineBreak(l.peek(0)) {
		l.skipLineBreak()
	}
	start := l.at
	for l.scratch = l.scratch[:0]; l.at < len(l.source); {
		switch c := l.source[l.at]; {
		case c == ']' && l.bracketLevel(l.at) == level && l.peek(level+1) == ']':
			text := l.shared(start)
			l.at += level + 2
			return text
		case isLineBreak(c):
			l.skipLineBreak()
			l.scratch = append(l.scratch, '\n')
		default:
			l.at++
			l.scratch = append(l.scratch, c)
		}
	}
	failNear(unfinished, tokenEOF.String())
	return ""
}

// shared returns scratch, as a part of the source if that has the same text from start on.
func (l *lexer) shared(start int) string {
	if written := l.source[start:l.at]; written == string(l.scratch) {
		return written
	}
	return string(l.scratch)
}

func (l *lexer) quotedText(quote byte) string {
	l.at++
	start := l.at
	l.skipWhile(func(c byte) bool { return c != quote && c != '\\' && !isLineBreak(c) })
	if l.peek(0) == quote {
		l.at++
		return l.source[start : l.at-1]
	}
	for l.scratch = append(l.scratch[:0], l.source[start:l.at]...); l.at < len(l.source); {
		switch c := l.source[l.at]; {
		case c == quote:
			l.at++
			return string(l.scratch)
		case isLineBreak(c):
			failNear("unfinished string", string(quote)+string(l.scratch))
		case c == '\\':
			if l.at++; l.at < len(l.source) {
				l.scratch = append(l.scratch, l.escape(quote))
			}
		default:
			l.at++
			l.scratch = append(l.scratch, c)
		}
	}
	failNear("unfinished string", tokenEOF.String())
	return ""
}

// escape reads what follows a backslash.
func (l *lexer) escape(quote byte) byte {
	c := l.peek(0)
	switch {
	case isLineBreak(c):
		l.skipLineBreak()
		return '\n'
	case value.IsDigit(c):
		code := 0
		for end := l.at + 3; l.at < end && value.IsDigit(l.peek(0)); l.at++ {
			code = 10*code + int(l.peek(0)-'0')
		}
		if code > 255 && !l.lenient {
			failNear("escape sequence too large", string(quote)+string(l.scratch))
		}
		return byte(code)
	}
	l.at++
	if i := strings.IndexByte("abfnrtv", c); i >= 0 {
		return "\a\b\f\n\r\t\v"[i]
	}
	return c
}

package compile

import (
	"strings"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// A lexer splits the source into tokens, one at a time.
type lexer struct {
	Options
	source string
	// at is the first byte that was not read, and line is its line.
	at   int
	line int32
	// lastLine is where the token before the present one ended.
	lastLine int32
	token    token
	// lenient accepts what Options.Stored says.
	lenient bool
	scratch []byte
}

// A syntaxError is what the compiler panics with.
type syntaxError struct{ message string }

func failNear(message, near string) {
	near, _, _ = strings.Cut(near, "\x00")
	panic(syntaxError{message + " near '" + near + "'"})
}

// fail blames the present token.
func (l *lexer) fail(message string) {
	switch t := l.token; t.kind {
	case 0:
		panic(syntaxError{message})
	case tokenName, tokenNumber:
		failNear(message, t.text)
	case tokenString:
		opening := l.source[t.start : t.start+1]
		closing := opening
		if opening == "[" {
			opening = l.source[t.start:][:l.bracketLevel(int(t.start))+2]
			closing = strings.ReplaceAll(opening, "[", "]")
		}
		failNear(message, opening+t.text+closing)
	}
	failNear(message, l.token.kind.String())
}

// peek returns a byte after the next one, or zero past the end.
func (l *lexer) peek(ahead int) byte {
	if at := l.at + ahead; at < len(l.source) {
		return l.source[at]
	}
	return 0
}

func (l *lexer) nextToken() {
	l.lastLine = l.line
	l.skipBlanks()
	l.token.start = int32(l.at)
	l.token.kind = l.scan()
}

// assignmentFollows reports whether the token after the present one is "=".
func (l *lexer) assignmentFollows() bool {
	l.skipBlanks()
	return l.peek(0) == '=' && l.peek(1) != '='
}

func isLineBreak(c byte) bool { return c == '\n' || c == '\r' }

// skipLineBreak takes CR and LF together, in either order.
func (l *lexer) skipLineBreak() {
	if isLineBreak(l.peek(1)) && l.peek(1) != l.peek(0) {
		l.at++
	}
	l.at, l.line = l.at+1, l.line+1
}

func (l *lexer) skipBlanks() {
	for {
		switch c := l.peek(0); {
		case c > '-':
			return
		case isLineBreak(c):
			l.skipLineBreak()
		case value.IsSpace(c):
			l.at++
		case c == '-' && l.peek(1) == '-':
			l.at += 2
			l.skipComment()
		default:
			return
		}
	}
}

func (l *lexer) skipComment() {
	if l.peek(0) == '[' {
		if level := l.bracketLevel(l.at); l.peek(level+1) == '[' {
			l.longText(level, "unfinished long comment")
			return
		}
	}
	for l.at < len(l.source) && !isLineBreak(l.source[l.at]) {
		l.at++
	}
}

func isWordPart(c byte) bool { return value.IsLetter(c) || c == '_' || value.IsDigit(c) }

func (l *lexer) skipWhile(in func(byte) bool) {
	at := l.at
	for at < len(l.source) && in(l.source[at]) {
		at++
	}
	l.at = at
}

func (l *lexer) scan() kind {
	if l.at == len(l.source) {
		return tokenEOF
	}
	switch c := l.source[l.at]; {
	case value.IsLetter(c) || c == '_':
		l.skipWhile(isWordPart)
		l.token.text = l.source[l.token.start:l.at]
		return kindOfWord(l.token.text)
	case value.IsDigit(c) || c == '.' && value.IsDigit(l.peek(1)):
		return l.numeral()
	case c == '"' || c == '\'':
		l.token.text = l.quotedText(c)
		return tokenString
	default:
		return l.punctuation(c)
	}
}

func (l *lexer) punctuation(c byte) kind {
	found, size := kind(c), 1
	switch next := l.peek(1); {
	case c == '[' && (next == '[' || next == '='):
		level := l.bracketLevel(l.at)
		if l.peek(level+1) != '[' {
			failNear("invalid long string delimiter", l.source[l.at:l.at+level+1])
		}
		l.token.text = l.longText(level, "unfinished long string")
		return tokenString
	case c == '.' && next == '.' && l.peek(2) == '.':
		found, size = tokenDots, 3
	case c == '.' && next == '.':
		found, size = tokenConcat, 2
	case next == '=':
		if i := strings.IndexByte("=><~", c); i >= 0 {
			found, size = tokenEqual+kind(i), 2
		}
	}
	l.at += size
	return found
}

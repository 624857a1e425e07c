// Package glob matches the patterns of KEYS, SCAN, PSUBSCRIBE and ACL rules.
package glob

// Match reports whether text matches pattern. "*" is any run of bytes, "?" any
// byte, "[a-c]" and "[^a-c]" a class, and "\" quotes the next byte. foldCase
// makes ASCII letters match in either case.
//
// It takes at most len(pattern) × len(text) steps, and does not allocate.
func Match(pattern, text []byte, foldCase bool) bool {
	// Only the latest star is ever retried: whatever an earlier star could
	// absorb by growing, the latest can absorb as well.
	afterStar, starEnd := -1, 0
	p, t := 0, 0
	for t < len(text) {
		if p < len(pattern) {
			if pattern[p] == '*' {
				p++
				if p == len(pattern) {
					return true
				}
				afterStar, starEnd = p, t
				continue
			}
			if letter := pattern[p]; foldCase || isSpecial(letter) {
				if width, ok := matchByte(pattern[p:], text[t], foldCase); ok {
					p, t = p+width, t+1
					continue
				}
			} else if letter == text[t] {
				p, t = p+1, t+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		if letter := pattern[afterStar]; !foldCase && !isSpecial(letter) {
			for starEnd < len(text) && text[starEnd] != letter {
				starEnd++
			}
		}
		p, t = afterStar, starEnd
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

func isSpecial(letter byte) bool { return letter == '?' || letter == '[' || letter == '\\' }

// matchByte matches c against the first element of pattern, and returns that
// element's width.
func matchByte(pattern []byte, c byte, foldCase bool) (width int, ok bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, c, foldCase)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, fold(pattern[1], foldCase) == fold(c, foldCase)
	}
	return 1, fold(pattern[0], foldCase) == fold(c, foldCase)
}

// matchClass lets the end of the pattern close a class, as Redis does.
func matchClass(pattern []byte, c byte, foldCase bool) (width int, ok bool) {
	rest := pattern[1:]
	negated := len(rest) > 0 && rest[0] == '^'
	if negated {
		rest = rest[1:]
	}
	folded, found := fold(c, foldCase), false
	for len(rest) > 0 {
		switch {
		case rest[0] == '\\' && len(rest) > 1:
			found = found || rest[1] == c
			rest = rest[2:]
		case rest[0] == ']':
			return len(pattern) - len(rest) + 1, found != negated
		case len(rest) > 2 && rest[1] == '-':
			low, high := min(rest[0], rest[2]), max(rest[0], rest[2])
			found = found || fold(low, foldCase) <= folded && folded <= fold(high, foldCase)
			rest = rest[3:]
		default:
			found = found || fold(rest[0], foldCase) == folded
			rest = rest[1:]
		}
	}
	return len(pattern), found != negated
}

func fold(c byte, foldCase bool) byte {
	if foldCase && 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

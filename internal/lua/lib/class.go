package lib

import "github.com/holdfast-kv/holdfast/internal/lua/value"

// accepts takes a class as a pattern spells it.
func accepts(class []byte, c byte) bool {
	switch class[0] {
	case '.':
		return true
	case '%':
		return inClass(c, class[1])
	case '[':
		return inSet(c, class)
	}
	return c == class[0]
}

// inSet takes a set with its brackets.
func inSet(c byte, set []byte) bool {
	i, end, inverted := 1, len(set)-1, set[1] == '^'
	if inverted {
		i++
	}
	for i < end {
		var found bool
		switch {
		case set[i] == '%':
			found, i = inClass(c, set[i+1]), i+2
		case set[i+1] == '-' && i+2 < end:
			found, i = set[i] <= c && c <= set[i+2], i+3
		default:
			found, i = c == set[i], i+1
		}
		if found {
			return !inverted
		}
	}
	return inverted
}

var namedClasses = map[byte]func(c byte) bool{
	'a': value.IsLetter,
	'c': func(c byte) bool { return c < ' ' || c == 0x7f },
	'd': value.IsDigit,
	'l': func(c byte) bool { return c-'a' < 26 },
	'p': func(c byte) bool { return c > ' ' && c < 0x7f && !value.IsLetter(c) && !value.IsDigit(c) },
	's': value.IsSpace,
	'u': func(c byte) bool { return c-'A' < 26 },
	'w': func(c byte) bool { return value.IsLetter(c) || value.IsDigit(c) },
	'x': value.IsHexDigit,
	'z': func(c byte) bool { return c == 0 },
}

// classBits has a bit for each letter that names a class, and memberships has for each byte
// the bits of those that it is in. A capital letter inverts its class.
var classBits, memberships = func() (bits, members [256]uint32) {
	bit := uint32(1)
	for letter, has := range namedClasses {
		inside, outside := bit, bit<<1
		bits[letter], bits[letter-'a'+'A'], bit = inside, outside, bit<<2
		for c := range members {
			if has(byte(c)) {
				members[c] |= inside
			} else {
				members[c] |= outside
			}
		}
	}
	return bits, members
}()

// inClass takes the character after a percent sign, which stands for itself unless it names a class.
func inClass(c, class byte) bool {
	if bit := classBits[class]; bit != 0 {
		return memberships[c]&bit != 0
	}
	return c == class
}

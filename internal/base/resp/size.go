package resp

import "bytes"

// ReplyBytes returns the length of the reply that starts some whole replies. It returns all of input if that is malformed.
func ReplyBytes(input []byte) int {
	at := 0
	for missing := int64(1); missing > 0; missing-- {
		lineBytes := bytes.IndexByte(input[at:], '\n') + 1
		if lineBytes == 0 {
			return len(input)
		}
		kind := input[at]
		length, _, _ := parseLength(input, at+1)
		at, length = at+lineBytes, min(length, int64(len(input)))
		switch {
		case length < 0:
		case kind == '$' || kind == '=' || kind == '!':
			at = min(at+int(length)+2, len(input))
		case kind == '*' || kind == '~' || kind == '>':
			missing += length
		case kind == '%':
			missing += 2 * length
		case kind == '|':
			missing += 2*length + 1
		}
	}
	return at
}

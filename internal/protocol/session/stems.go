package session

import (
	"bytes"
	"slices"
)

// stems stand for families of keys that differ only in their ends. A value is never changed.
type stems []string

const (
	// A key that is shorter than minStemBytes stands only for itself.
	minStemBytes, maxStemBytes = 16, 256
	maxStems                   = 8
	// idBytes are those of numbers and UUIDs.
	idBytes = "0123456789abcdefABCDEF-"
)

func (s stems) cover(key []byte) bool {
	return slices.ContainsFunc(s, func(stem string) bool {
		return string(key[:min(len(key), max(len(stem), minStemBytes))]) == stem
	})
}

// with returns stems that cover a key too. They stay as long as they can, since all keys of an
// application may begin with one namespace.
func (s stems) with(key []byte) stems {
	end := min(max(len(bytes.TrimRight(key, idBytes)), minStemBytes), maxStemBytes, len(key))
	stem := string(key[:end])
	others := slices.DeleteFunc(slices.Clone(s), func(known string) bool {
		shared := 0
		for shared < min(len(known), len(stem)) && known[shared] == stem[shared] {
			shared++
		}
		if shared >= minStemBytes {
			stem = stem[:shared]
		}
		return shared >= minStemBytes
	})
	return append(stems{stem}, others[:min(len(others), maxStems-1)]...)
}

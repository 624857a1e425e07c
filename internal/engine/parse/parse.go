// Package parse reads the arguments of commands as Redis does, and refuses bad ones in its words.
package parse

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// These are Redis's words for a bad argument.
const (
	ErrSyntax     = resp.Error("ERR syntax error")
	ErrNotInteger = resp.Error("ERR value is not an integer or out of range")
	ErrNotFloat   = resp.Error("ERR value is not a valid float")
	ErrNegative   = resp.Error("ERR value is out of range, must be positive")
)

// Is reports whether an argument is a keyword, which is given in upper case.
func Is(arg []byte, keyword string) bool {
	if len(arg) != len(keyword) {
		return false
	}
	for i, letter := range arg {
		if letter-'a' < 26 {
			letter -= 'a' - 'A'
		}
		if letter != keyword[i] {
			return false
		}
	}
	return true
}

// Int reads a 64-bit integer.
func Int(arg []byte) (int64, error) {
	n, ok := number.ParseInt(arg)
	if !ok {
		return 0, ErrNotInteger
	}
	return n, nil
}

// IntIn reads an integer from low to high. Anything else gives invalid, or
// if that is nil Redis's general errors.
func IntIn(arg []byte, low, high int64, invalid error) (int64, error) {
	n, ok := number.ParseInt(arg)
	switch {
	case ok && n >= low && n <= high:
		return n, nil
	case invalid != nil:
		return 0, invalid
	case !ok:
		return 0, ErrNotInteger
	}
	return 0, resp.Errorf("ERR value is out of range, value must between %d and %d", low, high)
}

// Count reads an integer that is not negative.
func Count(arg []byte) (int, error) {
	n, err := IntIn(arg, 0, math.MaxInt64, ErrNegative)
	return int(n), err
}

// Strings copies arguments.
func Strings(args [][]byte) []string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = string(arg)
	}
	return texts
}

// UpTo reads an integer, and answers one outside 0 to high with outOfRange.
func UpTo(arg []byte, high int64, outOfRange resp.Error) (int64, error) {
	n, err := Int(arg)
	if err == nil && (n < 0 || n > high) {
		return 0, outOfRange
	}
	return n, err
}

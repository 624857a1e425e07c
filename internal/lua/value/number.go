package value

import (
	"bytes"
	"math"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/number"
)

const (
	// Precision is the number of digits with which Lua shows a number.
	Precision = 14
	// MaxNumberBytes is room for a number with that precision.
	MaxNumberBytes = 32
)

// AppendNumber formats a number as C's %.*g does.
func AppendNumber(dst []byte, n float64, precision int) []byte {
	switch whole := int64(n); {
	case float64(whole) == n && whole != 0 && precision >= Precision && math.Abs(n) < 1e14:
		return strconv.AppendInt(dst, whole, 10)
	case !math.IsNaN(n) && !math.IsInf(n, 0):
		return strconv.AppendFloat(dst, n, 'g', precision, 64)
	case math.Signbit(n):
		dst = append(dst, '-')
	}
	if math.IsNaN(n) {
		return append(dst, "nan"...)
	}
	return append(dst, "inf"...)
}

// IsSpace is C's isspace.
func IsSpace(c byte) bool { return c == ' ' || c-'\t' < 5 }

// IsDigit is C's isdigit.
func IsDigit(c byte) bool { return c-'0' < 10 }

// IsHexDigit is C's isxdigit.
func IsHexDigit(c byte) bool { return IsDigit(c) || c|0x20-'a' < 6 }

// IsLetter is C's isalpha.
func IsLetter(c byte) bool { return c|0x20-'a' < 26 }

// BeforeZero returns what C takes a string to be.
func BeforeZero(text []byte) []byte {
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return text[:at]
	}
	return text
}

// ParseNumber reads a string as a number, with any spaces around it.
func ParseNumber(text []byte) (float64, bool) {
	text = skipSpaces(text)
	n, size := ScanNumber(text)
	rest := skipSpaces(text[size:])
	return n, size > 0 && (len(rest) == 0 || rest[0] == 0)
}

func skipSpaces(text []byte) []byte {
	for len(text) > 0 && IsSpace(text[0]) {
		text = text[1:]
	}
	return text
}

// ScanNumber reads as much of a text as C's strtod does. The size is zero if it starts with no number.
func ScanNumber(text []byte) (n float64, size int) {
	if len(text) == 0 || text[0] != '-' && text[0] != '+' {
		return scanUnsigned(text)
	}
	if n, size = scanUnsigned(text[1:]); size == 0 {
		return 0, 0
	} else if text[0] == '-' {
		n = -n
	}
	return n, size + 1
}

// exactDigits is how many digits a float always holds. One division then rounds them rightly.
const exactDigits = 15

func scanUnsigned(text []byte) (n float64, size int) {
	var whole int64
	digits, point := 0, -1
	for ; size < len(text); size++ {
		if c := text[size]; IsDigit(c) {
			whole, digits = 10*whole+int64(c-'0'), digits+1
		} else if c == '.' && point < 0 {
			point = digits
		} else {
			break
		}
	}
	if digits == 0 {
		return scanWord(text)
	}
	if size == 1 && len(text) > 2 && text[0] == '0' && text[1]|0x20 == 'x' {
		return scanHex(text)
	}
	switch exponent := exponentSize(text[size:], 'e'); {
	case exponent > 0 || digits > exactDigits:
		n, _ = strconv.ParseFloat(string(text[:size+exponent]), 64) // Out of range is infinity, as in C.
		return n, size + exponent
	case point >= 0:
		return float64(whole) / math.Pow10(digits-point), size
	}
	return float64(whole), size
}

func scanWord(text []byte) (n float64, size int) {
	starts := func(word string) bool {
		return len(text) >= len(word) && bytes.EqualFold(text[:len(word)], []byte(word))
	}
	switch {
	case starts("infinity"):
		return math.Inf(1), len("infinity")
	case starts("inf"):
		return math.Inf(1), len("inf")
	case starts("nan"):
		return math.NaN(), len("nan")
	}
	return 0, 0
}

func scanHex(text []byte) (n float64, size int) {
	hasDigit, hasPoint := false, false
	for size = len("0x"); size < len(text); size++ {
		if IsHexDigit(text[size]) {
			hasDigit = true
		} else if text[size] == '.' && !hasPoint {
			hasPoint = true
		} else {
			break
		}
	}
	if !hasDigit {
		return 0, len("0")
	}
	size += exponentSize(text[size:], 'p')
	n, _ = number.ParseCFloat(text[:size]) // That much is well formed.
	return n, size
}

func exponentSize(text []byte, letter byte) int {
	if len(text) < 2 || text[0]|0x20 != letter {
		return 0
	}
	first := 1
	if text[1] == '+' || text[1] == '-' {
		first++
	}
	end := first
	for end < len(text) && IsDigit(text[end]) {
		end++
	}
	if end == first {
		return 0
	}
	return end
}

// Truncate cuts a number toward zero. What does not fit gives the least int64 on
// every processor, as it does in Redis on x86.
func Truncate(n float64) int64 {
	if n >= -(1<<63) && n < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}

// Modulo is the operator %. The conversion keeps the compiler from fusing two roundings into one.
func Modulo(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }

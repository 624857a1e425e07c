package number

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// MaxFloatLen bounds what AppendFloat appends.
const MaxFloatLen = 32

// ParseFloat reads a decimal number or an infinity. It refuses NaN, spaces, and
// numbers that are too large or too small for a float64.
func ParseFloat(text []byte) (float64, bool) {
	if n, ok := ParseInt(text); ok {
		return float64(n), true
	}
	if bytes.ContainsAny(text, "_xX") {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil || math.IsNaN(f) || f == 0 && hasNonZeroMantissa(text) {
		return 0, false
	}
	return f, true
}

// ParseLooseFloat is ParseFloat as score ranges have it: a zero byte ends the text,
// the empty text is zero, and a number out of range is rounded.
func ParseLooseFloat(text []byte) (float64, bool) {
	text, _, _ = bytes.Cut(text, []byte{0})
	if f, ok := ParseFloat(text); ok || len(text) == 0 {
		return f, true
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return f, (err == nil || errors.Is(err, strconv.ErrRange)) && !math.IsNaN(f) && !bytes.ContainsAny(text, "_xX")
}

// ParseCFloat is ParseLooseFloat with the rest of what C's strtod reads: leading spaces, and
// hexadecimal numbers.
func ParseCFloat(text []byte) (float64, bool) {
	text, _, _ = bytes.Cut(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte{0})
	if !bytes.ContainsAny(text, "xX") {
		return ParseLooseFloat(text)
	}
	hexadecimal := string(text)
	if !bytes.ContainsAny(text, "pP") {
		hexadecimal += "p0" // Go insists on an exponent.
	}
	f, err := strconv.ParseFloat(hexadecimal, 64)
	return f, (err == nil || errors.Is(err, strconv.ErrRange)) && !bytes.ContainsRune(text, '_')
}

func hasNonZeroMantissa(text []byte) bool {
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		text = text[:e]
	}
	return bytes.ContainsAny(text, "123456789")
}

// AppendFloat appends f as Redis prints a score: with the fewest digits that
// read back as f, and with an exponent only when f is very large or small.
func AppendFloat(dst []byte, f float64) []byte {
	switch {
	case f != 0 && math.Abs(f) <= 1<<62 && f == float64(int64(f)):
		return strconv.AppendInt(dst, int64(f), 10)
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case f == 0 && math.Signbit(f):
		return append(dst, "-0"...)
	case f == 0:
		return append(dst, '0')
	}
	var buffer [MaxFloatLen]byte
	scientific := strconv.AppendFloat(buffer[:0], f, 'e', -1, 64)
	e := bytes.IndexByte(scientific, 'e')
	exponent, _ := strconv.Atoi(string(scientific[e+1:]))
	digits := 1
	if point := bytes.IndexByte(scientific, '.'); point >= 0 {
		digits = e - point
	}
	if isPlain(exponent, digits) {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	dst = append(dst, scientific[:e+2]...)
	return strconv.AppendInt(dst, int64(max(exponent, -exponent)), 10)
}

// isPlain reports whether Redis prints a number with so many significant digits
// and this decimal exponent without the exponent.
func isPlain(exponent, digits int) bool {
	decimals := digits - 1 - exponent
	if decimals <= 0 {
		return -decimals <= 7
	}
	return decimals < 7 || -4 < exponent && exponent < 4
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/number"
)

// The error texts in this package are those of Redis's CONFIG SET.

func yesNo(field *bool) value {
	return value{
		accepts: "yes, no",
		parse: func(text string) error {
			*field = strings.EqualFold(text, "yes")
			if !*field && !strings.EqualFold(text, "no") {
				return errors.New("argument must be 'yes' or 'no'")
			}
			return nil
		},
		format: func() string {
			if *field {
				return "yes"
			}
			return "no"
		},
	}
}

func integer[N int | int64](field *N, least, most N) value {
	return scaled(field, 1, int64(least), int64(most))
}

// Unset is the value of an optional number that was not given.
const Unset = -1

// optional reads a number, or the empty text as Unset.
func optional(field *int, least, most int) value {
	given := integer(field, least, most)
	return value{
		accepts: given.accepts,
		parse: func(text string) error {
			if text == "" {
				*field = Unset
				return nil
			}
			return given.parse(text)
		},
		format: func() string {
			if *field == Unset {
				return ""
			}
			return given.format()
		},
	}
}

// duration reads a whole number of units.
func duration(field *time.Duration, unit time.Duration, least int64) value {
	v := scaled(field, unit, least, math.MaxInt64/int64(unit))
	v.accepts = fmt.Sprintf("%s, from %d", map[time.Duration]string{
		time.Second: "seconds", time.Millisecond: "milliseconds", time.Microsecond: "microseconds",
	}[unit], least)
	return v
}

func scaled[N ~int | ~int64](field *N, unit N, least, most int64) value {
	accepts := fmt.Sprintf("%d to %d", least, most)
	if most >= math.MaxInt32 {
		accepts = fmt.Sprintf("from %d", least)
	}
	return value{
		accepts: accepts,
		parse: func(text string) error {
			n, ok := number.ParseInt([]byte(text))
			if !ok {
				return errors.New("argument couldn't be parsed into an integer")
			}
			*field = N(n) * unit
			return checkBounds(n, least, most)
		},
		format: func() string { return strconv.FormatInt(int64(*field/unit), 10) },
	}
}

func checkBounds(n, least, most int64) error {
	if n < least || n > most {
		return fmt.Errorf("argument must be between %d and %d inclusive", least, most)
	}
	return nil
}

func size[N int | int64](field *N, least N) value {
	return value{
		accepts: fmt.Sprintf("bytes, from %d", least),
		parse: func(text string) error {
			n, ok := ParseSize(text)
			if !ok {
				return errors.New("argument must be a memory value")
			}
			*field = N(n)
			return checkBounds(n, int64(least), math.MaxInt64)
		},
		format: func() string { return strconv.FormatInt(int64(*field), 10) },
	}
}

var sizeUnits = map[string]int64{"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30}

// ParseSize reads a number of bytes, such as "100", "1k" (1000) or "1kb" (1024).
func ParseSize(text string) (int64, bool) {
	suffix := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(text, suffix), 10, 64)
	unit, known := sizeUnits[strings.ToLower(suffix)]
	return n * unit, err == nil && known && n <= math.MaxInt64/unit
}

func oneOf[S ~string](field *S, choices ...string) value {
	list := strings.Join(choices, ", ")
	return value{
		accepts: list,
		parse: func(text string) error {
			if text = strings.ToLower(text); !slices.Contains(choices, text) {
				return errors.New("argument(s) must be one of the following: " + list)
			}
			*field = S(text)
			return nil
		},
		format: func() string { return string(*field) },
	}
}

func anyText(field *string) value {
	return checkedText(field, "text", func(string) error { return nil })
}

// directory shows its whole path, from which tools find the files in it.
func directory(field *string) value {
	v := anyText(field)
	v.format = func() string {
		whole, _ := filepath.Abs(*field) // Empty if the working directory is gone.
		return cmp.Or(whole, *field)
	}
	return v
}

func checkedText(field *string, accepts string, check func(string) error) value {
	return value{
		accepts: accepts,
		parse:   func(text string) error { *field = text; return check(text) },
		format:  func() string { return *field },
	}
}

// word reads text that goes into INFO and CLUSTER NODES, where a space, a comma
// or a line break would change the meaning.
func word(field *string) value {
	return checkedText(field, "one word", func(text string) error {
		const longest = 255
		if len(text) > longest || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' }) {
			return fmt.Errorf("argument must be at most %d printable ASCII characters, without spaces or commas", longest)
		}
		return nil
	})
}

func ipAddress(field *string) value {
	return checkedText(field, "an IP address", func(text string) error {
		if _, err := netip.ParseAddr(text); err != nil && text != "" {
			return errors.New("argument must be an IP address")
		}
		return nil
	})
}

// list reads items that are separated by spaces or commas.
func list(field *[]string, accepts, separator string, check func(items []string) error) value {
	return value{
		accepts:   accepts,
		manyWords: true,
		parse: func(text string) error {
			*field = strings.Fields(strings.ReplaceAll(text, ",", " "))
			return check(*field)
		},
		format: func() string { return strings.Join(*field, separator) },
	}
}

func checkAddresses(addresses []string) error {
	for i, address := range addresses {
		host, port, err := net.SplitHostPort(address)
		if err != nil || host == "" || !isPort(port) {
			return fmt.Errorf("%q is not of the form host:port", address)
		}
		if slices.Contains(addresses[:i], address) {
			return fmt.Errorf("%q is listed twice", address)
		}
	}
	return nil
}

func isPort(text string) bool {
	n, err := strconv.ParseUint(text, 10, 16)
	return err == nil && n > 0
}

// hostAndPort reads "host port", and stores "host:port".
func hostAndPort(field *string) value {
	return value{
		accepts:   "host and port",
		manyWords: true,
		parse: func(text string) error {
			switch words := strings.Fields(text); {
			case len(words) == 0 || strings.EqualFold(text, "no one"):
				*field = ""
			case len(words) == 2 && isPort(words[1]):
				*field = net.JoinHostPort(words[0], words[1])
			default:
				return errors.New("argument must be a host and a port, with a space between them")
			}
			return nil
		},
		format: func() string {
			host, port, _ := net.SplitHostPort(*field)
			return strings.TrimSpace(host + " " + port)
		},
	}
}

func percentiles(field *[]float64) value {
	return value{
		accepts:   "numbers from 0 to 100",
		manyWords: true,
		parse: func(text string) error {
			*field = nil
			for word := range strings.FieldsSeq(text) {
				p, ok := number.ParseFloat([]byte(word))
				if !ok {
					return errors.New("Invalid latency-tracking-info-percentiles parameters")
				}
				if p < 0 || p > 100 {
					return errors.New("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
				}
				*field = append(*field, p)
			}
			return nil
		},
		format: func() string { return strings.Trim(fmt.Sprint(*field), "[]") },
	}
}

// repeated collects every line of a setting.
func repeated(field *[][]string, accepts string) value {
	return value{
		accepts: accepts,
		addLine: func(words []string) error { *field = append(slices.Clip(*field), words); return nil },
		lines:   func() [][]string { return *field },
	}
}

// only refuses every value but one. It is for settings that would mislead if
// they were ignored.
func only(allowed, reason string) value {
	return value{
		accepts: "only `" + allowed + "`",
		parse: func(text string) error {
			if !strings.EqualFold(text, allowed) {
				return fmt.Errorf("argument must be '%s': %s", allowed, reason)
			}
			return nil
		},
		format: func() string { return allowed },
	}
}

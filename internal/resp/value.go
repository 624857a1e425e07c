package resp

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxValueDepth bounds the nesting of a reply that ReadValue accepts.
const maxValueDepth = 256

// A Value is a reply as a client sees it.
type Value struct {
	// Type is the reply's first byte, such as '+', '$' or '%'.
	Type byte
	// Null is set for each form of null.
	Null bool
	// Text is a scalar's content, numbers too.
	Text string
	// Elements holds an aggregate's content; a map's keys alternate with its values.
	Elements []Value
}

// ReadValue reads one reply. An error reply is a Value, not an error.
func ReadValue(source *bufio.Reader) (Value, error) { return readValue(source, 0) }

func readValue(source *bufio.Reader, depth int) (Value, error) {
	line, err := source.ReadString('\n')
	if err != nil {
		return Value{}, err
	}
	text, whole := strings.CutSuffix(line[1:], "\r\n")
	value := Value{Type: line[0]}
	length, lengthErr := strconv.ParseInt(text, 10, 32)
	switch {
	case !whole || depth > maxValueDepth:
	case strings.IndexByte("+-:,(#_", value.Type) >= 0:
		value.Text, value.Null = text, value.Type == '_'
		return value, nil
	case lengthErr != nil || length < -1:
	case length == -1:
		value.Null = true
		return value, nil
	case strings.IndexByte("$=!", value.Type) >= 0:
		return value, value.readText(source, length)
	case strings.IndexByte("*~>", value.Type) >= 0:
		return value, value.readElements(source, length, depth)
	case strings.IndexByte("%|", value.Type) >= 0:
		return value, value.readElements(source, 2*length, depth)
	}
	return Value{}, fmt.Errorf("not a RESP reply: %.40q", line)
}

func (v *Value) readText(source *bufio.Reader, length int64) error {
	var text strings.Builder
	if _, err := io.CopyN(&text, source, length); err != nil {
		return err
	}
	v.Text = text.String()
	_, err := source.Discard(2)
	return err
}

func (v *Value) readElements(source *bufio.Reader, count int64, depth int) error {
	for range count {
		element, err := readValue(source, depth+1)
		if err != nil {
			return err
		}
		v.Elements = append(v.Elements, element)
	}
	return nil
}

// String shows the value with its wire types: +status, -error, :1, ,1.5, #t,
// "bulk", ="txt:verbatim", [array], ~[set], >[push], {key: value}, and for the
// nulls of RESP2 and RESP3 nil, *nil and _.
func (v Value) String() string {
	elements := make([]string, len(v.Elements))
	for i, element := range v.Elements {
		elements[i] = element.String()
	}
	prefix := strings.TrimLeft(string(rune(v.Type)), "$*%")
	switch {
	case v.Null && v.Type == '$':
		return "nil"
	case v.Null && v.Type == '*':
		return "*nil"
	case strings.IndexByte("$=!", v.Type) >= 0:
		return prefix + strconv.Quote(v.Text)
	case strings.IndexByte("*~>", v.Type) >= 0:
		return prefix + "[" + strings.Join(elements, ", ") + "]"
	case strings.IndexByte("%|", v.Type) >= 0:
		pairs := make([]string, len(elements)/2)
		for i := range pairs {
			pairs[i] = elements[2*i] + ": " + elements[2*i+1]
		}
		return prefix + "{" + strings.Join(pairs, ", ") + "}"
	}
	return prefix + v.Text
}

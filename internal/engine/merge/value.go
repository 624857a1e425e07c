package merge

import (
	"bufio"
	"bytes"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// maxValueBytesPerByte is more than a decoded reply takes for each of its bytes.
const maxValueBytesPerByte = 32

func decode(reply []byte) (resp.Value, error) {
	return resp.ReadValue(bufio.NewReader(bytes.NewReader(reply)), maxValueBytesPerByte*int64(len(reply)))
}

// encode writes a value with the types that it came with.
func encode(w *resp.Writer, v resp.Value) {
	count := len(v.Elements)
	switch v.Type {
	case '%', '|':
		count /= 2
	case '$', '=', '!':
		if !v.Null {
			w.Raw(fmt.Appendf(nil, "%c%d\r\n%s\r\n", v.Type, len(v.Text), v.Text))
			return
		}
	case '*', '~', '>':
	default:
		w.Raw(fmt.Appendf(nil, "%c%s\r\n", v.Type, v.Text))
		return
	}
	if v.Null {
		count = -1
	}
	w.Raw(fmt.Appendf(nil, "%c%d\r\n", v.Type, count))
	for _, element := range v.Elements {
		encode(w, element)
	}
}

func integer(n int64) resp.Value { return resp.Value{Type: ':', Text: strconv.FormatInt(n, 10)} }

// intOf returns zero for what is no integer.
func intOf(v resp.Value) int64 { return parseInt(v.Text) }

func parseInt(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// at returns an element, or the zero Value if there are too few.
func at(v resp.Value, index int) resp.Value {
	if index >= len(v.Elements) {
		return resp.Value{}
	}
	return v.Elements[index]
}

// pairs walks a map, or the flat array that RESP2 has in its place.
func pairs(v resp.Value) iter.Seq2[string, *resp.Value] {
	return func(yield func(string, *resp.Value) bool) {
		for i := 1; i < len(v.Elements); i += 2 {
			if !yield(v.Elements[i-1].Text, &v.Elements[i]) {
				return
			}
		}
	}
}

// field returns a map's value, or the zero Value if it has none by that name.
func field(v resp.Value, name string) resp.Value {
	for key, value := range pairs(v) {
		if key == name {
			return *value
		}
	}
	return resp.Value{}
}

const verbatimFormat = "txt:"

// textOf returns the text of a string, verbatim or not.
func textOf(v resp.Value) string {
	if v.Type == '=' {
		return strings.TrimPrefix(v.Text, verbatimFormat)
	}
	return v.Text
}

// textLike returns a string that is verbatim if the model is.
func textLike(model resp.Value, text string) resp.Value {
	if model.Type == '=' {
		return resp.Value{Type: '=', Text: verbatimFormat + text}
	}
	return resp.Value{Type: '$', Text: text}
}

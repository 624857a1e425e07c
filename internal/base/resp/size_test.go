package resp_test

import (
	"bufio"
	"bytes"
	"regexp"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

func FuzzReplyBytes(f *testing.F) {
	for _, reply := range []string{"+OK\r\n", "$-1\r\n", "$3\r\na\nb\r\n", "*2\r\n:1\r\n*-1\r\n", "%1\r\n_\r\n~1\r\n=5\r\ntxt:\n\r\n", "*9\r\n$"} {
		f.Add([]byte(reply + ":7\r\n"))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		size := resp.ReplyBytes(input)
		if size > len(input) || size == 0 && len(input) > 0 {
			t.Fatalf("it took %d of %d bytes", size, len(input))
		}
		// ReadValue takes lengths that no server writes, and attributes as a value of their own.
		if bytes.ContainsAny(input, "|") || regexp.MustCompile(`[$*%~>=!](\+|-?0\d|-0)`).Match(input) {
			return
		}
		source := bytes.NewReader(input)
		buffered := bufio.NewReader(source)
		if _, err := resp.ReadValue(buffered, 1<<20); err == nil && size != len(input)-source.Len()-buffered.Buffered() {
			t.Fatalf("it took %d bytes, and left %d for ReadValue", size, source.Len()+buffered.Buffered())
		}
	})
}

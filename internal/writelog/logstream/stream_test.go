package logstream

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/redcon"
	"pgregory.net/rapid"

	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

func encode(args ...string) []byte {
	command := redcon.AppendArray(nil, len(args))
	for _, arg := range args {
		command = redcon.AppendBulkString(command, arg)
	}
	return command
}

// inPieces delivers data in reads of at most size bytes.
func inPieces(data []byte, size int) io.Reader {
	var pieces []io.Reader
	for ; len(data) > 0; data = data[min(size, len(data)):] {
		pieces = append(pieces, bytes.NewReader(data[:min(size, len(data))]))
	}
	return io.MultiReader(pieces...)
}

func TestStreamReturnsExactBytesAndWholeTransactions(t *testing.T) {
	word := rapid.OneOf(rapid.SampledFrom([]string{"", "multi", "exec", "\r\n", "*1\r\n", strings.Repeat("x", 500)}), rapid.String())
	command := rapid.SliceOfN(word, 2, 5)
	rapid.Check(t, func(t *rapid.T) {
		var input []byte
		var want [][]string
		for range rapid.IntRange(0, 20).Draw(t, "entries") {
			entry := rapid.SliceOfN(command, 1, 3).Draw(t, "entry")
			if len(entry) > 1 {
				entry = append(append([][]string{{"MULTI"}}, entry...), []string{"exec"})
			}
			for _, args := range entry {
				input, want = append(input, encode(args...)...), append(want, args)
			}
			input = append(input, rapid.SampledFrom([]string{"", "\n"}).Draw(t, "blank")...)
		}

		var raw []byte
		var got [][]string
		s := New(inPieces(input, rapid.IntRange(1, 300).Draw(t, "piece")), 16, 1<<20)
		next := s.Next
		if rapid.Bool().Draw(t, "ahead") {
			ahead := NewAhead(s)
			go ahead.Run(t.Context())
			next = ahead.Next
		}
		for {
			batch, commands, err := next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			raw = append(raw, batch...)
			open := false
			for _, command := range commands {
				got = append(got, texts(command.Args))
				open = open != (len(command.Args) == 1)
			}
			if open {
				t.Fatalf("a batch ends inside a transaction: %q", batch)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || !bytes.Equal(raw, input) {
			t.Fatalf("read %q\n%s", raw, diff)
		}
	})
}

func texts(args [][]byte) []string {
	var words []string
	for _, arg := range args {
		words = append(words, string(arg))
	}
	return words
}

func TestStreamNamesWhatIsWrong(t *testing.T) {
	for input, want := range map[string]string{
		"PING\r\n":                        "where '*' and a length belong",
		"*1\r\n$-1\r\n":                   "where '$' and a length belong",
		"*1\r\n$99999999999999999999\r\n": "where '$' and a length belong",
		"*1\r\n$1\r\nab\r\n":              "does not end after its 1 bytes",
		"*1\r\n$1000000000000\r\n" + strings.Repeat("x", 2000): "longer than 1024 bytes",
	} {
		if _, _, err := New(strings.NewReader(input), 16, 1024).Next(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: %v", input, err)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add("*1\r\n$5\r\nmulti\r\n\n*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n*1\r\n$4\r\nexec\r\n*0\r\n")
	f.Fuzz(func(t *testing.T, input string) {
		for s := New(iotest.HalfReader(strings.NewReader(input)), 8, 1024); ; {
			raw, _, err := s.Next()
			if err != nil {
				return
			}
			rest, ok := strings.CutPrefix(input, string(raw))
			if !ok || len(raw) == 0 {
				t.Fatalf("got %q from %q", raw, input)
			}
			input = rest
		}
	})
}

func TestAMemoIsNeverSplitFromTheEntriesThatItBinds(t *testing.T) {
	const set, transaction = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\nPING\r\n", "*1\r\n$5\r\nMULTI\r\n*1\r\n$4\r\nPING\r\n*1\r\n$4\r\nEXEC\r\n"
	memo := []byte("record")
	units := []string{
		string(log.AppendMemo(nil, memo, false)),
		string(log.AppendMemo(nil, memo, true)) + transaction,
		string(log.AppendMemo(log.AppendMemo(nil, memo, true), memo, false)),
		string(log.AppendSharedMemo(nil, memo, 3)) + set + transaction + set,
		set,
	}
	stream := New(iotest.OneByteReader(strings.NewReader(strings.Join(units, ""))), 16, AnyLength)
	for _, want := range units {
		if raw, _, err := stream.Next(); err != nil || string(raw) != want {
			t.Fatalf("got %q, %v\nwant %q", raw, err, want)
		}
	}
}

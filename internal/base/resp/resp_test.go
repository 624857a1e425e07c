package resp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// readAll returns each command as text, and the error that ended the stream.
func readAll(source io.Reader, limits Limits) (commands []string, err error) {
	var reader Reader
	for {
		batch, err := reader.Batch(limits)
		if err != nil {
			return commands, err
		}
		for _, command := range batch {
			commands = append(commands, fmt.Sprintf("%q", command.Args))
			var again Writer
			if again.Command(command.Args...); command.Raw != nil && !bytes.Equal(command.Raw, again.Buffer) {
				return nil, fmt.Errorf("%q has the raw form %q", command.Args, command.Raw)
			}
		}
		if len(batch) == 0 {
			if _, err := reader.Fill(source); err != nil {
				return commands, err
			}
		}
	}
}

var streams = []struct{ input, want string }{
	{"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*1\r\n$4\r\nPING\r\n", `[["GET" ""] ["PING"]] EOF`},
	{"*0\r\n*-1\r\n\r\n  \nset 'a b' \"\\x41\"\r\nPING\n", `[["set" "a b" "A"] ["PING"]] EOF`},
	{"*2\r\n$3\r\nGET\r\n$5\r\nab", `[] EOF`},
	{"PING\r\n*x\r\n", `[["PING"]] ERR Protocol error: invalid multibulk length`},
	{"*3000000000\r\n", `[] ERR Protocol error: invalid multibulk length`},
	{"*1\r\n$1099511627776\r\n", `[] ERR Protocol error: invalid bulk length`},
	{"*1\r\n$-1\r\n", `[] ERR Protocol error: invalid bulk length`},
	{"*1\r\n$01\r\na\r\n", `[] ERR Protocol error: invalid bulk length`},
	{"*1\r\n:1\r\n", `[] ERR Protocol error: expected '$', got ':'`},
	{"*1\r\n$1\r\nabc\r\n", `[] ERR Protocol error: invalid CRLF in request`},
	{"get \"a\r\n", `[] ERR Protocol error: unbalanced quotes in request`},
	{strings.Repeat("a", 70_000), `[] ERR Protocol error: too big inline request`},
	{"*" + strings.Repeat("1", 70_000), `[] ERR Protocol error: too big mbulk count string`},
	{"*1\r\n$" + strings.Repeat("1", 70_000), `[] ERR Protocol error: too big bulk count string`},
}

func TestAStreamGivesItsCommandsAndThenTheCauseOfItsEnd(t *testing.T) {
	for _, stream := range streams {
		commands, err := readAll(strings.NewReader(stream.input), Limits{MaxBulkBytes: 1 << 20})
		if got := fmt.Sprintf("%v %v", commands, err); got != stream.want {
			t.Errorf("%.40q gives %s, want %s", stream.input, got, stream.want)
		}
	}
}

func FuzzCommandsDoNotDependOnHowTheyArrive(f *testing.F) {
	for _, stream := range streams {
		if len(stream.input) < 100 {
			f.Add([]byte(stream.input))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		limits := Limits{MaxBulkBytes: 1 << 20}
		whole, wholeErr := readAll(bytes.NewReader(input), limits)
		pieces, piecesErr := readAll(iotest.OneByteReader(bytes.NewReader(input)), limits)
		if !slices.Equal(whole, pieces) || !errors.Is(piecesErr, wholeErr) {
			t.Fatalf("at once: %v, %v; byte by byte: %v, %v", whole, wholeErr, pieces, piecesErr)
		}
		_, _ = ReadValue(bufio.NewReader(bytes.NewReader(input)), MaxStatusBytes) // It may fail, but not panic.
	})
}

func TestAnAnnouncedLengthTakesNoMemory(t *testing.T) {
	var reader Reader
	source := strings.NewReader("*2000000000\r\n$500000000\r\nabc")
	for range 3 {
		_, _ = reader.Fill(source)
		if _, err := reader.Batch(Limits{MaxBulkBytes: 1 << 30}); err != nil {
			t.Fatal(err)
		}
	}
	if reader.Capacity() > firstBufferBytes || cap(reader.args) > 0 {
		t.Fatalf("the reader has %d bytes and room for %d arguments", reader.Capacity(), cap(reader.args))
	}
}

func TestAStrangerMaySendOnlySmallCommands(t *testing.T) {
	for input, want := range map[string]string{
		"*11\r\n":          "unauthenticated multibulk length",
		"*1\r\n$16385\r\n": "unauthenticated bulk length",
	} {
		_, err := readAll(strings.NewReader(input), Limits{MaxBulkBytes: 1 << 20, Unauthenticated: true})
		if !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q gives %v", input, err)
		}
	}
}

func TestEachVersionGetsItsOwnTypes(t *testing.T) {
	for resp3, want := range map[bool]string{
		false: `[["k", "1.5"], [:1], ["a", "-7"], nil, *nil, "a\nb", -ERR a b, +a b]`,
		true:  `[{"k": ,1.5}, ~[#t], [["a", "-7"]], _, _, ="txt:a\nb", -ERR a b, +a b]`,
	} {
		w, binary := Writer{RESP3: resp3}, Writer{RESP3: resp3, Binary: true}
		for _, w := range []*Writer{&w, &binary} {
			mark := w.Mark()
			w.Map(1)
			w.BulkString("k")
			w.Double(1.5)
			w.Set(1)
			w.Bool(true)
			w.Pairs(1)
			w.Pair()
			w.Bulk([]byte("a"))
			w.BulkInt(-7)
			w.Null()
			w.NullArray()
			w.Verbatim("txt", "a\nb")
			w.Error(errors.New("a\nb"))
			w.Status("a\rb")
			w.StartAt(mark, (*Writer).Array, 8)
		}
		if size := Items(binary.Buffer).TextBytes(); size != int64(len(w.Buffer)) {
			t.Errorf("the items stand for %d bytes, and the text has %d", size, len(w.Buffer))
		}
		if got, err := ReadValue(bufio.NewReader(bytes.NewReader(w.Buffer)), MaxStatusBytes); err != nil || got.String() != want {
			t.Errorf("got %v (%v), want %s", got, err, want)
		}
	}
}

func TestAReplyPastTheLimitIsRefusedBeforeItsEnd(t *testing.T) {
	const limit = 10_000
	for name, start := range map[string]string{
		"a line":            "+" + strings.Repeat("x", limit),
		"a string":          "$10001\r\n",
		"an array":          "*1000\r\n",
		"strings, together": "*2\r\n$6000\r\n" + strings.Repeat("x", 6000) + "\r\n$6000\r\n",
	} {
		if _, err := ReadValue(bufio.NewReader(strings.NewReader(start)), limit); err == nil || err.Error() != "the reply takes more than 10000 bytes" {
			t.Errorf("%s gives %v", name, err)
		}
	}
	long := strings.Repeat("x", limit-3)
	if got, err := ReadValue(bufio.NewReader(strings.NewReader("+"+long+"\r\n")), limit); err != nil || got.Text != long {
		t.Errorf("a line at the limit gives %d bytes and %v", len(got.Text), err)
	}
}

func TestAHugeArgumentTakesLittleMoreThanItsSize(t *testing.T) {
	const size = 20 << 20
	var r Reader
	input := strings.NewReader(fmt.Sprintf("*1\r\n$%d\r\n%s\r\n", size, strings.Repeat("x", size)))
	for {
		if _, err := r.Fill(input); err != nil {
			t.Fatal(err)
		}
		if r.Capacity() > max(65*r.Buffered(), maxPooledBytes) || r.Capacity() > size*11/10 {
			t.Fatalf("%d bytes have taken %d", r.Buffered(), r.Capacity())
		}
		if commands, _ := r.Batch(Limits{MaxBulkBytes: size}); len(commands) > 0 {
			return
		}
	}
}

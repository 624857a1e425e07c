package replication

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func FuzzFrames(f *testing.F) {
	f.Add("S\x00\x00\x00\x02abL\x00\x00\x00\x01xE\x00\x00\x00\x00")
	f.Fuzz(func(t *testing.T, input string) {
		in := bufio.NewReader(strings.NewReader(input))
		frames := &frameReader{in: in, spool: newSpool(in, 16)}
		snapshot, err := io.ReadAll(frames)
		if err == nil && !frames.ended || len(snapshot)+int(frames.spool.bytes) > len(input) {
			t.Fatalf("read %q and spooled %d bytes: %v", snapshot, frames.spool.bytes, err)
		}
	})
}

func TestMarkedSnapshotEndsAtItsMark(t *testing.T) {
	mark := strings.Repeat("ab", 19) + "cd"
	rapid.Check(t, func(t *rapid.T) {
		snapshot := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"x", "ab", mark[:39]})).Draw(t, "snapshot"), "")
		in := bufio.NewReaderSize(iotest.HalfReader(strings.NewReader(snapshot+mark+"log")), rapid.IntRange(40, 200).Draw(t, "buffer"))
		got, err := io.ReadAll(&markedReader{in: in, mark: []byte(mark)})
		rest, _ := io.ReadAll(in)
		if err != nil || string(got) != snapshot || string(rest) != "log" {
			t.Fatalf("read %q, left %q: %v", got, rest, err)
		}
	})
}

package psync

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
)

var logID = strings.Repeat("a", 40)

func following(input string, out io.Writer) *Follower {
	return NewFollower(bufio.NewReader(strings.NewReader(input)), out)
}

// spoken returns commands as words, with a semicolon after each.
func spoken(commands string) (text string) {
	_, batch, _ := logstream.New(strings.NewReader(commands), len(commands), logstream.AnyLength).Next()
	for _, command := range batch {
		text += string(bytes.Join(command.Args, []byte(" "))) + ";"
	}
	return text
}

func TestAFollowerAsksForWhatItLacksWhicheverOptionsAreRefused(t *testing.T) {
	for want, request := range map[string]Request{
		"REPLCONF version 9.0.0;REPLCONF capa eof capa psync2 capa holdfast;PSYNC ? -1;": {Capabilities: Capabilities()},
		"REPLCONF listening-port 7;REPLCONF version 9.0.0;REPLCONF ip-address h;REPLCONF capa eof;PSYNC id 5 FAILOVER;": {
			Host: "h", Port: 7, Capabilities: []string{"eof"}, ID: "id", Offset: 5, Failover: true,
		},
	} {
		var sent strings.Builder
		refusals := strings.Repeat("-ERR unknown option\r\n", strings.Count(want, "REPLCONF"))
		start, err := following(refusals+"\n\n+FULLRESYNC "+logID+" 12\r\n", &sent).Sync(request)
		if got := spoken(sent.String()); got != want || err != nil || !start.Full {
			t.Errorf("sent %s and got %+v, %v; want to send %s", got, start, err, want)
		}
	}
}

func TestOnlyAWellFormedAnswerStartsALog(t *testing.T) {
	for reply, want := range map[string]Start{
		"+CONTINUE":                    {Partial: true},
		"+CONTINUE " + logID:           {Partial: true, ID: logID},
		"+FULLRESYNC " + logID + " 12": {Full: true, ID: logID, Offset: 12},
		"+FULLRESYNC " + logID + " -1": {},
		"+FULLRESYNC short 12":         {},
		"-NOMASTERLINK try later":      {},
	} {
		want.Reply = reply
		if got, err := following(reply+"\r\n", nil).ReadStart(); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestAnAcknowledgementNamesTheDiskOnlyIfThereIsOne(t *testing.T) {
	var sent strings.Builder
	f := following("", &sent)
	err := errors.Join(f.Acknowledge(9, Unsynced), f.Acknowledge(9, 0))
	if got := spoken(sent.String()); got != "REPLCONF ACK 9;REPLCONF ACK 9 FACK 0;" || err != nil {
		t.Errorf("sent %s: %v", got, err)
	}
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

func FuzzFollower(f *testing.F) {
	f.Add("+FULLRESYNC " + logID + " 0\r\n$3\r\nabclog")
	f.Add("+FULLRESYNC " + logID + " 0\r\n\n" + MarkHeader + logID + "\r\nabc" + logID + "log")
	f.Fuzz(func(t *testing.T, input string) {
		follower := following(input, nil)
		if start, _ := follower.ReadStart(); !start.Full {
			return
		}
		header, _ := follower.ReadLine()
		snapshot, err := follower.Snapshot(header)
		if err != nil {
			return
		}
		data, err := io.ReadAll(snapshot)
		rest, _ := io.ReadAll(follower.Log())
		mark := ""
		if strings.HasPrefix(header, MarkHeader) {
			mark = header[len(MarkHeader):]
		}
		if err == nil && !strings.HasSuffix(input, "\n"+string(data)+mark+string(rest)) {
			t.Fatalf("read the snapshot %q and the log %q", data, rest)
		}
	})
}

package dispatch_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func randomText(size int) string {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // It never fails.
	return string(text)
}

func expectBytes(t *testing.T, conn io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("the replies differ, and start with %.40q: %v", got, err)
	}
}

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func TestAHugeReplyShowsTheValueAsItWasHoweverLateItIsRead(t *testing.T) {
	node := nodetest.Start(t)
	writer, slow, leaving := node.Dial(), node.Dial(), node.Dial()
	text := randomText(9 << 20) // That is more than a socket's buffers hold.
	writer.SendWords([]string{"SET", "k", text})
	writer.Expect("", "+OK")
	slow.Send("MGET k absent k", "GETRANGE k 7 -2", "CLIENT REPLY SKIP", "GET k", "INCR ran")
	leaving.Send("GET k", "INCR ran")
	writer.Await("GET ran", `"2"`)
	writer.Expect("SETRANGE k 9000000 changed", ":...")
	writer.Expect("DEL k", ":1")
	leaving.Close()
	expectBytes(t, slow, "*3\r\n"+bulk(text)+"$-1\r\n"+bulk(text)+bulk(text[7:len(text)-1])+":")
	wait.Until(t, "the value's memory", func() bool { return node.Engine.Data.Heap().Usage().UsedBytes < 1<<20 })
}

func TestAHugeArgumentIsStoredWholeAndShownInTheSlowLog(t *testing.T) {
	node := nodetest.Start(t, "--slowlog-log-slower-than", "0")
	conn, text := node.Dial(), strings.Repeat("s", 200)+randomText(resp.MinVacatedBytes)
	conn.SendWords([]string{"SET", "k", text, "EX", "1000"}, []string{"ECHO", "next"}, []string{"GET", "k"})
	expectBytes(t, conn, "+OK\r\n"+bulk("next")+bulk(text))
	node.Dial().Expect("SLOWLOG GET", `..."SET", "k", "`+strings.Repeat("s", 128)+`...`)
}

func TestAReplyThatRepeatsAHugeValueIsRefusedAsItGrows(t *testing.T) {
	node := nodetest.Start(t, "--client-output-buffer-limit", "normal 16mb 0 0")
	greedy := node.Dial()
	greedy.Expect("SETRANGE k 5000000 x", ":5000001")
	greedy.Expect("MGET"+strings.Repeat(" k", 10_000), nodetest.Closed)
	if hits := node.Engine.Stats.Counters().Hits; hits > 100 {
		t.Errorf("it went on for %d keys", hits)
	}
}

func TestAStalledReaderOfAPartDoesNotKeepTheWholeValue(t *testing.T) {
	node := nodetest.Start(t)
	operator, stalled := node.Dial(), node.Dial()
	operator.SendWords([]string{"SET", "k", strings.Repeat("v", 20<<20)})
	operator.Expect("", "+OK")
	stalled.Send("GETRANGE k 0 9000000", "DEL k")
	wait.Until(t, "the value's memory", func() bool { return node.Engine.Data.Heap().Usage().UsedBytes < 1<<20 })
}

func TestValuesThatOnlySlowReadersKeepEvictNothing(t *testing.T) {
	node := nodetest.Start(t, "--maxmemory", "30mb", "--maxmemory-policy", "allkeys-lru")
	writer, text := node.Dial(), strings.Repeat("v", 9<<20)
	for reads := range 5 {
		writer.SendWords([]string{"SET", "k", text})
		writer.Expect("", "+OK")
		node.Dial().Send("GET k", "INCR reads")
		writer.Await("GET reads", fmt.Sprintf(`"%d"`, reads+1))
	}
	writer.Expect("INFO stats", `...evicted_keys:0\r...`)
}

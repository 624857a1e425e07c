package dispatch_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestHotKeysCountEachCallOfConcurrentPipelines(t *testing.T) {
	node := nodetest.Start(t)
	conn := node.Dial()
	conn.Expect("HOTKEYS START METRICS 2 CPU NET COUNT 1", "+OK")
	var clients sync.WaitGroup
	for range 4 {
		client := node.Dial()
		clients.Go(func() {
			pipeline(client, 1000, "SET cold%d v")
			pipeline(client, 1000, "SET hot %04d")
		})
	}
	conn.Do("HOTKEYS GET")
	clients.Wait()
	// A request of 32 bytes, and a reply of 5.
	conn.Expect("HOTKEYS GET", `..."by-net-bytes", ["hot", :148000]]]`)
}

func TestALargeRequestIsLoggedAtTheDefaultsAndAnInlineOneBelowThem(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.SendWords([]string{"SET", "k", strings.Repeat("x", 1<<20)})
	conn.Expect("", "+OK")
	conn.Expect("COMMANDLOG GET 5 large-request", `[[:0, :..., :1048608, ["SET", "k", "xxx... (1048448 more bytes)"], "...", ""]]`)
	conn.Expect("CONFIG SET commandlog-request-larger-than 2000", "+OK")
	if _, err := conn.Write([]byte("SET k " + strings.Repeat("x", 2000) + "\r\n")); err != nil {
		t.Fatal(err)
	}
	conn.Expect("", "+OK")
	conn.Expect("COMMANDLOG LEN large-request", ":2")
}

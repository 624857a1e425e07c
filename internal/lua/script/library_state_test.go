package script_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// loadCounter gives a node the function "f", which runs body and returns how often it has.
func loadCounter(t *testing.T, body string) *nodetest.Conn {
	conn := nodetest.Start(t).Dial()
	conn.SendWords([]string{"FUNCTION", "LOAD", "#!lua name=l\nlocal kept, n = {}, 0\n" +
		"redis.register_function('f', function(_, args) n = n + 1 " + body + " return n end)"})
	conn.Expect("", `"l"`)
	return conn
}

//test:sequential
func TestALibraryThatKeepsTooMuchStartsAfresh(t *testing.T) {
	for name, body := range map[string]string{
		"values":     "kept[n] = n .. args[1]",
		"closures":   "local before, text = kept, n .. args[1] kept = function() return before, text end",
		"coroutines": "kept[n] = coroutine.wrap(function(text) coroutine.yield() end) kept[n](n .. args[1])",
	} {
		t.Run(name, func(t *testing.T) {
			conn, megabytes := loadCounter(t, body), strings.Repeat("x", 4<<20)
			for calls := 1; calls < 100; calls++ {
				conn.SendWords([]string{"FCALL", "f", "0", megabytes})
				if got := conn.Receive(); got != fmt.Sprint(":", calls) {
					if got != ":1" || calls <= 16 {
						t.Fatalf("call %d gave %s", calls, got)
					}
					return
				}
			}
			t.Error("the library has kept 400 MB")
		})
	}
}

//test:sequential
func TestALibraryDoesNotKeepTheKeysThatItHasDeleted(t *testing.T) {
	conn, megabytes := loadCounter(t, "kept[n .. args[1]] = true kept[n .. args[1]] = nil"), strings.Repeat("x", 4<<20)
	for calls := 1; calls < 30; calls++ {
		conn.SendWords([]string{"FCALL", "f", "0", megabytes})
		conn.Expect("", fmt.Sprint(":", calls))
	}
}

func TestALibraryBelowTheLimitKeepsItsVariables(t *testing.T) {
	conn := loadCounter(t, "kept.text = kept.text or string.rep('x', 20e6) kept[n] = {kept.text, kept}")
	for calls := 1; calls < 20; calls++ {
		conn.Expect("FCALL f 0", fmt.Sprint(":", calls))
	}
}

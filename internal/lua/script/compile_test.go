package script_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// The library logs as it loads, which shows that it has been compiled.
func TestCodeIsCompiledWhileAnotherHoldsEveryStripe(t *testing.T) {
	const library = "#!lua name=l\nredis.log(redis.LOG_WARNING, 'loading') redis.register_function('f', function() return 7 end)"
	for name, commands := range map[string][][]string{
		"load":        {{"FUNCTION", "LOAD", library}},
		"restore":     {{"FUNCTION", "RESTORE", string(rdb.DumpFunctions([][]byte{[]byte(library)}))}},
		"transaction": {{"MULTI"}, {"EVAL", "return 1", "0"}, {"FUNCTION", "LOAD", library}, {"EXEC"}},
	} {
		t.Run(name, func(t *testing.T) {
			node, logged := nodetest.Start(t), make(logLines, 1)
			conn := node.Dial()
			node.Engine.Exclusively(func() {
				node.Engine.Logger = slog.New(slog.NewTextHandler(logged, nil))
				conn.SendWords(commands...)
				wait.Until(t, "the library has loaded", func() bool { return len(logged) == 1 })
			})
			for range commands {
				conn.Receive()
			}
			conn.Expect("FCALL f 0", ":7")
		})
	}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestAScriptIsCachedOnlyWhenItsCommandRuns(t *testing.T) {
	const sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
	conn := nodetest.Start(t).Dial()
	conn.Expect("EVAL 'return 1' x", "-ERR value is not an integer...")
	conn.Expect("SCRIPT EXISTS "+sha, "[:0]")
	conn.Expect("MULTI", "+OK")
	for _, line := range []string{"SCRIPT EXISTS " + sha, "EVAL 'return 1' 0", "SCRIPT FLUSH", "EVAL 'return 1' 0", "EVAL x 0", "EVALSHA " + sha + " 0", "EVAL 'return 2' 0"} {
		conn.Expect(line, "+QUEUED")
	}
	conn.Expect("EXEC", "[[:0], :1, +OK, :1, -ERR Error compiling script (new function): user_script:1: '=' expected near '<eof>', :1, :2]")
}

//test:sequential
func TestAScriptOfManyLiteralsCompiles(t *testing.T) {
	var source strings.Builder
	for i := range 300_000 {
		fmt.Fprintf(&source, "'s%d',", i)
	}
	conn := nodetest.Start(t).Dial()
	conn.SendWords([]string{"EVAL", "local t = {" + source.String() + "} return {#t, t[#t]}", "0"})
	conn.Expect("", `[:300000, "s299999"]`)
}

func TestWhatAScriptSetsReachesTheNext(t *testing.T) {
	for name, address := range map[string]func(*testing.T) string{
		"Holdfast": func(t *testing.T) string { return nodetest.Start(t).Addr },
		"Valkey":   func(t *testing.T) string { return nodetest.StartPeer(t, nodetest.Valkey) },
	} {
		t.Run(name, func(t *testing.T) {
			conn := nodetest.Dial(t, address(t))
			conn.Expect(`FUNCTION LOAD "#!lua name=a\nredis.register_function('set', function() cjson.encode_number_precision(5) end)"`, `"a"`)
			conn.Expect(`FUNCTION LOAD "#!lua name=b\nredis.register_function('get', function() return {cjson.encode(math.pi), math.random(100)} end)"`, `"b"`)
			conn.Expect("EVAL 'cjson.encode_number_precision(3) math.randomseed(42) math.random()' 0", "nil")
			conn.Expect("FCALL set 0", "nil")
			conn.Expect("FCALL get 0", `["3.1416", :35]`)
			conn.Expect("EVAL 'return {cjson.encode(math.pi), math.random(-5, 5)}' 0", `["3.14", :-4]`)
			conn.Expect("SCRIPT FLUSH", "+OK")
			conn.Expect("EVAL 'return cjson.encode(math.pi)' 0", `"3.1415926535898"`)
		})
	}
}

func TestNamesInOneLibraryMayDifferOnlyInCase(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.Expect(`FUNCTION LOAD "#!lua name=l\nfor i = 1, 2 do redis.register_function(({'f', 'F'})[i], function() return i end) end"`, `"l"`)
	conn.Expect("FCALL f 0", ":2")
	conn.Expect(`FUNCTION LOAD "#!lua name=m\nredis.register_function('F', function() end)"`, "-ERR Function F already exists")
}

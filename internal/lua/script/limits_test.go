package script_test

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestNoScriptValueHarmsTheNode(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	for script, want := range map[string]string{
		"return string.rep('x', 2^40)":                                                         "not enough memory",
		"return string.rep('ab', 2^62)":                                                        "not enough memory",
		"local function f() return 1 + f() end f()":                                            "stack overflow",
		"local function f(...) return 1 + f(1, ...) end f()":                                   "stack overflow",
		"local function f() error(select(2, pcall(f)), 0) end f()":                             "C stack overflow",
		"local function f() return ('x'):gsub('.', f) end f()":                                 "C stack overflow",
		"local function f() coroutine.wrap(f)() end f()":                                       "C stack overflow",
		"return setmetatable({}, {__index = function(t) return t.x end}).x":                    "stack overflow",
		"return coroutine.wrap(function() local function f() return 1 + f() end f() end)()":    "stack overflow",
		"return cmsgpack.unpack(string.rep('\\145', 1e6))":                                     "stack overflow",
		"local j = cjson.new() j.decode_max_depth(1e9) return j.decode(string.rep('[', 1e6))":  "too many nested",
		"return string.rep('a', 1e5):match(string.rep('a?', 1e5))":                             "pattern too complex",
		"return assert(loadstring('return ' .. string.rep('{', 1e4) .. string.rep('}', 1e4)))": "too many syntax levels",
		"return assert(loadstring(string.rep(' ', 2^24 + 1)))":                                 "the script is longer than",
		"return string.rep('x', 1e4):byte(1, -1)":                                              "string slice too long",
		// Each level of pcall has a call stack of its own, and each metamethod a frame on Go's.
		"local n, t = 0, {} setmetatable(t, {__index = function() n = n + 1 " +
			"if n % 15000 == 0 then pcall(function() return t.x end) end return t.x end}) return t.x": "stack overflow",
	} {
		if got := eval(conn, script); !strings.HasPrefix(got, "-ERR") || !strings.Contains(got, want) {
			t.Errorf("%s\n got %.200s\nwant an error with %q", script, got, want)
		}
	}
	conn.Expect("EVAL 'return 1' 0", ":1")
}

//test:sequential
func TestMetamethodsAndIteratorsNestAsDeepAsOtherCalls(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	for _, nest := range []string{"local _ = a.x", "local _ = a + b", "local _ = a < b", "local _ = a == b", "for _ in f do end"} {
		script := `local n, a, b, meta = 0, {}, {}, {}
			local function f() n = n + 1 if n < 19900 then ` + nest + ` else for i = 1, 1e5 do end end end
			for _, event in ipairs{'index', 'add', 'lt', 'eq'} do meta['__' .. event] = f end
			setmetatable(a, meta) setmetatable(b, meta) f() return n`
		if got := eval(conn, script); got != ":19900" {
			t.Errorf("%s gives %.200s", nest, got)
		}
	}
}

func TestAResultThatContainsItselfIsCutOff(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.Send("EVAL 'local t = {} t[1], t[2] = t, t return t' 0", "QUIT")
	var reply strings.Builder
	if _, err := io.Copy(&reply, conn); err != nil {
		t.Fatal(err)
	}
	if want := strings.Repeat("*2\r\n", 2000) + strings.Repeat("-ERR reached lua stack limit\r\n", 2001) + "+OK\r\n"; reply.String() != want {
		t.Errorf("got %d bytes, want %d", reply.Len(), len(want))
	}
}

func TestOnlyScriptsThatCameByEvalAreEvicted(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	loaded := conn.Do("SCRIPT LOAD 'return 0'")
	const one, two = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db", "7f923f79fe76194c868d7e1d0820de36700eb649"
	for i := 1; i <= 501; i++ {
		conn.Expect(fmt.Sprintf("EVAL 'return %d' 0", i), fmt.Sprint(":", i))
		conn.Expect("EVALSHA "+one+" 0", ":1")
	}
	conn.Expect("SCRIPT EXISTS "+loaded+" "+one+" "+two, "[:1, :1, :0]")
	conn.Expect("INFO memory stats", `...number_of_cached_scripts:501\r...evicted_scripts:1\r...`)
	conn.Expect("CONFIG RESETSTAT", "+OK")
	conn.Expect("INFO stats", `...evicted_scripts:0\r...`)
}

//test:sequential
func TestLoadedScriptsAreBounded(t *testing.T) {
	conn, padding := nodetest.Start(t).Dial(), strings.Repeat(" ", 4<<20-20)
	for i := range 17 {
		conn.SendWords([]string{"SCRIPT", "LOAD", fmt.Sprint("return ", i, padding)})
		conn.Expect("", map[bool]string{true: `"..."`, false: "-ERR Loaded scripts are limited to ..."}[i < 16])
	}
	conn.Expect("SCRIPT FLUSH", "+OK")
	conn.Expect("SCRIPT LOAD 'return 1'", `"..."`)
}

func TestAnInterpreterStaysSmallOverManyShortScripts(t *testing.T) {
	conn, figure := nodetest.Start(t).Dial(), regexp.MustCompile(`used_memory_lua:(\d+)`)
	for i := range 2000 {
		if conn.Expect(fmt.Sprint("EVAL 'return 1' 1 key", i), ":1"); i%50 != 0 {
			continue
		}
		if bytes, _ := strconv.Atoi(figure.FindStringSubmatch(conn.Do("INFO memory"))[1]); bytes == 0 || bytes > 96<<10 {
			t.Fatalf("it takes %d bytes after %d scripts", bytes, i)
		}
	}
}

package lib_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/lua/compile"
	"github.com/holdfast-kv/holdfast/internal/lua/lib"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

var errEnough = errors.New("enough")

// An interpreter supervises itself. It ends a run after so many polls.
type interpreter struct {
	*vm.State
	libraries         *lib.Libraries
	limit             int64
	polls, mostPolls  int
	peakBytes, before int
}

func newInterpreter() *interpreter {
	s := vm.New()
	return &interpreter{State: s, libraries: lib.Open(s, lib.OpenStringMethods(s)), limit: 16 << 20, mostPolls: math.MaxInt}
}

func (i *interpreter) MemoryLimit() int64 { return i.limit }

func (i *interpreter) HasRoom(int64) bool {
	i.peakBytes = max(i.peakBytes, i.HeapBytes()-i.before)
	return true
}

func (i *interpreter) Interruption() error {
	if i.polls++; i.polls > i.mostPolls {
		return errEnough
	}
	return nil
}

// run returns a script's result or error as text.
func (i *interpreter) run(t testing.TB, source string, args ...string) string {
	chunk, err := compile.Compile("=test", source, compile.Options{})
	if err != nil {
		return err.Error()
	}
	i.libraries.Begin(new(lib.JSONSettings), new(lib.Random))
	i.polls, i.before = 0, i.HeapBytes()
	result, failure := i.Run(i, func(thread *vm.Thread) {
		thread.Push(i.Load(chunk))
		for _, arg := range args {
			thread.Push(i.String(arg))
		}
	})
	if i.Broken {
		t.Fatal(failure.Fatal)
	}
	defer i.Settle()
	if failure != nil && failure.Fatal != nil {
		return failure.Fatal.Error()
	} else if failure != nil {
		result = failure.Value
	}
	if text, ok := i.ToText(result); ok {
		return string(text)
	}
	return lib.Describe(result)
}

func TestMemoryIsBoundedHoweverItIsTaken(t *testing.T) {
	for _, source := range []string{
		"local s = 'x' while true do s = s .. s end",
		"local t = {} while true do t = {t} end",
		"local t = {} while true do t[#t + 1] = true end",
		"local t = {} for i = 1, 1e9 do t[-i] = i end",
		"local t = {} while true do t[#t + 1] = string.rep('x', 1e6) .. #t end",
		"local t = {} while true do pcall(function() t[#t + 1] = string.rep('x', 1e6) .. #t end) end",
		"local f while true do local before = f f = function() return before end end",
		"local t = {} while true do t[#t + 1] = coroutine.create(function() end) end",
		"local t = {} while true do t[#t + 1] = loadstring('return 1') end",
		"local t = {} while true do t[#t + 1] = cjson.new() end",
		"collectgarbage('stop') local t = {} while true do t = {t} end",
		"local function f(n) if n == 0 then coroutine.yield() end f(n - 1) end " +
			"local t = {} for i = 1, 1000 do t[i] = coroutine.wrap(f) end for i = 1, 1000 do t[i](15000) end",
		"local t = {string.rep('x', 1e4)} for i = 1, 60 do t = {t, t} end cjson.encode(t)",
		"local t = {string.rep('x', 1e4)} for i = 2, 15 do t[i] = t end cmsgpack.pack(t)",
		"local s = string.rep('x', 1e5) s:gsub('.', s)",
		"cjson.decode('[' .. string.rep('{},', 2e6) .. '1]')",
		"load(function() return string.rep(' ', 1e6) end)",
		"loadstring('a' .. string.rep('{}', 1e6))",
		"local t = {} for i = 1, 1000 do t[i] = coroutine.wrap(function() while true do coroutine.yield() end end) t[i]() end " +
			"local function pass(...) for i = 1, 1000 do t[i](...) end end pass(unpack({}, 1, 7000))",
	} {
		i := newInterpreter()
		if got := i.run(t, source); got != "not enough memory" || i.peakBytes > int(i.limit)+256<<10 {
			t.Errorf("%s: got %s, with a peak of %d bytes", source, got, i.peakBytes)
		}
		if i.HeapBytes() > 2*i.before {
			t.Errorf("%s: %d bytes stay after it, from %d", source, i.HeapBytes(), i.before)
		}
	}
}

func TestARunMayHoldNearlyAllOfItsLimit(t *testing.T) {
	for _, source := range []string{
		"local t = {} for i = 1, 100 do t[i * 600000] = {[i * 500000] = #string.rep('x', 1e6 + i)} end",
		"local t while collectgarbage('count') < 14 * 1024 do t = {t} end for i = 1, 3e5 do local garbage = {i} end",
		"local t = setmetatable({}, {__mode = 'v'}) for i = 1, 300 do t[i] = cjson.decode('[' .. string.rep('1,', 5e4) .. '1]') end",
		"assert(loadstring('return \"' .. string.rep('x', 2e6) .. '\"'))",
		"collectgarbage('stop') for i = 1, 100 do local garbage = string.rep('x', 1e6 + i) end",
		"local t = {} for i = 1, 5e5 do t[i] = i end t = nil local u = {} for i = 1, 1e6 do u[i] = i end",
	} {
		if got := newInterpreter().run(t, source); got != "nil" {
			t.Errorf("%s: got %s", source, got)
		}
	}
}

// Work is counted in polls, which come after a fixed amount of it.
func TestWorkGrowsWithTheJob(t *testing.T) {
	for _, source := range []string{
		"local t = {} for i = 1, n do t[#t + 1] = i end while #t > 0 do table.remove(t) end",
		"local t = {} for i = n, 1, -1 do t[i] = i end",
		"local t = {} for i = 1, n do t[i] = i end while next(t) do t[next(t)] = nil end",
		"local t = {} for i = 1, n do t['k' .. i] = i end while next(t) do t[next(t)] = nil end",
		"local t = {} for i = 1, n do t[i + 0.5] = i end for i = n + 1, 3 * n do t[i - n + 0.5] = nil t[i + 0.5] = i end",
		"local t = {} for i = 1, n do t[i] = i end for i = n + 1, 3 * n do t[i - n] = nil t[i] = i end",
		"local t = {} for i = 1, n do t[i] = i end for i = 1, n do t['k' .. i] = i t['k' .. i] = nil end",
		"local t = {} for i = 1, n do t[i] = i end for i = 1, n do t[-i] = i t[-i + 3] = nil end",
		"local t = {} for i = 1, n do t['k' .. i] = i end for i = 1, n / 8 do t[1] = 1 t[1] = nil t['x' .. i] = 1 t['x' .. i] = nil end",
		"local t = {} for i = 1, n do t[i] = math.min(i, n - i) end table.sort(t) for i = 2, n do assert(t[i - 1] <= t[i]) end",
		"local t = {} for i = 1, n do t[i] = {} end t = nil for i = 1, 4 * n do local garbage = {} end",
		"string.rep('', 1e9) string.rep('a,', n):gsub('[^,]*', '%0%0')",
	} {
		var polls [2]int
		for size, n := range [...]int{1 << 12, 1 << 16} {
			i := newInterpreter()
			if got := i.run(t, fmt.Sprint("local n = ", n, " ", source)); got != "nil" {
				t.Fatalf("%s: got %s", source, got)
			}
			polls[size] = i.polls + 1
		}
		if polls[1] > 32*polls[0] {
			t.Errorf("%s: 16 times the job takes %d polls, against %d", source, polls[1], polls[0])
		}
	}
}

// The order function makes up its mind as late as it can, which defeats any quicksort.
func TestNoOrderMakesSortQuadratic(t *testing.T) {
	const source = `local n, rank, ranked, candidate, calls, t = 5000, {}, 0, nil, 0, {}
		for i = 1, n do t[i], rank[i] = i, n + 1 end
		table.sort(t, function(a, b)
			calls = calls + 1
			if rank[a] > n and rank[b] > n then ranked = ranked + 1 rank[a == candidate and a or b] = ranked end
			if rank[a] > n then candidate = a elseif rank[b] > n then candidate = b end
			return rank[a] < rank[b]
		end)
		for i = 2, n do assert(rank[t[i - 1]] <= rank[t[i]]) end
		return calls < 150 * n or calls`
	if got := newInterpreter().run(t, source); got != "true" {
		t.Error(got)
	}
}

func TestEndlessWorkIsInterrupted(t *testing.T) {
	for _, source := range []string{
		"repeat until false",
		"for i = 1, 2, 0 do end for i = 2, 1, 0 do end",
		"for _ in os.clock do end",
		"for _ in next, {1}, nil do for _ in ipairs({1}) do while true do end end end",
		"local function f(n) return n == 0 or f(n - 1) and f(n - 1) end f(100)",
		"local t = setmetatable({}, {__call = function(t) return t() end}) t()",
		"load(os.clock)",
		"local t = {} for i = 1, 15 do t[i] = t end cmsgpack.pack(t)",
		"local j = cjson.new() j.encode_sparse_array(false, 0) j.encode({[2^30] = 1})",
		"string.rep('a', 1e5):find('a*a*a*b')",
		"string.rep('(', 1e6):find('%b()')",
		"string.rep('a', 1e5):find('[' .. string.rep('b', 1e5) .. 'a]*c')",
		"table.insert({}, -2^50, 1)",
		"loadstring(string.rep('a=1 ', 2e4))",
		"while true do xpcall(error, error) end",
		"local t = {string.rep('x', 1e6), false} for i = 1, 20 do pcall(table.concat, t) end",
		"local s = string.rep('x', 1e6) for i = 1, 20 do pcall(string.format, '%q%d', s, false) end",
	} {
		i := newInterpreter()
		if i.mostPolls = 50; i.run(t, source) != errEnough.Error() {
			t.Errorf("%s: got %s", source, i.run(t, source))
		}
	}
}

// Each script has a library function or an instruction allocate while it holds what only a weak table has.
func TestAWeakTableLosesNothingThatIsInUse(t *testing.T) {
	for _, source := range []string{
		`local meta = setmetatable({}, {__mode = 'v'}) local object = setmetatable({}, meta)
		for i = 1, 3000 do
			local garbage = ('x'):rep(i % 97) .. i; (function() meta.__newindex = {} end)()
			local a, b, c, d = 0, 0, 0, 0
			if meta.__newindex then object.mark = 1 end
			assert(not ({}).mark) object.mark = nil
		end`,
		`for size = 4, 15 do
			local t = setmetatable({}, {__mode = 'v'}) for i = 1, 2^size do t[i] = i end
			collectgarbage() t[2^size] = {} table.insert(t, 1, 0)
			local moved, fresh = t[2^size + 1], {} assert(moved ~= fresh) collectgarbage()
		end`,
		`local list = {} for i = 1, 2000 do list[i] = ('x'):rep(1000) .. i end
		for _, encode in ipairs{cjson.encode, cmsgpack.pack} do
			local weak = setmetatable({}, {__mode = 'v'}) collectgarbage() weak[1] = {unpack(list)}
			local size = #encode(weak) assert(size > 2e6 or size < 10, size)
		end`,
	} {
		if got := newInterpreter().run(t, source); got != "nil" {
			t.Errorf("%s: got %s", source, got)
		}
	}
}

func TestOneSurvivorDoesNotHoldTheMemoryOfALargeJob(t *testing.T) {
	i := newInterpreter()
	i.SetNamed(i.Globals, "kept", i.NewTable(0, 1).Value())
	if got := i.run(t, "local t = {} for i = 1, 1e5 do t[i] = {} end kept.last = t[#t]"); got != "nil" || i.Footprint() > 1<<20 {
		t.Errorf("got %s, and %d bytes stay", got, i.Footprint())
	}
	if got := i.run(t, "local t = {} for i = 1, 1e5 do t[i] = {i} end return t[500][1] + #kept.last"); got != "500" {
		t.Error("got ", got)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(`{"a":[1,"\u00e9"]}`, `(%a+)[^%d-]*%b""%f[%w]%1`)
	f.Add("\x92\x81\xa1a\xcd\x01\x02\xc0", ">!4Bc0 i3sd%5.2f")
	f.Add("\xcb\xff\xff\xff\xfb\xff\xff\xff\xfe", "x>d")
	i := newInterpreter()
	i.mostPolls = 20
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, call := range []string{
			"cjson.encode((cjson.decode(a)))", "cmsgpack.pack(cmsgpack.unpack(a))", "tostring(struct.unpack(b, a))", "struct.pack(b, 1, a, 2)",
			"a:find(b)", "a:gsub(b, a)", "b:format(1.5, a)", "tonumber(a)",
		} {
			i.run(t, "local a, b = ... return "+call, a, b)
		}
	})
}

func FuzzPrograms(f *testing.F) {
	f.Add("local a, t = 1, {x = 2, [9] = ...} for k, v in pairs(t) do a, t[k] = a .. k, nil end return -a % 2 or #t")
	f.Add("local function f(n) repeat n = n - 1 until n < 0 and coroutine.yield(n) end return coroutine.wrap(f)(2)")
	f.Add("local t = setmetatable({}, {__mode = 'kv', __index = table}) t:insert({}) collectgarbage() return xpcall(t.sort, tostring), t:concat()")
	f.Fuzz(func(t *testing.T, source string) {
		i := newInterpreter()
		i.mostPolls = 20
		i.run(t, source)
		if got := i.run(t, "return ('x'):rep(2)"); got != "xx" {
			t.Error("the next script gives ", got)
		}
	})
}

func TestNoBytesSpellAHandle(t *testing.T) {
	const source = `for kind = 0, 7 do
		local bytes = '\255\255\255' .. string.char(255 - kind) .. '\255\255\255\254'
		for _, v in ipairs{struct.unpack('>d', bytes), cmsgpack.unpack('\203' .. bytes), -struct.unpack('>d', '\127' .. bytes:sub(2))} do
			if type(v) ~= 'number' or v == v then return kind end
		end
	end`
	if got := newInterpreter().run(t, source); !strings.HasPrefix(got, "nil") {
		t.Error("a float became a value of kind ", got)
	}
}

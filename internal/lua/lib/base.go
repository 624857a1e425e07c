package lib

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/lua/compile"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

var baseLibrary = library{
	"assert":       assert,
	"error":        func(t *thread) int { return throwAt(t, t.IntOr(2, 1), t.Arg(1)) },
	"gcinfo":       func(t *thread) int { return t.Return(value.Int(t.HeapBytes() >> 10)) },
	"getmetatable": getMetatable,
	"ipairs":       func(t *thread) int { return t.ReturnAll(t.NextElement, t.TableArg(1).Value(), value.Int(0)) },
	"load":         loadPieces,
	"loadstring":   loadString,
	"pairs":        func(t *thread) int { return t.ReturnAll(t.NextField, t.TableArg(1).Value(), value.Nil) },
	"pcall":        protectedCall,
	"rawequal":     func(t *thread) int { return t.Return(value.Bool(value.Same(t.AnyArg(1), t.AnyArg(2)))) },
	"rawget":       func(t *thread) int { return t.Return(t.TableArg(1).Get(t.AnyArg(2))) },
	"rawset":       rawSet,
	"select":       selectArguments,
	"setmetatable": setMetatable,
	"tonumber":     toNumber,
	"tostring":     toString,
	"type":         func(t *thread) int { return t.Return(t.TypeOf(t.AnyArg(1))) },
	"unpack":       unpack,
	"xpcall":       handledCall,
}

func assert(t *thread) int {
	if t.AnyArg(1).Truthy() {
		return t.Count()
	}
	return throwAt(t, 1, t.Bytes(value.BeforeZero(t.TextOr(2, "assertion failed!"))))
}

// throwAt puts the position of a level before an error that is text. Level 0 leaves it as it is.
func throwAt(t *thread, level int, failure vm.Value) int {
	if failure.IsText() && level > 0 {
		message := t.Where(level)
		message.AddText(failure)
		failure = message.Value()
	}
	return t.Throw(failure)
}

const defaultTuning = 200

// A collector remembers the tuning that a script has asked for, and follows none: it is not
// incremental, and a short pause would only cost the other clients time.
type collector struct{ pause, stepMultiplier int }

func (c *collector) control(t *thread) int {
	option, argument, result := t.TextOr(1, "collect"), t.IntOr(2, 0), 0
	switch string(option) {
	case "count":
		return t.Return(value.Float(float64(t.HeapBytes()) / 1024))
	case "collect":
		t.Collect()
	case "step":
		return t.Return(value.Bool(t.CollectStep(argument << 10)))
	case "stop", "restart":
		t.Stopped = string(option) == "stop"
	case "setpause":
		result, c.pause = c.pause, argument
	case "setstepmul":
		result, c.stepMultiplier = c.stepMultiplier, argument
	default:
		t.BadArgument(1, fmt.Sprintf("invalid option '%s'", option))
	}
	return t.Return(value.Int(result))
}

// metafield returns a field of a value's metatable, or Nil.
func metafield(t *thread, v vm.Value, name string) vm.Value {
	if meta := t.Metatable(v); meta != nil {
		return meta.Get(t.String(name))
	}
	return value.Nil
}

func getMetatable(t *thread) int {
	meta := t.Metatable(t.AnyArg(1))
	if shown := metafield(t, t.Arg(1), "__metatable"); shown != value.Nil || meta == nil {
		return t.Return(shown)
	}
	return t.Return(meta.Value())
}

func setMetatable(t *thread) int {
	table := t.TableArg(1)
	var meta *vm.Table
	if t.Arg(2).Is(value.Table) {
		meta = t.Table(t.Arg(2))
	} else if t.Arg(2) != value.Nil || t.Count() < 2 {
		t.BadArgument(2, "nil or table expected")
	}
	if metafield(t, t.Arg(1), "__metatable") != value.Nil {
		t.Fail("cannot change a protected metatable")
	}
	t.Writable(table).SetMetatable(meta)
	return t.Return(table.Value())
}

func loadString(t *thread) int {
	source := t.TextArg(1)
	if t.Arg(2) == value.Nil {
		return load(t, source, source)
	}
	return load(t, t.TextArg(2), source)
}

func load(t *thread, name, source []byte) int {
	source = source[:min(len(source), compile.MaxSourceBytes+1)]
	copies := len(name) + len(source)
	t.Afford(copies)
	t.Spend(copies)
	chunk, err := compile.Compile(string(value.BeforeZero(name)), string(source), compile.Options{Step: func(bytes int) error {
		t.Poll()
		t.Afford(copies + 2*bytes)
		return nil
	}})
	if err != nil {
		return t.ReturnAll(value.Nil, t.String(err.Error()))
	}
	return t.Return(t.Load(chunk))
}

// loadPieces returns an error of the reader as it does one of syntax.
func loadPieces(t *thread) int {
	reader, name := t.FunctionArg(1), t.Bytes(t.TextOr(2, "=(load)"))
	t.SetCount(1)
	t.Push(name)
	for source := t.NewBuffer(); ; t.SetCount(2) {
		t.Step()
		t.Push(reader)
		failure, ok := t.Try(3)
		piece, before := t.Arg(3), len(source.Bytes())
		if ok && !source.AddText(piece) && piece != value.Nil {
			failure, ok = t.Message(1, "reader function must return a string"), false
		}
		if !ok {
			source.Cut(0)
			return t.ReturnAll(value.Nil, failure)
		}
		if len(source.Bytes()) == before {
			return load(t, t.Text(name), t.Text(source.Value()))
		}
	}
}

// succeed returns true, and the values that a call has left from n on.
func succeed(t *thread, n int) int {
	t.Push(value.Nil)
	results := t.Args(n)
	copy(results[1:], results)
	results[0] = value.True
	return len(results)
}

// protectedCall turns an error reply into its text, as Redis does for scripts that predate error tables.
func protectedCall(t *thread) int {
	if t.Count() == 0 {
		t.Push(value.True) // Redis calls the result that it has prepared.
	}
	failure, ok := t.Try(1)
	if ok {
		return succeed(t, 1)
	}
	if failure.Is(value.Table) {
		text := t.Table(failure).Get(t.String("err"))
		if !text.IsText() {
			return t.ReturnAll(value.False, failure, text) // Redis leaves what it has found there.
		}
		failure = text
	}
	return t.ReturnAll(value.False, failure)
}

// maxHandlerCalls is how often a handler gets its own error, before Lua's stack would be full.
const maxHandlerCalls = 200

func handledCall(t *thread) int {
	handler := t.AnyArg(2)
	t.SetCount(2)
	t.Push(t.Arg(1))
	failure, ok := t.Try(3)
	if ok {
		return succeed(t, 3)
	}
	for calls := 0; calls < maxHandlerCalls && handler.Is(value.Function); calls++ {
		t.Step()
		t.ReturnAll(handler, failure)
		if failure, ok = t.Try(3); ok {
			return t.ReturnAll(value.False, t.Arg(3))
		}
	}
	return t.ReturnAll(value.False, t.String("error in error handling"))
}

func rawSet(t *thread) int {
	table, key, v := t.TableArg(1), t.AnyArg(2), t.AnyArg(3)
	t.Set(t.Writable(table), t.CheckKey(key), v)
	return t.Return(table.Value())
}

func selectArguments(t *thread) int {
	count := t.Count() - 1
	if v := t.Arg(1); v.Is(value.String) && len(t.Text(v)) > 0 && t.Text(v)[0] == '#' {
		return t.Return(value.Int(count))
	}
	first := t.IntArg(1)
	if first < 0 {
		first += count + 1
	}
	if first < 1 {
		t.BadArgument(1, "index out of range")
	}
	return max(count-first+1, 0)
}

func toNumber(t *thread) int {
	base := t.IntOr(2, 10)
	if base == 10 {
		if n, ok := t.ToNumber(t.AnyArg(1)); ok {
			return t.Return(value.Float(n))
		}
		return t.Return(value.Nil)
	}
	text := value.BeforeZero(t.TextArg(1))
	if t.Spend(len(text)); base < 2 || base > 36 {
		t.BadArgument(2, "base out of range")
	}
	digits, negative := strings.CutPrefix(strings.Trim(string(text), " \t\n\v\f\r"), "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	if base == 16 && len(digits) > 2 && strings.EqualFold(digits[:2], "0x") {
		digits = digits[2:]
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return t.Return(value.Nil)
	}
	if negative && err == nil {
		n = -n // As C's strtoul does.
	}
	return t.Return(value.Float(float64(n)))
}

func toString(t *thread) int {
	v := t.AnyArg(1)
	if v.IsText() {
		return t.Return(t.StringArg(1))
	}
	if handler := metafield(t, v, "__tostring"); handler != value.Nil {
		return t.Return(t.Call(handler, v))
	}
	return t.Return(t.String(Describe(v)))
}

// Describe returns what tostring does for a value that is no text and has no __tostring.
func Describe(v vm.Value) string {
	switch v {
	case value.Nil:
		return "nil"
	case value.True:
		return "true"
	case value.False:
		return "false"
	case value.Null:
		return "userdata: (nil)"
	}
	return fmt.Sprintf("%v: 0x%012x", v.Kind(), uint64(v))
}

func unpack(t *thread) int {
	table, first := t.TableArg(1), t.IntOr(2, 1)
	last := t.IntOr(3, table.Len())
	if first > last {
		return 0
	}
	if uint(last-first) >= vm.MaxResults-1 {
		t.Fail("too many results to unpack")
	}
	for offset := range last - first + 1 {
		t.Step()
		t.Push(table.GetInt(first + offset))
	}
	return last - first + 1
}

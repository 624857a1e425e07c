package lib

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

var stringLibrary = library{
	"byte":    stringBytes,
	"char":    stringOfBytes,
	"dump":    dump,
	"find":    func(t *thread) int { return search(t, true) },
	"format":  format,
	"gfind":   eachMatch,
	"gmatch":  eachMatch,
	"gsub":    substitute,
	"len":     func(t *thread) int { return t.Return(value.Int(len(t.TextArg(1)))) },
	"lower":   transform(func(text []byte) { changeCase(text, 'A') }),
	"match":   func(t *thread) int { return search(t, false) },
	"rep":     repeat,
	"reverse": transform(slices.Reverse[[]byte]),
	"sub":     func(t *thread) int { return t.Return(t.Bytes(slice(t.TextArg(1), t.IntArg(2), t.IntOr(3, -1)))) },
	"upper":   transform(func(text []byte) { changeCase(text, 'a') }),
}

// fromStart turns a position that may count from the end into one that counts from 1.
func fromStart(position int, text []byte) int {
	if position < 0 {
		position += len(text) + 1
	}
	return max(position, 0)
}

func slice(text []byte, first, last int) []byte {
	first, last = max(fromStart(first, text), 1), min(fromStart(last, text), len(text))
	if first > last {
		return nil
	}
	return text[first-1 : last]
}

func stringBytes(t *thread) int {
	text := t.TextArg(1)
	first := fromStart(t.IntOr(2, 1), text)
	text = slice(text, first, t.IntOr(3, first))
	if len(text) >= vm.MaxResults {
		t.Fail("stack overflow (string slice too long)")
	}
	t.Spend(slotBytes * len(text))
	for _, c := range text {
		t.Push(value.Int(int(c)))
	}
	return len(text)
}

func stringOfBytes(t *thread) int {
	text := t.NewBuffer()
	for n := 1; n <= t.Count(); n++ {
		code := t.IntArg(n)
		if code < 0 || code > 255 {
			t.BadArgument(n, "invalid value")
		}
		text.AddByte(byte(code))
	}
	return t.Return(text.Value())
}

// dump gives the mark of a binary chunk, and the function's source. As in Redis, nothing can load that.
func dump(t *thread) int {
	source, isLua := t.Source(t.FunctionArg(1))
	if !isLua {
		t.Fail("unable to dump given function")
	}
	chunk := t.NewBuffer()
	chunk.AddString("\x1bLuaQ")
	chunk.AddString(source)
	return t.Return(chunk.Value())
}

func transform(change func([]byte)) vm.Func {
	return func(t *thread) int {
		original := t.TextArg(1)
		text := t.NewBuffer()
		text.Add(original)
		change(text.Bytes())
		return t.Return(text.Value())
	}
}

// changeCase flips the ASCII letters of the alphabet that starts with a.
func changeCase(text []byte, a byte) {
	for i, letter := range text {
		if letter-a < 26 {
			text[i] ^= 'a' - 'A'
		}
	}
}

func repeat(t *thread) int {
	text, count := t.TextArg(1), min(max(t.IntArg(2), 0), vm.MaxStringBytes+1)
	result, size := t.NewBuffer(), len(text)*count
	result.Grow(size)
	for result.Add(text[:min(len(text), size)]); len(result.Bytes()) < size; {
		done := result.Bytes()
		result.Add(done[:min(len(done), size-len(done))])
	}
	return t.Return(result.Value())
}

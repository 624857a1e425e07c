package compile_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/compile"
)

// checkJumps holds a chunk to what SCRIPT KILL relies on: only the instructions that pay for it go back.
func checkJumps(t *testing.T, chunk *bytecode.Chunk) {
	for _, f := range chunk.Functions {
		code := chunk.Code[f.Code.Start:f.Code.End]
		if code[len(code)-1].Op != bytecode.Return {
			t.Error("a function runs off its end")
		}
		for pc, in := range code {
			if in.Op < bytecode.IfTrue || in.Op > bytecode.NextItem {
				continue
			}
			loops := in.Op == bytecode.Loop || in.Op == bytecode.NextNumber || in.Op == bytecode.NextItem
			if target := pc + 1 + int(in.N); target < 0 || target >= len(code) || loops != (in.N < 0) {
				t.Errorf("instruction %d, %+v, jumps to %d of %d", pc, in, target, len(code))
			}
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add("local a, b <const> = 1 --[==[ x ]==] return '\\65\\\n', [[\r\n]], 0x1p4, .5e+3")
	f.Add("local t = {1, [2] = 3; x = ..., f{}, g''} t.a, t[t], t = t:m(a and b or not c, -#t ^ 2 .. 1 .. 2)")
	f.Add("for i = 1, 2 do for k, v in f do while a < 1 do repeat local x break until function() return x, i end end end end")
	f.Add("function a.b:c(d, ...) if a then elseif b ~= c then return else return f(arg) end end ;; x = {1,,2} y = 1or f\n(2)")
	f.Fuzz(func(t *testing.T, source string) {
		_, strictErr := compile.Compile("=test", source, compile.Options{})
		chunk, err := compile.Compile("=test", source, compile.Options{Stored: true})
		if err == nil {
			checkJumps(t, chunk)
		} else if strictErr == nil || !strings.HasPrefix(err.Error(), "test:") {
			t.Errorf("got %v, and %v if it is not stored", err, strictErr)
		}
	})
}

func TestStepHearsOfTheMemoryAndCanEndTheWork(t *testing.T) {
	source, errFull, heard := "a"+strings.Repeat("{}", 200_000), errors.New("full"), 0
	chunk, err := compile.Compile("=test", source, compile.Options{Step: func(bytes int) error { heard = bytes; return nil }})
	if err != nil || heard < (chunk.Bytes()-len(source))*99/100 {
		t.Errorf("Step has heard of %d bytes, and the error is %v", heard, err)
	}
	if _, err := compile.Compile("=test", source, compile.Options{Step: func(int) error { return errFull }}); !errors.Is(err, errFull) {
		t.Error("got ", err)
	}
}

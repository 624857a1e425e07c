package vm

import (
	"runtime/debug"
	"testing"
)

func run(t *testing.T, s *State, source string) (Value, *Error) {
	t.Helper()
	s.Globals.RawSetString("pcall", Func(func(t Thread) int {
		results, _ := t.Try(t.Arg(1), 2)
		return results
	}).Value())
	s.Globals.RawSetString("indexed", Func(func(t Thread) int {
		table, meta := Library{}.Table(), Library{}.Table()
		meta.RawSetString("__index", t.Arg(1))
		table.Metatable = meta
		return t.Return(table)
	}).Value())
	chunk, err := Compile("=test", source)
	if err != nil {
		t.Fatal(err)
	}
	return s.RunChunk(chunk)
}

// descend calls atBottom on a stack of at least so many kilobytes.
func descend(kilobytes int, atBottom func()) byte {
	var frame [1024]byte
	frame[kilobytes%len(frame)] = 1
	if kilobytes == 0 {
		atBottom()
		return 0
	}
	return frame[descend(kilobytes-1, atBottom)]
}

func TestAnotherGoroutinesStackDoesNotCountAgainstARun(t *testing.T) {
	s, checks := New(), 0
	deep, ended := make(chan struct{}), make(chan struct{})
	defer close(ended)
	s.Interrupt = func() error {
		if checks++; checks == 2 {
			go descend(130<<10, func() { close(deep); <-ended })
			<-deep
		}
		return nil
	}
	if _, failure := run(t, s, "for i = 1, 1e5 do end"); failure != nil || checks < 2 {
		t.Fatal(failure, " after ", checks, " checks")
	}
}

// A run starts on whatever stack the one before it has left, unless the collector shrinks that.
func TestOneRunawayRecursionAfterAnotherStaysWithinTheStack(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	const source = `local n = 0
		return indexed(function(t)
			n = n + 1
			if n % 19000 == 0 then pcall(function() return t.x end) end
			return t.x
		end).x`
	s := New()
	for range 4 {
		if _, failure := run(t, s, source); failure == nil || failure.Value != String("stack overflow") {
			t.Fatal(failure)
		}
	}
}

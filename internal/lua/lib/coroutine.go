package lib

import (
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

var coroutineLibrary = library{
	"create":  func(t *thread) int { return t.Return(newCoroutine(t)) },
	"resume":  resume,
	"running": runningCoroutine,
	"status":  func(t *thread) int { return t.Return(t.String(coroutineArg(t).Status())) },
	"wrap":    func(t *thread) int { return t.Return(t.NewFunc(resumeWrapped, newCoroutine(t))) },
	"yield":   (*thread).Yield,
}

func newCoroutine(t *thread) vm.Value {
	body, isLua := t.Arg(1), false
	if body.Is(value.Function) {
		_, isLua = t.Source(body)
	}
	if !isLua {
		t.BadArgument(1, "Lua function expected")
	}
	return t.NewCoroutine(body)
}

func coroutineArg(t *thread) *thread {
	if !t.Arg(1).Is(value.Thread) {
		t.BadArgument(1, "coroutine expected")
	}
	return t.Coroutine(t.Arg(1))
}

func resume(t *thread) int {
	if failure, ok := t.Resume(coroutineArg(t), 2); !ok {
		return t.ReturnAll(value.False, failure)
	}
	return succeed(t, 2)
}

func runningCoroutine(t *thread) int {
	if t.IsMain() {
		return t.Return(value.Nil)
	}
	return t.Return(t.Value())
}

func resumeWrapped(t *thread) int {
	failure, ok := t.Resume(t.Coroutine(*t.Bound(0)), 1)
	if ok {
		return t.Count()
	}
	return throwAt(t, 1, failure)
}

package script

import (
	"strings"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// A registrar is redis.register_function.
type registrar struct {
	*machine
	library *Library
	// taken is nil once the library has loaded.
	taken map[string]bool
}

func (r *registrar) register(t *vm.Thread) int {
	p := &Program{function: &function{library: r.library}}
	switch {
	case r.taken == nil:
		r.refuse("server.register_function can only be called on FUNCTION LOAD command")
	case t.Count() == 1:
		r.readNamedArguments(t.Arg(1), p)
	case t.Count() != 2:
		r.refuse("wrong number of arguments to server.register_function")
	case !t.Arg(1).IsText():
		r.refuse("first argument to server.register_function must be a string")
	case !t.Arg(2).Is(value.Function):
		r.refuse("second argument to server.register_function must be a function")
	default:
		p.Name, p.function.callback = r.copyOf(t.Arg(1)), t.Arg(2)
	}
	if r.taken[p.Name] {
		r.refuse("Function already exists in the library")
	}
	r.taken[p.Name] = true
	r.Pin(p.function.callback)
	r.library.Functions = append(r.library.Functions, p)
	return 0
}

// copyOf returns the text of a string or a number, and otherwise "". The copy counts as the library's memory.
func (r *registrar) copyOf(v vm.Value) string {
	text, _ := r.ToText(v)
	r.Hold(len(text))
	return string(text)
}

func (r *registrar) readNamedArguments(table vm.Value, p *Program) {
	if !table.Is(value.Table) {
		r.refuse("calling server.register_function with a single argument is only applicable to Lua table (representing named arguments).")
	}
	hasName := false
	for key, v := range r.Table(table).All() {
		if !key.IsText() {
			r.refuse("named argument key given to server.register_function is not a string")
		}
		argument, expected, ok := strings.ToLower(r.copyOf(key)), "string", v.IsText()
		switch argument {
		case "function_name":
			p.Name, hasName = r.copyOf(v), true
		case "description":
			p.Description = new(r.copyOf(v))
		case "callback":
			p.function.callback, expected, ok = v, "function", v.Is(value.Function)
		case "flags":
			p.Flags, ok = r.readFlags(v), true
		default:
			r.refuse("unknown argument given to server.register_function")
		}
		if !ok {
			r.refuse(argument + " argument given to server.register_function must be a " + expected)
		}
	}
	if !hasName {
		r.refuse("server.register_function must get a function name argument")
	}
	if p.function.callback == value.Nil {
		r.refuse("server.register_function must get a callback argument")
	}
}

func (r *registrar) readFlags(names vm.Value) (flags Flags) {
	if !names.Is(value.Table) {
		r.refuse("flags argument to server.register_function must be a table representing function flags")
	}
	for i := 1; r.Table(names).GetInt(i) != value.Nil; i++ {
		flag := flagNamed(strings.ToLower(r.copyOf(r.Table(names).GetInt(i))))
		if flag == 0 {
			r.refuse("unknown flag given")
		}
		flags |= flag
	}
	return flags
}

package compile

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
)

// A function is one whose end has not been read.
type function struct {
	bytecode.Function
	// line is zero for the script's body.
	line int32
	// firstCode and firstLocal are where its parts of the compiler's slices start.
	firstCode, firstLocal int
	// visible counts the locals that are in scope, which have the first registers. Those
	// from there to free hold values that are being worked on.
	visible, free int
	captures      []bytecode.Capture
	// loop is the innermost one.
	loop     loop
	usesDots bool
}

type local struct {
	name           string
	variable       uint32
	captured, used bool
}

type loop struct {
	within bool
	// outerLocals counts those that outlive it.
	outerLocals int
	breaks      jumps
}

func (f *function) failLimit(limit int, what string) {
	subject := "main function"
	if f.line != 0 {
		subject = fmt.Sprint("function at line ", f.line)
	}
	panic(syntaxError{fmt.Sprintf("%s has more than %d %s", subject, limit, what)})
}

func (c *compiler) beginFunction(line int32) {
	depth := len(c.unfinished)
	c.unfinished = slices.Grow(c.unfinished, 1)[:depth+1]
	c.fn = &c.unfinished[depth]
	*c.fn = function{line: line, firstCode: len(c.code), firstLocal: len(c.locals), captures: c.fn.captures[:0]}
	c.fn.Source.Start = c.token.start
}

// endFunction moves a function to the chunk, and returns its index there.
func (c *compiler) endFunction() int {
	c.emit(instruction{Op: bytecode.Return})
	f, k := c.fn, &c.chunk
	f.Source.End = c.token.start
	k.Code, f.Code = extend(k.Code, c.code[f.firstCode:])
	k.Captures, f.Captures = extend(k.Captures, f.captures)
	k.Sites = append(k.Sites, c.sites[f.firstCode:]...)
	k.Functions = append(k.Functions, f.Function)
	c.code, c.sites, c.locals = c.code[:f.firstCode], c.sites[:f.firstCode], c.locals[:f.firstLocal]
	if c.unfinished = c.unfinished[:len(c.unfinished)-1]; len(c.unfinished) > 0 {
		c.fn = &c.unfinished[len(c.unfinished)-1]
	}
	return len(k.Functions) - 1
}

func extend[T any](all, more []T) ([]T, bytecode.Span) {
	return append(all, more...), bytecode.Span{Start: int32(len(all)), End: int32(len(all) + len(more))}
}

// declare adds a local, which no name finds before reveal.
func (c *compiler) declare(name string) {
	if len(c.locals)-c.fn.firstLocal == maxLocals {
		c.fn.failLimit(maxLocals, "local variables")
	}
	c.locals = append(c.locals, local{name: name, variable: c.addString(name)})
}

// reveal brings the next locals that were declared into scope.
func (c *compiler) reveal(count int) { c.fn.visible += count }

// anyCaptured reports whether a function uses one of the locals from a register on.
func (c *compiler) anyCaptured(from int) bool {
	return slices.ContainsFunc(c.locals[c.fn.firstLocal+from:], func(l local) bool { return l.captured })
}

// closeFrom gives the functions that use those locals copies that outlive the registers.
func (c *compiler) closeFrom(register int) {
	if c.anyCaptured(register) {
		c.emit(instruction{Op: bytecode.Close, A: uint8(register)})
	}
}

// endScope leaves only so many locals.
func (c *compiler) endScope(outerLocals int) {
	c.closeFrom(outerLocals)
	c.locals = c.locals[:c.fn.firstLocal+outerLocals]
	c.fn.visible, c.fn.free = outerLocals, outerLocals
}

// variable returns what a name means here.
func (c *compiler) variable(name string) operand {
	for depth := len(c.unfinished) - 1; depth >= 0; depth-- {
		owner := &c.unfinished[depth]
		for register := owner.visible - 1; register >= 0; register-- {
			l := &c.locals[owner.firstLocal+register]
			if l.name != name {
				continue
			}
			if l.used = true; owner == c.fn {
				return operand{form: inLocal, register: uint8(register), name: bytecode.Local.Named(l.variable)}
			}
			l.captured = true
			return operand{form: inUpvalue, register: c.capture(depth, uint8(register)), name: bytecode.Upvalue.Named(l.variable)}
		}
	}
	key := c.stringConstant(name)
	return operand{form: inGlobal, constant: key.constant, name: bytecode.Global.Named(key.constant.Handle())}
}

// capture hands a local down from the function at a depth to the present one, and returns the upvalue's index.
func (c *compiler) capture(depth int, register uint8) uint8 {
	source := bytecode.Capture{InRegister: true, Index: register}
	for depth++; depth < len(c.unfinished); depth++ {
		f := &c.unfinished[depth]
		index := slices.Index(f.captures, source)
		if index < 0 {
			if index = len(f.captures); index >= maxUpvalues && (!c.lenient || index >= maxStoredUpvalues) {
				f.failLimit(maxUpvalues, "upvalues")
			}
			f.captures = append(f.captures, source)
		}
		source = bytecode.Capture{Index: uint8(index)}
	}
	return source.Index
}

// reserve takes the next registers, and returns the first.
func (c *compiler) reserve(count int) uint8 {
	f := c.fn
	if f.free += count; f.free > maxRegisters {
		c.fail("function or expression too complex")
	}
	f.Registers = max(f.Registers, uint8(f.free))
	return uint8(f.free - count)
}

// release gives back a register that is among the last, unless it is a local's.
func (c *compiler) release(register uint8) {
	if int(register) >= c.fn.visible {
		c.fn.free--
	}
}

package compile

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

type instruction = bytecode.Instruction

// An operand is an expression that has been read. Its last step is left open until its use
// is known, so that "x = a + b" is one instruction and "if a < b" makes no boolean.
type operand struct {
	form form
	// register holds the value, or the table that it is in. For inUpvalue it is the index.
	register, keyRegister uint8
	// constant is the value, or its key.
	constant value.Value
	// at is the index of the instruction that is open.
	at int
	// name and tableName are what an error calls the value, and the table that it is in.
	name, tableName bytecode.Variable
	// exits has the jumps by which "and" and "or" leave early, with a false and with a true result.
	exits [2]jumps
}

type form uint8

const (
	isConstant form = iota
	inRegister
	// isResult is an instruction that lacks only its A, and isComparison a jump that is taken if it holds.
	isResult
	isComparison
	// These may give any number of values.
	isCall
	isDots
	// These can be assigned to. inField has a constant key, and inIndex one in a register.
	inLocal
	inUpvalue
	inGlobal
	inField
	inIndex
)

func (e *operand) hasExits() bool   { return e.exits != [2]jumps{} }
func (e *operand) isLiteral() bool  { return e.form == isConstant && !e.hasExits() }
func (e *operand) isNumeral() bool  { return e.isLiteral() && e.constant.IsNumber() }
func (e *operand) isMultiple() bool { return e.form == isCall || e.form == isDots }

func (c *compiler) stringConstant(text string) operand {
	return operand{constant: value.Object(value.String, c.addString(text))}
}

// emit adds an instruction and returns its index.
func (c *compiler) emit(in instruction) int { return c.emitBlaming(in, 0, 0) }

func (c *compiler) emitBlaming(in instruction, first, second bytecode.Variable) int {
	c.code = append(c.code, in)
	c.sites = append(c.sites, bytecode.Site{Line: c.lastLine, First: first, Second: second})
	return len(c.code) - 1
}

// index makes e, which is in a register, the field of itself with a key.
func (c *compiler) index(e, key *operand) {
	e.tableName, e.name = e.name, bytecode.Element.Named(0)
	if !key.isLiteral() {
		e.form, e.keyRegister = inIndex, c.anyRegister(key)
		return
	}
	if e.form, e.constant = inField, key.constant; key.constant.Is(value.String) {
		e.name = bytecode.Field.Named(key.constant.Handle())
	}
}

// keyToRegister turns an inField into an inIndex.
func (c *compiler) keyToRegister(e *operand) {
	e.form, e.keyRegister = inIndex, c.anyRegister(&operand{constant: e.constant})
}

// read turns a variable or a call into one value.
func (c *compiler) read(e *operand) {
	var in instruction
	switch e.form {
	case isCall:
		c.code[e.at].C, e.form = 1, inRegister
		return
	case isDots:
		c.code[e.at].C, e.form = 1, isResult
		return
	case inLocal:
		e.form = inRegister
		return
	case inUpvalue:
		in = instruction{Op: bytecode.GetUpvalue, B: e.register}
	case inGlobal:
		in = instruction{Op: bytecode.GetGlobal, K: e.constant}
	case inField:
		in = instruction{Op: bytecode.GetField, B: e.register, K: e.constant}
		if n := e.constant.Float(); n < math.MaxInt32 && n >= 1 && n == math.Floor(n) {
			in.Op, in.N = bytecode.GetElement, int32(n)
		} else if !e.constant.Is(value.String) {
			c.keyToRegister(e)
			c.read(e)
			return
		}
		c.release(e.register)
	case inIndex:
		in = instruction{Op: bytecode.GetIndex, B: e.register, C: e.keyRegister}
		c.release(e.keyRegister)
		c.release(e.register)
	default:
		return
	}
	e.form, e.at = isResult, c.emitBlaming(in, e.tableName, 0)
}

// drop releases the register of a value that has been used.
func (c *compiler) drop(e *operand) {
	if e.form == inRegister {
		c.release(e.register)
	}
}

// finish sends the last value of e to a register. It leaves the exits alone.
func (c *compiler) finish(e *operand, register uint8) {
	switch e.form {
	case isConstant:
		c.emit(instruction{Op: bytecode.Load, A: register, K: e.constant})
	case isResult:
		c.code[e.at].A = register
	case inRegister:
		if e.register != register {
			c.emit(instruction{Op: bytecode.Move, A: register, B: e.register})
		}
	}
	e.form, e.register = inRegister, register
}

// put leaves the value of e, which has been read, in a register.
func (c *compiler) put(e *operand, register uint8) {
	compares := e.form == isComparison
	if compares {
		c.join(&e.exits[1], only(e.at))
	}
	if c.finish(e, register); e.hasExits() {
		c.gatherExits(e, register, compares)
		e.exits, e.name = [2]jumps{}, 0
	}
}

// push puts e in the next free register.
func (c *compiler) push(e *operand) uint8 {
	c.read(e)
	c.drop(e)
	c.put(e, c.reserve(1))
	return e.register
}

// anyRegister is push, unless e is in a register already.
func (c *compiler) anyRegister(e *operand) uint8 {
	if c.read(e); e.form == inRegister && !e.hasExits() {
		return e.register
	}
	return c.push(e)
}

// spread has a call or "..." give so many values, or Open, from the next register on. It takes one register.
func (c *compiler) spread(e *operand, count int) {
	if e.form == isDots {
		c.code[e.at].A = c.reserve(1)
	}
	c.code[e.at].C = uint8(count)
}

// store assigns a value to a variable.
func (c *compiler) store(target, e *operand) {
	if target.form == inLocal {
		c.read(e)
		c.drop(e)
		c.put(e, target.register)
		return
	}
	in := instruction{A: c.anyRegister(e), B: target.register}
	switch {
	case target.form == inUpvalue:
		in.Op = bytecode.SetUpvalue
	case target.form == inGlobal:
		in.Op, in.K = bytecode.SetGlobal, target.constant
	case target.form == inIndex:
		in.Op, in.C = bytecode.SetIndex, target.keyRegister
	case target.constant.Is(value.String):
		in.Op, in.K = bytecode.SetField, target.constant
	default:
		c.keyToRegister(target)
		in.Op, in.C = bytecode.SetIndex, target.keyRegister
		c.release(in.C)
	}
	c.emitBlaming(in, target.tableName, 0)
	c.drop(e)
}

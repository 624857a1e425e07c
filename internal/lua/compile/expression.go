package compile

import (
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// simple reads an expression without operators.
func (c *compiler) simple(e *operand) {
	switch c.token.kind {
	case tokenNumber:
		*e = operand{constant: value.Float(c.token.number)}
	case tokenString:
		*e = c.stringConstant(c.token.text)
	case tokenNil:
		*e = operand{constant: value.Nil}
	case tokenTrue, tokenFalse:
		*e = operand{constant: value.Bool(c.token.kind == tokenTrue)}
	case tokenDots:
		if c.fn.usesDots = true; !c.fn.Variadic {
			c.fail("cannot use '...' outside a vararg function")
		}
		*e = operand{form: isDots, at: c.emit(instruction{Op: bytecode.Vararg})}
	case '{':
		c.constructor(e)
		return
	case tokenFunction:
		c.advance()
		c.functionBody(e, false, c.line)
		return
	default:
		c.suffixed(e)
		return
	}
	c.advance()
}

// suffixed reads a name or a parenthesis, and the fields and calls after it.
func (c *compiler) suffixed(e *operand) {
	switch line := c.line; c.token.kind {
	case tokenName:
		*e = c.variable(c.name())
	case '(':
		c.advance()
		c.expression(e)
		c.expectClosing(')', '(', line)
		c.read(e)
	default:
		c.fail("unexpected symbol")
	}
	for {
		switch c.token.kind {
		case '.':
			c.namedField(e)
		case '[':
			c.anyRegister(e)
			key := c.bracketedKey()
			c.index(e, &key)
		case ':':
			c.advance()
			c.method(e, c.stringConstant(c.name()).constant)
			c.call(e)
		case '(', '{', tokenString:
			c.push(e)
			c.call(e)
		default:
			return
		}
	}
}

// namedField reads a dot or a colon, and a name.
func (c *compiler) namedField(e *operand) {
	c.anyRegister(e)
	c.advance()
	key := c.stringConstant(c.name())
	c.index(e, &key)
}

func (c *compiler) bracketedKey() (key operand) {
	c.advance()
	if c.expression(&key); !key.isLiteral() {
		c.anyRegister(&key)
	}
	c.expect(']')
	return key
}

func (c *compiler) method(e *operand, key value.Value) {
	object := c.anyRegister(e)
	c.drop(e)
	in := instruction{Op: bytecode.GetMethod, A: c.reserve(2), B: object, K: key}
	c.emitBlaming(in, e.name, 0)
	*e = operand{form: inRegister, register: in.A, name: bytecode.Method.Named(key.Handle())}
}

// call reads the arguments for the function e, which is in the last register, or the last but self.
func (c *compiler) call(e *operand) {
	line, open := c.line, false
	var last operand
	switch c.token.kind {
	case '(':
		if line != c.lastLine && !c.lenient {
			c.fail("ambiguous syntax (function call x new statement)")
		}
		if c.advance(); !c.accept(')') {
			c.expressions(&last)
			c.expectClosing(')', '(', line)
			open = c.pushAll(&last)
		}
	case '{', tokenString:
		c.simple(&last)
		c.push(&last)
	default:
		c.fail("function arguments expected")
	}
	at := c.emitBlaming(instruction{Op: bytecode.Call, A: e.register, B: c.countFrom(int(e.register)+1, open)}, e.name, 0)
	c.sites[at].Line, c.fn.free = line, int(e.register)+1
	*e = operand{form: isCall, register: e.register, at: at}
}

// expressions reads a list and counts it. It pushes all but the last.
func (c *compiler) expressions(last *operand) (count int) {
	c.expression(last)
	for count = 1; c.accept(','); count++ {
		c.push(last)
		c.expression(last)
	}
	return count
}

// pushAll pushes the last of a list, and reports whether that may be any number of values.
func (c *compiler) pushAll(last *operand) (open bool) {
	if last.isMultiple() {
		c.spread(last, bytecode.Open)
		return true
	}
	c.push(last)
	return false
}

// countFrom returns how many values were pushed from a register on.
func (c *compiler) countFrom(register int, open bool) uint8 {
	if open {
		return bytecode.Open
	}
	return uint8(c.fn.free - register)
}

// elementsPerStore is Lua's. It shows when a constructor also gives an element by its key.
const elementsPerStore = 50

func (c *compiler) constructor(e *operand) {
	line, table := c.line, c.reserve(1)
	at := c.emit(instruction{Op: bytecode.NewTable, A: table})
	elements, stored, fields := 0, 0, 0
	storeElements := func(open bool) {
		c.emit(instruction{Op: bytecode.SetList, A: table, B: c.countFrom(int(table)+1, open), N: int32(stored)})
		stored, c.fn.free = elements, int(table)+1
	}
	for c.advance(); c.token.kind != '}'; {
		if elements-stored == elementsPerStore {
			storeElements(false)
		}
		if c.token.kind == '[' || c.token.kind == tokenName && c.assignmentFollows() {
			c.keyedField(table)
			if fields++; !c.separator() {
				break
			}
			continue
		}
		c.expression(e)
		if elements++; c.separator() && c.token.kind != '}' {
			c.push(e)
			continue
		}
		c.expectClosing('}', '{', line)
		if line = 0; c.pushAll(e) {
			elements--
			storeElements(true)
		}
		break
	}
	if line != 0 {
		c.expectClosing('}', '{', line)
	}
	if elements > stored {
		storeElements(false)
	}
	c.code[at].N, c.code[at].K = int32(roundElements(elements)), value.Int(fields)
	*e = operand{form: inRegister, register: table}
}

// roundElements keeps four significant bits, as Lua does. That decides the length of a table with holes.
func roundElements(count int) int {
	unit := 1 << max(bits.Len(uint(count))-4, 0)
	return (count + unit - 1) / unit * unit
}

func (c *compiler) separator() (found bool) {
	for (!found || c.lenient) && (c.accept(',') || c.accept(';')) {
		found = true
	}
	return found
}

func (c *compiler) keyedField(table uint8) {
	free, target := c.fn.free, operand{register: table}
	var key, e operand
	if c.token.kind == tokenName {
		key = c.stringConstant(c.name())
	} else {
		key = c.bracketedKey()
	}
	c.index(&target, &key)
	c.expect('=')
	c.expression(&e)
	c.store(&target, &e)
	c.fn.free = free
}

// functionBody reads from the parameters to "end".
func (c *compiler) functionBody(e *operand, isMethod bool, line int32) {
	c.beginFunction(line)
	if c.expect('('); isMethod {
		c.declare("self")
	}
	for more := c.token.kind != ')'; more; more = !c.fn.Variadic && c.accept(',') {
		if c.token.kind == tokenName {
			c.declare(c.name())
		} else if c.fn.Variadic = c.accept(tokenDots); !c.fn.Variadic {
			c.fail("<name> or '...' expected")
		}
	}
	parameters := len(c.locals) - c.fn.firstLocal
	if c.fn.Parameters = uint8(parameters); c.fn.Variadic {
		c.declare("arg")
	}
	c.reveal(len(c.locals) - c.fn.firstLocal)
	c.reserve(c.fn.visible)
	c.expect(')')
	c.statements()
	c.fn.NeedsArg = c.fn.Variadic && !c.fn.usesDots && c.locals[c.fn.firstLocal+parameters].used
	c.expectClosing(tokenEnd, tokenFunction, line)
	index := c.endFunction()
	*e = operand{form: isResult, at: c.emit(instruction{Op: bytecode.Closure, N: int32(index)})}
}

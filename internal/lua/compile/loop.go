package compile

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// hiddenLocals is how many registers a for loop takes besides its variables.
const hiddenLocals = 3

func (c *compiler) loopStatement(line int32) {
	outer, keyword := c.fn.loop, c.token.kind
	c.fn.loop = loop{within: true, outerLocals: c.fn.visible}
	switch c.advance(); keyword {
	case tokenWhile:
		c.whileLoop(line)
	case tokenRepeat:
		c.repeatLoop(line)
	default:
		c.forLoop(line)
	}
	c.land(c.fn.loop.breaks)
	c.fn.loop = outer
}

// breakStatement need not close a local that is captured further down, since that code has not run in this round.
func (c *compiler) breakStatement() {
	if c.advance(); !c.fn.loop.within {
		c.fail("no loop to break")
	}
	c.closeFrom(c.fn.loop.outerLocals)
	c.join(&c.fn.loop.breaks, c.jump())
}

func (c *compiler) whileLoop(line int32) {
	start := len(c.code)
	done := c.condition()
	c.expect(tokenDo)
	c.block()
	c.jumpBack(instruction{Op: bytecode.Loop}, start)
	c.expectClosing(tokenEnd, tokenWhile, line)
	c.land(done)
}

// repeatLoop keeps the body's locals in scope for the condition.
func (c *compiler) repeatLoop(line int32) {
	start, outerLocals := len(c.code), c.fn.visible
	c.statements()
	c.expectClosing(tokenUntil, tokenRepeat, line)
	var e operand
	c.expression(&e)
	c.leaveIf(&e, 1)
	c.closeFrom(outerLocals)
	c.jumpBack(instruction{Op: bytecode.Loop}, start)
	c.land(e.exits[1])
	c.endScope(outerLocals)
}

func (c *compiler) forLoop(line int32) {
	first, name := c.fn.visible, c.name()
	if k := c.token.kind; k != '=' && k != ',' && k != tokenIn {
		c.fail("'=' or 'in' expected")
	}
	for range hiddenLocals {
		c.declare("")
	}
	c.declare(name)
	enter, next := instruction{Op: bytecode.Jump, A: uint8(first)}, instruction{Op: bytecode.NextItem, A: uint8(first), C: 1}
	nextLine := line
	if c.accept('=') {
		enter.Op, next.Op = bytecode.FirstNumber, bytecode.NextNumber
		c.numericRange()
	} else {
		for ; c.accept(','); next.C++ {
			c.declare(c.name())
		}
		c.expect(tokenIn)
		nextLine = c.line
		var e operand
		c.adjust(&e, c.expressions(&e), hiddenLocals)
	}
	c.expect(tokenDo)
	c.reveal(hiddenLocals + int(next.C))
	c.reserve(int(next.C))
	entry := c.emit(enter)
	c.statements()
	c.endScope(first)
	c.land(only(entry))
	c.sites[c.jumpBack(next, entry+1)].Line = nextLine
	c.expectClosing(tokenEnd, tokenFor, line)
}

func (c *compiler) numericRange() {
	var e operand
	c.expression(&e)
	c.push(&e)
	c.expect(',')
	c.expression(&e)
	c.push(&e)
	if e = (operand{constant: value.Int(1)}); c.accept(',') {
		c.expression(&e)
	}
	c.push(&e)
}

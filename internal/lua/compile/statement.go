package compile

import "github.com/holdfast-kv/holdfast/internal/lua/bytecode"

func (c *compiler) atBlockEnd() bool {
	switch c.token.kind {
	case tokenElse, tokenElseif, tokenEnd, tokenUntil, tokenEOF:
		return true
	}
	return false
}

// statements reads up to the end of a block, or a statement that must be the last of it.
func (c *compiler) statements() {
	c.descend()
	for last := false; !last && !c.atBlockEnd(); c.fn.free = c.fn.visible {
		if c.lenient && c.accept(';') {
			continue
		}
		last = c.token.kind == tokenReturn || c.token.kind == tokenBreak
		c.statement()
		c.accept(';')
	}
	c.levels--
}

func (c *compiler) block() {
	outerLocals := c.fn.visible
	c.statements()
	c.endScope(outerLocals)
}

func (c *compiler) statement() {
	switch line := c.line; c.token.kind {
	case tokenIf:
		c.ifStatement(line)
	case tokenDo:
		c.advance()
		c.block()
		c.expectClosing(tokenEnd, tokenDo, line)
	case tokenWhile, tokenRepeat, tokenFor:
		c.loopStatement(line)
	case tokenBreak:
		c.breakStatement()
	case tokenFunction:
		c.functionStatement(line)
	case tokenLocal:
		c.localStatement()
	case tokenReturn:
		c.returnStatement()
	default:
		var e operand
		if c.suffixed(&e); e.form != isCall {
			c.assignment(&e)
		}
	}
}

// condition reads an expression, and returns the jumps for when it is false.
func (c *compiler) condition() jumps {
	var e operand
	c.expression(&e)
	c.leaveIf(&e, 0)
	return e.exits[0]
}

func (c *compiler) ifStatement(line int32) {
	var done jumps
	for more := true; more; more = c.token.kind == tokenElseif {
		c.advance()
		otherwise := c.condition()
		c.expect(tokenThen)
		if c.block(); c.token.kind == tokenElseif || c.token.kind == tokenElse {
			c.join(&done, c.jump())
		}
		c.land(otherwise)
	}
	if c.accept(tokenElse) {
		c.block()
	}
	c.land(done)
	c.expectClosing(tokenEnd, tokenIf, line)
}

func (c *compiler) functionStatement(line int32) {
	c.advance()
	target := c.variable(c.name())
	for c.token.kind == '.' {
		c.namedField(&target)
	}
	isMethod := c.token.kind == ':'
	if isMethod {
		c.namedField(&target)
	}
	var e operand
	c.functionBody(&e, isMethod, line)
	c.store(&target, &e)
	c.sites[len(c.sites)-1].Line = line
}

func (c *compiler) localStatement() {
	var e operand
	if c.advance(); c.accept(tokenFunction) {
		c.declare(c.name())
		register := c.reserve(1)
		c.reveal(1)
		c.functionBody(&e, false, c.line)
		c.put(&e, register)
		return
	}
	count := 0
	for more := true; more; more = c.accept(',') {
		c.declare(c.name())
		count++
	}
	if c.accept('=') {
		c.adjust(&e, c.expressions(&e), count)
	} else {
		c.pushNils(count)
	}
	c.reveal(count)
}

func (c *compiler) pushNils(count int) {
	c.emit(instruction{Op: bytecode.LoadNils, A: c.reserve(count), B: uint8(count)})
}

// adjust finishes a list of expressions, so that it leaves as many values as are wanted.
func (c *compiler) adjust(last *operand, given, wanted int) {
	missing := wanted - given
	if last.isMultiple() && missing > 0 {
		c.spread(last, 1+missing)
		c.reserve(missing)
	} else if c.push(last); missing > 0 {
		c.pushNils(missing)
	} else {
		c.fn.free += missing
	}
}

// assignment evaluates everything before it assigns, and then does so from the right, as Lua does.
func (c *compiler) assignment(e *operand) {
	first := len(c.targets)
	for {
		if e.form < inLocal {
			c.fail("syntax error")
		}
		if e.form == inLocal {
			c.keepOldValue(c.targets[first:], e.register)
		}
		if c.targets = append(c.targets, *e); !c.accept(',') {
			break
		}
		if c.suffixed(e); len(c.targets)-first >= maxRegisters {
			c.fn.failLimit(maxRegisters, "variables in assignment")
		}
	}
	c.expect('=')
	wanted, given := len(c.targets)-first, c.expressions(e)
	if given != wanted {
		c.adjust(e, given, wanted)
	}
	for i := wanted - 1; i >= 0; i-- {
		if given != wanted || i < wanted-1 {
			*e = operand{form: inRegister, register: uint8(c.fn.free - 1)}
		}
		c.store(&c.targets[first+i], e)
	}
	c.targets = c.targets[:first]
}

// keepOldValue gives a copy of a local to the targets that use it as a table or a key, as it is assigned before them.
func (c *compiler) keepOldValue(targets []operand, register uint8) {
	old := operand{form: inRegister, register: register}
	replace := func(used *uint8) {
		if *used == register {
			if old.register == register {
				c.push(&old)
			}
			*used = old.register
		}
	}
	for i := range targets {
		if t := &targets[i]; t.form >= inField {
			if replace(&t.register); t.form == inIndex {
				replace(&t.keyRegister)
			}
		}
	}
}

func (c *compiler) returnStatement() {
	in := instruction{Op: bytecode.Return, A: uint8(c.fn.free)}
	if c.advance(); !c.atBlockEnd() && c.token.kind != ';' {
		var e operand
		count := c.expressions(&e)
		if count == 1 && e.form == isCall {
			c.code[e.at].Op = bytecode.TailCall
		}
		if count == 1 && !e.isMultiple() {
			in.A, in.B = c.anyRegister(&e), 1
		} else {
			in.B = c.countFrom(int(in.A), c.pushAll(&e))
		}
	}
	c.emit(in)
}

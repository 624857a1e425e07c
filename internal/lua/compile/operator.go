package compile

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// The levels of precedence, as the manual lists them.
const (
	noOperator = iota
	orLevel
	andLevel
	comparisonLevel
	concatLevel
	sumLevel
	productLevel
	unaryLevel
	powerLevel
)

// infix returns a token's precedence as a binary operator, and its instruction if it is arithmetic.
func infix(k kind) (level int, op bytecode.Op) {
	switch k {
	case tokenOr:
		return orLevel, 0
	case tokenAnd:
		return andLevel, 0
	case '<', '>', tokenEqual, tokenUnequal, tokenAtLeast, tokenAtMost:
		return comparisonLevel, 0
	case tokenConcat:
		return concatLevel, 0
	case '+':
		return sumLevel, bytecode.Add
	case '-':
		return sumLevel, bytecode.Subtract
	case '*':
		return productLevel, bytecode.Multiply
	case '/':
		return productLevel, bytecode.Divide
	case '%':
		return productLevel, bytecode.Modulo
	case '^':
		return powerLevel, bytecode.Power
	}
	return noOperator, 0
}

func (c *compiler) expression(e *operand) { c.operation(e, noOperator) }

// operation reads an expression whose operators are all above a level.
func (c *compiler) operation(e *operand, above int) {
	c.descend()
	if k := c.token.kind; k == tokenNot || k == '-' || k == '#' {
		c.advance()
		c.operation(e, unaryLevel)
		c.unary(k, e)
	} else {
		c.simple(e)
	}
	for {
		k := c.token.kind
		level, op := infix(k)
		if level <= above {
			break
		}
		c.advance()
		switch level {
		case orLevel, andLevel:
			c.logical(e, level)
		case concatLevel:
			c.concatenate(e)
		case comparisonLevel:
			right := c.rightOperand(e, level)
			c.compare(k, e, &right)
		default:
			right := c.rightOperand(e, min(level, unaryLevel)) // The operator ^ groups to the right.
			c.calculate(op, e, &right)
		}
	}
	c.levels--
}

func (c *compiler) unary(k kind, e *operand) {
	switch {
	case k == tokenNot:
		c.negate(e)
	case k == '-' && e.isNumeral():
		e.constant = value.Float(-e.constant.Float())
	default:
		in := instruction{Op: bytecode.Negate, B: c.anyRegister(e)}
		if c.drop(e); k == '#' {
			in.Op = bytecode.Length
		}
		*e = operand{form: isResult, at: c.emitBlaming(in, e.name, e.name)}
	}
}

func (c *compiler) logical(e *operand, level int) {
	decisive := uint8(0)
	if level == orLevel {
		decisive = 1
	}
	c.leaveIf(e, decisive)
	early := e.exits[decisive]
	c.operation(e, level)
	c.read(e)
	c.join(&early, e.exits[decisive])
	e.exits[decisive] = early
}

// rightOperand first evaluates the left one. A literal waits, as it may need no register.
func (c *compiler) rightOperand(left *operand, above int) (right operand) {
	if !left.isLiteral() {
		c.anyRegister(left)
	}
	c.operation(&right, above)
	return right
}

// bothRegisters returns where two operands are, which the next instruction must use.
func (c *compiler) bothRegisters(left, right *operand) (a, b uint8) {
	b = c.anyRegister(right)
	a = c.anyRegister(left)
	c.drop(left)
	c.drop(right)
	return a, b
}

func (c *compiler) calculate(op bytecode.Op, e, right *operand) {
	in := instruction{Op: op}
	switch {
	case e.isNumeral() && right.isNumeral():
		e.constant = value.Float(bytecode.Arithmetic(op, e.constant.Float(), right.constant.Float()))
		return
	case right.isNumeral():
		in.Op, in.B, in.K = op-bytecode.Add+bytecode.AddK, c.anyRegister(e), right.constant
		c.drop(e)
	default:
		in.B, in.C = c.bothRegisters(e, right)
	}
	*e = operand{form: isResult, at: c.emitBlaming(in, e.name, right.name)}
}

func (c *compiler) compare(k kind, e, right *operand) {
	left, in := e, instruction{C: 1}
	if k == '>' || k == tokenAtLeast {
		left, right = right, left
	}
	var withRight, withLeft bytecode.Op
	switch k {
	case '<', '>':
		in.Op, withRight, withLeft = bytecode.IfLess, bytecode.IfLessK, bytecode.IfGreaterK
	case tokenAtMost, tokenAtLeast:
		in.Op, withRight, withLeft = bytecode.IfAtMost, bytecode.IfAtMostK, bytecode.IfAtLeastK
	default:
		in.Op, withRight, withLeft = bytecode.IfEqual, bytecode.IfEqualK, bytecode.IfEqualK
	}
	against := func(op bytecode.Op, other, literal *operand) {
		in.Op, in.A, in.K = op, c.anyRegister(other), literal.constant
		c.drop(other)
	}
	switch {
	case right.isNumeral():
		against(withRight, left, right)
	case left.isNumeral():
		against(withLeft, right, left)
	case in.Op == bytecode.IfEqual && right.isLiteral():
		against(bytecode.IfSameK, left, right)
	case in.Op == bytecode.IfEqual && left.isLiteral():
		against(bytecode.IfSameK, right, left)
	case left == e:
		in.A, in.B = c.bothRegisters(left, right)
	default:
		in.B, in.A = c.bothRegisters(right, left)
	}
	if k == tokenUnequal {
		in.C = 0
	}
	*e = operand{form: isComparison, at: c.emit(in)}
}

// concatenate makes one instruction of a whole chain, whose operands are in consecutive registers.
func (c *compiler) concatenate(e *operand) {
	first, names := c.push(e), &c.chunk.Concatenated
	var right operand
	c.operation(&right, concatLevel-1)
	if right.form != isResult || c.code[right.at].Op != bytecode.Concat || right.hasExits() {
		last := c.push(&right)
		c.drop(&right)
		right.at = c.emitBlaming(instruction{Op: bytecode.Concat, C: last}, bytecode.Variable(len(*names)), 0)
		*names = append(*names, right.name)
	}
	c.code[right.at].B, *names = first, append(*names, e.name)
	c.drop(e)
	*e = operand{form: isResult, at: right.at}
}

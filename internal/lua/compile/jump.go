package compile

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// jumps is a list of instructions whose target is not yet known: one more than the index of
// the first, or zero. Until it lands, each has the rest of the list in its N.
type jumps int32

func only(at int) jumps { return jumps(at + 1) }

// hasOwnValue is the B of an IfTrue whose register holds the expression's value when it jumps.
// Any other exit stands for true or false.
const hasOwnValue = 1

func (c *compiler) jump() jumps { return only(c.emit(instruction{Op: bytecode.Jump})) }

// join walks only the list that is added, so a long chain of "or" takes linear time.
func (c *compiler) join(list *jumps, more jumps) {
	if more == 0 {
		return
	}
	last := &c.code[more-1]
	for last.N != 0 {
		last = &c.code[last.N-1]
	}
	last.N, *list = int32(*list), more
}

// take removes the first jump from a list, and returns its index.
func (c *compiler) take(list *jumps) int {
	at := int(*list - 1)
	*list, c.code[at].N = jumps(c.code[at].N), 0
	return at
}

// land makes the jumps go to the next instruction.
func (c *compiler) land(list jumps) {
	for list != 0 {
		at := c.take(&list)
		c.code[at].N = int32(len(c.code) - at - 1)
	}
}

// jumpBack emits an instruction that goes to an earlier one.
func (c *compiler) jumpBack(in instruction, target int) int {
	in.N = int32(target - len(c.code) - 1)
	return c.emit(in)
}

// leaveIf adds an exit for when e has a truth, where 1 is true. Otherwise the code goes on after it.
func (c *compiler) leaveIf(e *operand, truth uint8) {
	c.read(e)
	switch {
	case e.form == isConstant && e.constant.Truthy() != (truth == 1):
	case e.form == isComparison:
		c.code[e.at].C ^= 1 - truth
		c.join(&e.exits[truth], only(e.at))
	case e.form == isResult && c.code[e.at].Op == bytecode.Not:
		c.code[e.at] = instruction{Op: bytecode.IfTrue, A: c.code[e.at].B, C: 1 - truth}
		c.join(&e.exits[truth], only(e.at))
	default:
		test := instruction{Op: bytecode.IfTrue, A: c.lastValue(e), B: hasOwnValue, C: truth}
		c.join(&e.exits[truth], only(c.emit(test)))
	}
	c.land(e.exits[1-truth])
	e.exits[1-truth] = 0
}

// lastValue returns a register with the last value of e, which the next instruction must use.
func (c *compiler) lastValue(e *operand) uint8 {
	if e.form != inRegister {
		c.finish(e, c.reserve(1))
	}
	c.drop(e)
	return e.register
}

// negate is the operator "not".
func (c *compiler) negate(e *operand) {
	switch c.read(e); e.form {
	case isConstant:
		e.constant = value.Bool(!e.constant.Truthy())
	case isComparison:
		c.code[e.at].C ^= 1
	default:
		e.at = c.emit(instruction{Op: bytecode.Not, B: c.lastValue(e)})
		e.form = isResult
	}
	e.name, e.exits = 0, [2]jumps{e.exits[1], e.exits[0]}
	for _, list := range e.exits {
		for ; list != 0; list = jumps(c.code[list-1].N) {
			if test := &c.code[list-1]; test.Op == bytecode.IfTrue {
				test.B = 0
			}
		}
	}
}

// gatherExits has each exit of e leave its value in a register. The code so far has put the
// last value there, or else is a comparison that has failed.
func (c *compiler) gatherExits(e *operand, register uint8, compares bool) {
	var done jumps
	var booleans [2]jumps
	for truth, list := range e.exits {
		for list != 0 {
			at := c.take(&list)
			if test := &c.code[at]; test.Op == bytecode.IfTrue && test.B == hasOwnValue {
				test.Op, test.B = bytecode.KeepIfTrue, register
				c.join(&done, only(at))
			} else {
				c.join(&booleans[truth], only(at))
			}
		}
	}
	for truth, list := range booleans {
		if fallsIn := compares && truth == 0; fallsIn || list != 0 {
			if !fallsIn {
				c.join(&done, c.jump())
			}
			c.land(list)
			c.emit(instruction{Op: bytecode.Load, A: register, K: value.Bool(truth == 1)})
		}
	}
	c.land(done)
}

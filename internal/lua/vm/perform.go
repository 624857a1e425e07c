package vm

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// perform runs an instruction that sprint has left, in any of its cases. A metamethod
// may move the stack and the frames, so neither r nor f is used after one.
func (t *Thread) perform(f *frame, in *bytecode.Instruction) {
	r, a := (*registers)(t.stack[f.base:]), f.base+int(in.A)
	var result Value
	switch in.Op {
	case bytecode.GetGlobal:
		result = t.getField(t.Globals.Value(), in)
	case bytecode.GetField:
		result = t.getField(r[in.B], in)
	case bytecode.GetMethod:
		object := r[in.B]
		r[in.A+1] = object
		result = t.getField(object, in)
	case bytecode.GetElement:
		result = t.Index(r[in.B], in.K)
	case bytecode.GetIndex:
		result = t.Index(r[in.B], r[in.C])
	case bytecode.NewTable:
		t.now += tick
		result = t.NewTable(int(in.N), int(in.K.Float())).Value()
	case bytecode.Closure:
		t.now += tick
		result = t.closure(f, in.N)
	case bytecode.Add, bytecode.Subtract, bytecode.Multiply, bytecode.Divide, bytecode.Modulo, bytecode.Power:
		result = t.arithmetic(in.Op, r[in.B], r[in.C])
	case bytecode.AddK, bytecode.SubtractK, bytecode.MultiplyK, bytecode.DivideK, bytecode.ModuloK, bytecode.PowerK:
		result = t.arithmetic(in.Op-bytecode.AddK+bytecode.Add, r[in.B], in.K)
	case bytecode.Negate:
		result = t.arithmetic(in.Op, r[in.B], r[in.B])
	case bytecode.Length:
		result = t.length(r[in.B])
	case bytecode.Concat:
		result = t.concatenate(f.base+int(in.B), f.base+int(in.C))

	case bytecode.SetGlobal:
		t.assign(t.Globals.Value(), in.K, r[in.A])
		return
	case bytecode.SetField:
		t.setField(r[in.B], in, r[in.A])
		return
	case bytecode.SetIndex:
		t.assign(r[in.B], r[in.C], r[in.A])
		return
	case bytecode.SetList:
		t.setList(t.Table(r[in.A]), int(in.N), t.stack[a+1:][:t.countFrom(a+1, in.B)])
		return
	case bytecode.Vararg:
		t.copyVarargs(f, a, count(in.C))
		return
	case bytecode.Close:
		t.closeCells(a)
		return
	default:
		if t.jumps(in, r) {
			t.frame().pc += int(in.N)
		}
		return
	}
	t.stack[a] = result
}

// jumps runs an instruction that may jump, and reports whether it does.
func (t *Thread) jumps(in *bytecode.Instruction, r *registers) bool {
	var holds bool
	switch a := r[in.A]; in.Op {
	case bytecode.IfEqual:
		holds, _ = t.compareBy(onEqual, a, r[in.B])
	case bytecode.IfLess:
		holds = t.order(onLess, a, r[in.B])
	case bytecode.IfAtMost:
		holds = t.order(onAtMost, a, r[in.B])
	case bytecode.IfLessK:
		holds = t.order(onLess, a, in.K)
	case bytecode.IfAtMostK:
		holds = t.order(onAtMost, a, in.K)
	case bytecode.IfGreaterK:
		holds = t.order(onLess, in.K, a)
	case bytecode.IfAtLeastK:
		holds = t.order(onAtMost, in.K, a)
	case bytecode.FirstNumber:
		t.checkRange(r[in.A:])
		r[in.A] = value.Float(r[in.A].Float() - r[in.A+2].Float())
		return true
	default: // A loop has run out of fuel.
		t.pause()
		return true
	}
	return holds == (in.C != 0)
}

// getField improves the instruction's guess.
func (t *Thread) getField(object Value, in *bytecode.Instruction) Value {
	table := t.methods
	if object.Is(value.Table) {
		table = t.Table(object)
	} else if !object.Is(value.String) {
		t.failIndex(object, 0)
	}
	if i := table.find(in.K); i >= 0 && table.fields[i].value != value.Nil {
		in.N = int32(i)
		return table.fields[i].value
	}
	if table.meta == 0 {
		return value.Nil
	}
	return t.Index(object, in.K)
}

// setField does too.
func (t *Thread) setField(object Value, in *bytecode.Instruction, v Value) {
	if object.Is(value.Table) {
		table := t.Table(object)
		if i := table.find(in.K); i >= 0 {
			in.N = int32(i)
		} else if len(table.fields) < cap(table.fields) && table.meta == 0 && !table.readOnly && v != value.Nil {
			table.add(in.K, v)
			return
		}
	}
	t.assign(object, in.K, v)
}

package vm

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// registers is a frame's part of the stack. No register's number can be out of its bounds.
type registers = [bytecode.Registers]Value

// execute runs the last frame until only so many are left.
func (t *Thread) execute(floor int) outcome {
	for {
		in := t.sprint()
		f := t.frame()
		a := f.base + int(in.A)
		switch in.Op {
		case bytecode.Call, bytecode.TailCall:
			if in.B != bytecode.Open {
				t.top = a + 1 + int(in.B)
			}
			var result outcome
			if in.Op == bytecode.Call {
				result = t.begin(a, count(in.C))
			} else {
				result = t.tailCall(a)
			}
			if result == threw || result == yielded {
				return result
			}
		case bytecode.Return:
			t.closeCells(f.base)
			if t.finish(a, t.countFrom(a, in.B)); len(t.frames) == floor {
				return returned
			}
		case bytecode.NextItem:
			if !t.nextItem(in) {
				return threw
			}
		default:
			t.perform(f, in)
		}
	}
}

func count(operand uint8) int {
	if operand == bytecode.Open {
		return all
	}
	return int(operand)
}

// countFrom returns how many values an instruction takes from a slot on.
func (t *Thread) countFrom(slot int, operand uint8) int {
	if operand == bytecode.Open {
		return t.top - slot
	}
	return int(operand)
}

// sprint runs the last frame's instructions for as long as they are in their usual cases, and
// returns the first that is not. It calls nothing, so Go keeps its variables in the processor's
// registers. That is why it is one long function.
func (t *Thread) sprint() *bytecode.Instruction {
	s, f := t.State, t.frame()
	code, pc, r := f.function.routine.code, f.pc, (*registers)(t.stack[f.base:])
	for {
		in := &code[pc]
		pc++
		switch in.Op {
		case bytecode.Move:
			r[in.A] = r[in.B]
			continue
		case bytecode.Load:
			r[in.A] = in.K
			continue
		case bytecode.LoadNils:
			for i := range in.B {
				r[in.A+i] = value.Nil
			}
			continue
		case bytecode.GetUpvalue:
			r[in.A] = *f.function.cells[in.B].at
			continue
		case bytecode.SetUpvalue:
			*f.function.cells[in.B].at = r[in.A]
			continue

		case bytecode.GetGlobal:
			if found := s.Globals.guess(in); found != nil {
				r[in.A] = found.value
				continue
			}
		case bytecode.GetField:
			if object := r[in.B]; object.Is(value.Table) {
				if found := s.Table(object).guess(in); found != nil {
					r[in.A] = found.value
					continue
				}
			}
		case bytecode.SetField:
			if object := r[in.B]; object.Is(value.Table) {
				if found := s.Table(object).guess(in); found != nil && !s.Table(object).readOnly {
					found.value = r[in.A]
					continue
				}
			}
		case bytecode.GetMethod:
			if object := r[in.B]; object.Is(value.String) {
				if found := s.methods.guess(in); found != nil {
					r[in.A], r[in.A+1] = found.value, object
					continue
				}
			}
		case bytecode.GetElement:
			if object := r[in.B]; object.Is(value.Table) {
				if table, i := s.Table(object), uint(in.N-1); i < uint(len(table.elements)) && (table.elements[i] != value.Nil || table.meta == 0) {
					r[in.A] = table.elements[i]
					continue
				}
			}
		case bytecode.GetIndex:
			if i, ok := asInteger(r[in.C]); ok && r[in.B].Is(value.Table) {
				if table := s.Table(r[in.B]); uint(i-1) < uint(len(table.elements)) && (table.elements[i-1] != value.Nil || table.meta == 0) {
					r[in.A] = table.elements[i-1]
					continue
				}
			}
		case bytecode.SetIndex:
			// A read-only table has no elements.
			if i, ok := asInteger(r[in.C]); ok && r[in.B].Is(value.Table) {
				if table := s.Table(r[in.B]); uint(i-1) < uint(len(table.elements)) && (table.meta|table.emptyBefore == 0 || table.elements[i-1] != value.Nil) {
					table.elements[i-1] = r[in.A]
					continue
				}
			}

		// An operand that is no number gives a NaN.
		case bytecode.Add:
			if n := r[in.B].Float() + r[in.C].Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.Subtract:
			if n := r[in.B].Float() - r[in.C].Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.Multiply:
			if n := r[in.B].Float() * r[in.C].Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.Divide:
			if n := r[in.B].Float() / r[in.C].Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.Modulo:
			if n, ok := quickModulo(r[in.B].Float(), r[in.C].Float()); ok {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.AddK:
			if n := r[in.B].Float() + in.K.Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.SubtractK:
			if n := r[in.B].Float() - in.K.Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.MultiplyK:
			if n := r[in.B].Float() * in.K.Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.DivideK:
			if n := r[in.B].Float() / in.K.Float(); n == n {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.ModuloK:
			if n, ok := quickModulo(r[in.B].Float(), in.K.Float()); ok {
				r[in.A] = value.Float(n)
				continue
			}
		case bytecode.Negate:
			if r[in.B].IsNumber() {
				r[in.A] = value.Float(-r[in.B].Float())
				continue
			}
		case bytecode.Not:
			r[in.A] = value.Bool(!r[in.B].Truthy())
			continue
		case bytecode.Length:
			if r[in.B].Is(value.String) {
				r[in.A] = value.Int(len(s.Text(r[in.B])))
				continue
			}

		case bytecode.IfTrue:
			pc += jumpIf(r[in.A].Truthy(), in)
			continue
		case bytecode.KeepIfTrue:
			if v := r[in.A]; v.Truthy() == (in.C != 0) {
				r[in.B], pc = v, pc+int(in.N)
			}
			continue
		case bytecode.IfEqual:
			if a, b := r[in.A], r[in.B]; a == b || !a.Is(value.Table) || s.Table(a).meta == 0 {
				pc += jumpIf(value.Same(a, b), in)
				continue
			}
		case bytecode.IfSameK:
			pc += jumpIf(r[in.A] == in.K, in)
			continue
		case bytecode.IfEqualK:
			pc += jumpIf(r[in.A].Float() == in.K.Float(), in)
			continue
		case bytecode.IfLess:
			if a, b := r[in.A], r[in.B]; a.IsNumber() && b.IsNumber() {
				pc += jumpIf(a.Float() < b.Float(), in)
				continue
			}
		case bytecode.IfAtMost:
			if a, b := r[in.A], r[in.B]; a.IsNumber() && b.IsNumber() {
				pc += jumpIf(a.Float() <= b.Float(), in)
				continue
			}
		case bytecode.IfLessK:
			if a := r[in.A]; a.IsNumber() {
				pc += jumpIf(a.Float() < in.K.Float(), in)
				continue
			}
		case bytecode.IfAtMostK:
			if a := r[in.A]; a.IsNumber() {
				pc += jumpIf(a.Float() <= in.K.Float(), in)
				continue
			}
		case bytecode.IfGreaterK:
			if a := r[in.A]; a.IsNumber() {
				pc += jumpIf(a.Float() > in.K.Float(), in)
				continue
			}
		case bytecode.IfAtLeastK:
			if a := r[in.A]; a.IsNumber() {
				pc += jumpIf(a.Float() >= in.K.Float(), in)
				continue
			}
		case bytecode.Jump:
			pc += int(in.N)
			continue

		// A jump back pays for the instructions that it repeats.
		case bytecode.Loop:
			if s.fuel += int(in.N); s.fuel >= 0 {
				pc += int(in.N)
				continue
			}
		case bytecode.FirstNumber:
			if n := r[in.A].Float() - r[in.A+2].Float(); n == n && r[in.A+1].IsNumber() {
				r[in.A], pc = value.Float(n), pc+int(in.N)
				continue
			}
		case bytecode.NextNumber:
			step, limit := r[in.A+2].Float(), r[in.A+1].Float()
			n := r[in.A].Float() + step
			if step > 0 && !(n <= limit) || !(step > 0) && !(n >= limit) {
				continue
			}
			r[in.A], r[in.A+3] = value.Float(n), value.Float(n)
			if s.fuel += int(in.N); s.fuel >= 0 {
				pc += int(in.N)
				continue
			}
		case bytecode.NextItem:
			if i, ok := asInteger(r[in.A+2]); ok && r[in.A] == s.NextElement && r[in.A+1].Is(value.Table) && in.C == 2 && s.fuel >= 0 {
				if elements := s.Table(r[in.A+1]).elements; uint(i) < uint(len(elements)) && elements[i] != value.Nil {
					r[in.A+2], r[in.A+3], r[in.A+4] = value.Int(i+1), value.Int(i+1), elements[i]
					s.fuel, pc = s.fuel+int(in.N), pc+int(in.N)
					continue
				}
			}
		}
		f.pc = pc
		return in
	}
}

func jumpIf(holds bool, in *bytecode.Instruction) int {
	if holds == (in.C != 0) {
		return int(in.N)
	}
	return 0
}

// quickModulo does without math.Floor, which on amd64 may be a call.
func quickModulo(a, b float64) (float64, bool) {
	quotient := a / b
	n := a - float64(float64(int64(quotient))*b)
	return n, quotient > 0 && quotient < 1<<62
}

// guess returns the field that an instruction found last time, if it has the key and a value.
// Tables that were built alike have their fields in the same places.
func (t *Table) guess(in *bytecode.Instruction) *field {
	if i := uint(in.N); i < uint(len(t.fields)) && t.fields[i].key == in.K && t.fields[i].value != value.Nil {
		return &t.fields[i]
	}
	return nil
}

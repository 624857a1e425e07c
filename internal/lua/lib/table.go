package lib

import (
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

var tableLibrary = library{
	"concat":   joinElements,
	"foreach":  forEachField,
	"foreachi": forEachElement,
	"getn":     func(t *thread) int { return t.Return(value.Int(t.TableArg(1).Len())) },
	"insert":   insertElement,
	"maxn":     greatestKey,
	"remove":   removeElement,
	"setn":     func(t *thread) int { t.TableArg(1); return t.Fail("'setn' is obsolete") },
	"sort":     sortElements,
}

// slotBytes is what a pass over one place of a table counts as.
const slotBytes = 8

func joinElements(t *thread) int {
	separator, table := t.TextOr(2, ""), t.TableArg(1)
	first, last, joined := t.IntOr(3, 1), t.IntOr(4, table.Len()), t.NewBuffer()
	for i := first; i <= last; i++ {
		t.Step()
		if element := table.GetInt(i); !joined.AddText(element) {
			t.Fail("invalid value (%s) at index %d in table for 'concat'", element.Kind(), i)
		}
		if i < last {
			joined.Add(separator)
		}
	}
	return t.Return(joined.Value())
}

func forEachField(t *thread) int {
	table, visit := t.TableArg(1), t.FunctionArg(2)
	t.Spend(slotBytes * table.Slots())
	for key, v := range table.All() {
		if result := t.Call(visit, key, v); result != value.Nil {
			return t.Return(result)
		}
	}
	return 0
}

func forEachElement(t *thread) int {
	table, visit := t.TableArg(1), t.FunctionArg(2)
	for i := range table.Len() {
		t.Step()
		if result := t.Call(visit, value.Int(i+1), table.GetInt(i+1)); result != value.Nil {
			return t.Return(result)
		}
	}
	return 0
}

func insertElement(t *thread) int {
	table := t.TableArg(1)
	end := table.Len() + 1
	position := end
	if t.Count() == 3 {
		position = t.IntArg(2)
	} else if t.Count() != 2 {
		t.Fail("wrong number of arguments to 'insert'")
	}
	t.Writable(table)
	for i := end; i > position; i-- {
		if elements := table.Elements(max(i, 0)); elements != nil && position > 0 {
			t.Spend(slotBytes * copy(elements[position:], elements[position-1:]))
			break
		}
		t.Step()
		t.SetInt(table, i, table.GetInt(i-1))
	}
	t.SetInt(table, position, t.Arg(t.Count()))
	return 0
}

func removeElement(t *thread) int {
	table := t.TableArg(1)
	last := table.Len()
	position := t.IntOr(2, last)
	if position < 1 || position > last {
		return 0
	}
	t.Push(table.GetInt(position))
	if elements := table.Elements(last); elements != nil {
		t.Spend(slotBytes * copy(elements[position-1:], elements[position:]))
	} else {
		for i := position; i < last; i++ {
			t.Step()
			t.SetInt(table, i, table.GetInt(i+1))
		}
	}
	t.SetInt(table, last, value.Nil)
	return 1
}

func greatestKey(t *thread) int {
	table, greatest := t.TableArg(1), 0.0
	t.Spend(slotBytes * table.Slots())
	for key := range table.All() {
		if key.Float() > greatest {
			greatest = key.Float()
		}
	}
	return t.Return(value.Float(greatest))
}

// listShape returns the number of keys and the greatest, if all are positive integers.
func listShape(t *thread, table *vm.Table) (count int, last float64, isList bool) {
	t.Spend(slotBytes * (1 + table.Slots()))
	for key := range table.All() {
		n := key.Float()
		if !(n >= 1) || n < 1<<53 && n != float64(int64(n)) {
			return 0, 0, false
		}
		count, last = count+1, max(last, n)
	}
	return count, last, true
}

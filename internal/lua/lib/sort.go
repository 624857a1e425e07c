package lib

import (
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// pivotSlot holds the pivot on the stack, since the order function may take it out of the table.
const pivotSlot = 3

// A sorter is a quicksort on the median of three. The package sort would leave
// equal elements in another order than Lua does, which scripts can see.
type sorter struct {
	*thread
	table *vm.Table
	order vm.Value
}

func sortElements(t *thread) int {
	s := sorter{t, t.TableArg(1), t.Arg(2)}
	if s.order != value.Nil {
		t.FunctionArg(2)
	}
	t.SetCount(pivotSlot)
	length := s.table.Len()
	s.sort(1, length, 32+4*bits.Len(uint(length)))
	return 0
}

func (s *sorter) less(a, b vm.Value) bool {
	if s.Step(); s.order != value.Nil {
		return s.Call(s.order, a, b).Truthy()
	}
	if a.IsNumber() && b.IsNumber() {
		return a.Float() < b.Float()
	}
	return s.Less(a, b)
}

func (s *sorter) swap(i, j int) {
	a, b := s.table.GetInt(i), s.table.GetInt(j)
	s.Push(a) // Setting a hole may allocate, while nothing else holds a.
	s.SetInt(s.table, i, b)
	s.SetInt(s.table, j, a)
	s.SetCount(pivotSlot)
}

// arrange puts two elements in order, and reports whether they were not.
func (s *sorter) arrange(i, j int) bool {
	reversed := s.less(s.table.GetInt(j), s.table.GetInt(i))
	if reversed {
		s.swap(i, j)
	}
	return reversed
}

// sort turns to a heap after so many partitions in a row, because some orders make quicksort quadratic.
func (s *sorter) sort(low, high, partitions int) {
	for ; low < high; partitions-- {
		if partitions == 0 {
			s.sortByHeap(low, high)
			return
		}
		middle := (low + high) / 2
		if s.arrange(low, high); middle > low && !s.arrange(low, middle) {
			s.arrange(middle, high)
		}
		if high-low <= 2 {
			return
		}
		if split := s.partition(low, middle, high); split-low < high-split {
			s.sort(low, split-1, partitions-1)
			low = split + 1
		} else {
			s.sort(split+1, high, partitions-1)
			high = split - 1
		}
	}
}

// partition returns where the middle element belongs, and puts it there.
func (s *sorter) partition(low, middle, high int) int {
	pivot, left, right := s.table.GetInt(middle), low, high-1
	s.Args(pivotSlot)[0] = pivot
	s.swap(middle, high-1)
	for {
		for left++; s.less(s.table.GetInt(left), pivot); left++ {
			s.checkOrder(left <= high)
		}
		for right--; s.less(pivot, s.table.GetInt(right)); right-- {
			s.checkOrder(right >= low)
		}
		if right < left {
			s.swap(high-1, left)
			return left
		}
		s.swap(left, right)
	}
}

func (s *sorter) checkOrder(inRange bool) {
	if !inRange {
		s.Fail("invalid order function for sorting")
	}
}

func (s *sorter) sortByHeap(low, high int) {
	sink := func(parent, last int) {
		for child := 2*parent - low + 1; child <= last; parent, child = child, 2*child-low+1 {
			if child < last && s.less(s.table.GetInt(child), s.table.GetInt(child+1)) {
				child++
			}
			if !s.arrange(child, parent) {
				return
			}
		}
	}
	for parent := (low + high) / 2; parent >= low; parent-- {
		sink(parent, high)
	}
	for last := high; last > low; last-- {
		s.swap(low, last)
		sink(low, last-1)
	}
}

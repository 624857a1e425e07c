package bytecode

import "github.com/holdfast-kv/holdfast/internal/lua/value"

// An Instruction carries its constant, so that running it looks nothing up.
type Instruction struct {
	Op      Op
	A, B, C uint8
	// N is a distance to jump from the next instruction, unless the Op says otherwise.
	N int32
	// K is a constant. In a Chunk, the handle of a string is its index in Strings.
	K value.Value
}

// An Op says what an instruction does. Below, a, b and c are the registers that A, B and C name.
// A count of Open means all values up to the top that the instruction before has left.
type Op uint8

// Open stands for a count that is known only when the code runs.
const Open = 255

// Registers is how many an instruction can name, and so how much stack a function may touch.
const Registers = 256

// An interpreter may keep a guess at the place of a field in the N of those that use K as a key.
const (
	Move       Op = iota // a = b
	Load                 // a = K
	LoadNils             // B registers from a = nil
	GetUpvalue           // a = upvalue B
	SetUpvalue           // upvalue B = a
	GetGlobal            // a = the global K
	SetGlobal            // the global K = a
	GetField             // a = b[K], for a string K
	SetField             // b[K] = a, for a string K
	GetElement           // a = b[K], for a K that is the positive integer N
	GetIndex             // a = b[c]
	SetIndex             // b[c] = a
	GetMethod            // a, a+1 = b[K], b
	NewTable             // a = {} with room for N elements and K other keys
	SetList              // a[N+1], ... = the B registers after a

	Add // a = b + c, and likewise the next five
	Subtract
	Multiply
	Divide
	Modulo
	Power
	AddK // a = b + K, for a number K, and likewise the next five
	SubtractK
	MultiplyK
	DivideK
	ModuloK
	PowerK
	Negate // a = -b
	Not    // a = not b
	Length // a = #b
	Concat // a = b .. ... .. c

	// Those from IfTrue to IfAtLeastK jump if their test gives C, where 1 is true.
	IfTrue     // a is neither nil nor false
	KeepIfTrue // the same, and b = a if it jumps
	IfEqual    // a == b
	IfSameK    // a == K, for a K that is no number
	IfEqualK   // a == K, for a number K, as in those below
	IfLess     // a < b
	IfAtMost   // a <= b
	IfLessK    // a < K
	IfAtMostK  // a <= K
	IfGreaterK // a > K
	IfAtLeastK // a >= K
	Jump       // only forward: those that go back are the next, NextNumber and NextItem
	Loop

	// A numeric for has its counter, limit, step and variable from a on.
	FirstNumber // checks those, takes the counter one step back, and jumps
	NextNumber  // takes a step, and jumps if that is within the limit
	// A generic for has its function, state and control from a on, and then C variables.
	NextItem // calls the function, and jumps unless it gives nil

	Call     // C registers from a = a(the B registers after a)
	TailCall // the same in place of the running function. A Return follows.
	Return   // returns B registers from a
	Vararg   // C registers from a = ...
	Closure  // a = a function that runs Functions[N]
	Close    // ends the life of the locals from a on, which functions have captured
)

// Arithmetic applies one of the operations from Add to Power.
func Arithmetic(op Op, a, b float64) float64 {
	switch op {
	case Add:
		return a + b
	case Subtract:
		return a - b
	case Multiply:
		return a * b
	case Divide:
		return a / b
	case Modulo:
		return value.Modulo(a, b)
	}
	return value.Power(a, b)
}

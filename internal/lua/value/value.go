// Package value says what a Lua value is, and how numbers are read and written.
// It owns no memory: a string, table or function is only a number here.
package value

import "math"

// A Value is one word with no pointer in it, so that making or copying one costs nothing.
//
// A number is the bits of its float, inverted. The words that would then be NaNs of a
// kind that no arithmetic gives are the other values: a Kind above, and a handle below.
type Value uint64

// A Kind is a Lua type.
type Kind uint32

// The kinds from String to Thread have handles, which only the interpreter that gave them can resolve.
const (
	NilKind Kind = iota
	Boolean
	Userdata
	String
	Table
	Function
	Thread
	Number
)

var kindNames = [...]string{"nil", "boolean", "userdata", "string", "table", "function", "thread", "number"}

// String returns what Lua's type returns.
func (k Kind) String() string { return kindNames[k] }

// Null is the only userdata: cjson.null.
const (
	Nil   Value = 0
	False       = Value(Boolean) << 32
	True        = False + 1
	Null        = Value(Userdata) << 32
)

// Bool returns True or False.
func Bool(b bool) Value {
	if b {
		return True
	}
	return False
}

// Float returns the result of arithmetic as a value. A float that was read from bytes needs Foreign.
func Float(n float64) Value { return Value(^math.Float64bits(n)) }

// Foreign is Float for any bits. Of a NaN it keeps only the sign, as the rest could spell a handle.
func Foreign(n float64) Value {
	if n != n {
		n = math.Copysign(math.NaN(), n)
	}
	return Float(n)
}

// Int returns an integer as a value.
func Int(n int) Value { return Float(float64(n)) }

// Object returns the value that a handle stands for.
func Object(kind Kind, handle uint32) Value { return Value(kind)<<32 | Value(handle) }

// Kind returns the value's type.
func (v Value) Kind() Kind { return min(Kind(v>>32), Number) }

// Is reports whether the value has a kind other than Number.
func (v Value) Is(kind Kind) bool { return Kind(v>>32) == kind }

// IsNumber reports whether the value is a number.
func (v Value) IsNumber() bool { return Kind(v>>32) >= Number }

// IsText reports whether the value is a string, or a number, which Lua turns into one.
func (v Value) IsText() bool { return v.Is(String) || v.IsNumber() }

// Truthy reports whether the value is neither nil nor false.
func (v Value) Truthy() bool { return v > False }

// Float returns the number. Any other value gives a NaN, so arithmetic need only test its result.
func (v Value) Float() float64 { return math.Float64frombits(^uint64(v)) }

// Handle returns what Object was given.
func (v Value) Handle() uint32 { return uint32(v) }

// Same is Lua's rawequal. Equal strings have one handle.
func Same(a, b Value) bool {
	if a.IsNumber() {
		return a.Float() == b.Float()
	}
	return a == b
}

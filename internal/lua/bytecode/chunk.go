// Package bytecode is what the compiler gives the interpreter: instructions for a
// register machine, and what errors need to say about them. It is never stored or sent.
package bytecode

import "strings"

// A Chunk is a compiled script. It never changes, so any number of interpreters may share it.
type Chunk struct {
	// Name starts with @ or =, or is the source itself, as in Lua.
	Name, Source string
	// Functions ends with the script's body.
	Functions []Function
	// Sites goes with Code.
	Code  []Instruction
	Sites []Site
	// Strings has the literals and the names of variables.
	Strings  []string
	Captures []Capture
	// Concatenated names the operands of each Concat, last first, from the index that is its site's First.
	Concatenated []Variable
}

// A Span is a part of a slice or a string.
type Span struct{ Start, End int32 }

// A Function is the code that its closures share.
type Function struct {
	Code, Captures, Source Span
	Parameters, Registers  uint8
	// Variadic functions other than a script's body have the local "arg" after their
	// parameters. It is a table of the further arguments if NeedsArg is set, and otherwise nil.
	Variadic, NeedsArg bool
}

// A Capture says where a new closure finds an upvalue: in a register of the function that makes it, or among its upvalues.
type Capture struct {
	InRegister bool
	Index      uint8
}

// A Site is where an instruction came from.
type Site struct {
	Line int32
	// First and Second are the operands that an error may blame.
	First, Second Variable
}

// A Variable is a Scope, and the index of a name in Strings. Zero is a value that has no name.
type Variable uint32

// A Scope is the word that an error puts before a variable's name.
type Scope uint32

// An Element is a field whose key is no literal string.
const (
	Local Scope = iota + 1
	Upvalue
	Global
	Field
	Element
	Method

	scopeBits = 3
)

var scopeNames = [...]string{"", "local", "upvalue", "global", "field", "field", "method"}

func (s Scope) String() string { return scopeNames[s] }

// Named returns the variable of this scope whose name has an index in Strings.
func (s Scope) Named(index uint32) Variable { return Variable(index<<scopeBits | uint32(s)) }

// Describe returns a variable's scope, which is zero if it has none, and its name.
func (c *Chunk) Describe(v Variable) (Scope, string) {
	scope := Scope(v & (1<<scopeBits - 1))
	if scope == 0 || scope == Element {
		return scope, "?"
	}
	return scope, c.Strings[v>>scopeBits]
}

// Lua has this much room for a chunk's name in the errors of each phase.
const (
	SyntaxErrorRoom = 80
	RunErrorRoom    = 60
)

// ShortName returns a chunk's name as an error shows it.
func ShortName(name string, room int) string {
	name, _, _ = strings.Cut(name, "\x00")
	if shown, ok := strings.CutPrefix(name, "="); ok {
		return shown[:min(len(shown), room-1)]
	}
	if shown, ok := strings.CutPrefix(name, "@"); ok {
		if excess := len(shown) - (room - 8); excess > 0 {
			return "..." + shown[excess:]
		}
		return shown
	}
	shown := name[:min(len(name), room-17)]
	if end := strings.IndexAny(shown, "\r\n"); end >= 0 {
		shown = shown[:end]
	}
	if len(shown) < len(name) {
		shown += "..."
	}
	return `[string "` + shown + `"]`
}

// InstructionBytes is what an instruction takes with its site.
const InstructionBytes = 16 + 12

// Bytes returns about the memory that a chunk takes, with its source.
func (c *Chunk) Bytes() int {
	const functionBytes, stringBytes = 28, 16
	return len(c.Name) + len(c.Source) + functionBytes*len(c.Functions) + InstructionBytes*len(c.Code) + stringBytes*len(c.Strings)
}

// Package compile turns Lua 5.1 into bytecode. It reads the source once and builds no syntax
// tree, so its time and memory are those of the code that it writes. It touches no interpreter.
package compile

import (
	"fmt"
	"slices"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
)

const (
	// MaxSourceBytes bounds a script.
	MaxSourceBytes = 16 << 20

	// These are Lua's limits, and those for Options.Stored. Lua has five registers fewer, but
	// needs none for some constants.
	maxLocals                      = 200
	maxRegisters                   = bytecode.Open - 1
	maxUpvalues, maxStoredUpvalues = 60, 255
	maxLevels, maxStoredLevels     = 200, 3000

	// maxPooledSource keeps the buffers of a huge script out of the pool.
	maxPooledSource = 256 << 10
)

// Options say how to compile.
type Options struct {
	// Stored is for code that a node has accepted before. Holdfast 0.1.0 took some that Lua
	// does not: spare semicolons and commas, a call's parenthesis on a new line, a word right
	// after a numeral, an escape above 255, more upvalues and deeper nesting.
	Stored bool
	// Step, if set, is told now and then how much memory the code so far takes. As much again will
	// be needed to finish it. An error, or a panic, ends the work.
	Step func(bytes int) error
}

// A compiler parses a script and writes its code.
type compiler struct {
	lexer
	// chunk has the functions that have ended.
	chunk bytecode.Chunk
	// unfinished has the functions that have begun, and fn is the last of them.
	unfinished []function
	fn         *function
	// Each of those has a part of these, after that of the function around it.
	code   []bytecode.Instruction
	sites  []bytecode.Site
	locals []local
	// targets has the left sides of the assignments that have begun.
	targets []operand
	// levels is the depth of the recursion, and tokens counts those that were read.
	levels, tokens int
}

var compilers = sync.Pool{New: func() any { return new(compiler) }}

// Compile compiles a script. Its error reads as Lua's does.
func Compile(name, source string, options Options) (*bytecode.Chunk, error) {
	if len(source) > MaxSourceBytes {
		return nil, fmt.Errorf("%s:1: the script is longer than %d bytes", bytecode.ShortName(name, bytecode.SyntaxErrorRoom), MaxSourceBytes)
	}
	c := compilers.Get().(*compiler)
	chunk, err := c.script(name, lexer{Options: options, source: source})
	if err != nil && options.Stored {
		chunk, err = c.script(name, lexer{Options: options, source: source, lenient: true})
	}
	if len(source) <= maxPooledSource {
		compilers.Put(c)
	}
	return chunk, err
}

func (c *compiler) script(name string, l lexer) (chunk *bytecode.Chunk, err error) {
	l.line, l.scratch = 1, c.scratch
	c.lexer = l
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case syntaxError:
			err = fmt.Errorf("%s:%d: %s", bytecode.ShortName(name, bytecode.SyntaxErrorRoom), c.line, cause.message)
		case refusal:
			err = cause.err
		default:
			panic(cause)
		}
		c.empty()
	}()
	c.beginFunction(0)
	c.fn.Variadic = true
	c.advance()
	c.statements()
	if c.token.kind != tokenEOF {
		c.expected(tokenEOF)
	}
	c.endFunction()
	if len(c.source) > maxPooledSource {
		c.chunk.Name, c.chunk.Source = name, c.source
		chunk, c.chunk = new(c.chunk), bytecode.Chunk{}
		return chunk, nil
	}
	return &bytecode.Chunk{
		Name: name, Source: c.source, Functions: slices.Clone(c.chunk.Functions), Code: slices.Clone(c.chunk.Code),
		Sites: slices.Clone(c.chunk.Sites), Strings: slices.Clone(c.chunk.Strings), Captures: slices.Clone(c.chunk.Captures),
		Concatenated: slices.Clone(c.chunk.Concatenated),
	}, nil
}

// empty keeps only the buffers.
func (c *compiler) empty() {
	k := &c.chunk
	clear(k.Strings)
	*c = compiler{
		lexer: lexer{scratch: c.scratch}, unfinished: c.unfinished[:0], code: c.code[:0], sites: c.sites[:0], locals: c.locals[:0], targets: c.targets[:0],
		chunk: bytecode.Chunk{
			Functions: k.Functions[:0], Code: k.Code[:0], Sites: k.Sites[:0], Strings: k.Strings[:0], Captures: k.Captures[:0], Concatenated: k.Concatenated[:0],
		},
	}
}

// tokensPerStep is how often Options.Step is called.
const tokensPerStep = 256

// A refusal is what the compiler panics with when Options.Step has failed.
type refusal struct{ err error }

func (c *compiler) advance() {
	if c.tokens++; c.tokens%tokensPerStep == 0 && c.Step != nil {
		if err := c.Step(c.chunk.Bytes() + len(c.code)*bytecode.InstructionBytes); err != nil {
			panic(refusal{err})
		}
	}
	c.nextToken()
}

func (c *compiler) accept(k kind) bool {
	if c.token.kind != k {
		return false
	}
	c.advance()
	return true
}

func (c *compiler) expected(k kind) { c.fail("'" + k.String() + "' expected") }

func (c *compiler) expect(k kind) {
	if !c.accept(k) {
		c.expected(k)
	}
}

// expectClosing names the opening token, unless that is on the same line.
func (c *compiler) expectClosing(closing, opening kind, line int32) {
	if c.token.kind != closing && line != c.line {
		c.fail(fmt.Sprintf("'%v' expected (to close '%v' at line %d)", closing, opening, line))
	}
	c.expect(closing)
}

func (c *compiler) name() string {
	text := c.token.text
	c.expect(tokenName)
	return text
}

// descend bounds the compiler's recursion.
func (c *compiler) descend() {
	if c.levels++; c.levels > maxLevels && (!c.lenient || c.levels > maxStoredLevels) {
		panic(syntaxError{"chunk has too many syntax levels"})
	}
}

// addString returns the index of a text in the chunk.
func (c *compiler) addString(text string) uint32 {
	c.chunk.Strings = append(c.chunk.Strings, text)
	return uint32(len(c.chunk.Strings) - 1)
}

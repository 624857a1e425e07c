package script

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/lib"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// A machine is an interpreter with Redis's API. It runs one program at a time.
type machine struct {
	*vm.State
	strings *vm.Table
	// libraries is nil until the machine is opened.
	libraries *lib.Libraries
	names     names

	host Host
	// reported is the last error that a command gave the running program.
	reported string
	// words holds a command's arguments, digits those that are numbers, and reply its reply in the script's protocol version.
	words  [][]byte
	digits []byte
	reply  resp.Writer
}

// names are the strings that the API uses.
type names struct {
	keys, argv, err, ok, statusOK, double, bigNumber, verbatim, format, text, fields, set vm.Value
}

func newMachine() *machine {
	m := &machine{State: vm.New(), reply: resp.Writer{Binary: true, MaxBytes: maxReplyBytes}}
	m.strings, m.names.err = lib.OpenStringMethods(m.State), m.Pin(m.String("err"))
	return m
}

// open gives the machine what a running program sees, and returns the table "redis".
func (m *machine) open() *vm.Table {
	name := func(text string) vm.Value { return m.Pin(m.String(text)) }
	m.names = names{
		keys: name("KEYS"), argv: name("ARGV"), err: m.names.err, ok: name("ok"), statusOK: name("OK"), double: name("double"),
		bigNumber: name("big_number"), verbatim: name("verbatim_string"), format: name("format"), text: name("string"),
		fields: name("map"), set: name("set"),
	}
	m.libraries = lib.Open(m.State, m.strings)
	api := m.setAPI(m.commandAPI())
	for _, mode := range replicationModes {
		m.SetNamed(api, mode.name, value.Int(mode.flags))
	}
	return api
}

// list returns words as a table.
func (m *machine) list(words [][]byte) vm.Value {
	table := m.NewTable(len(words), 0)
	for i, word := range words {
		m.SetInt(table, i+1, m.Bytes(word))
	}
	return table.Value()
}

// run runs what start pushes, and writes its result. If that is an error it is returned instead.
func (m *machine) run(host Host, json *lib.JSONSettings, random *lib.Random, reply *resp.Writer, start func(*vm.Thread)) error {
	m.host = host
	m.libraries.Begin(json, random)
	result, failure := m.Run(host, start)
	m.libraries.End(json)
	var err error
	if failure != nil {
		text := m.errorText(failure)
		reported := resp.Error(text)
		if failure.Line != 0 {
			reported = resp.Error(fmt.Sprintf("%s script: on %s:%d.", text, failure.Source, failure.Line))
		}
		err = m.counted(text, reported)
	} else if text, failed := m.textField(result, m.names.err); failed {
		err = m.counted(string(text), resp.Error(value.BeforeZero(text)))
	} else {
		err = m.writeResult(reply, result)
	}
	m.host, m.reported, m.reply.RESP3 = nil, "", false
	m.endCommand(maxKeptBytes)
	return err
}

func (m *machine) eval(e *Engine, chunk *bytecode.Chunk, host Host, keys, args [][]byte, reply *resp.Writer) error {
	err := m.run(host, &e.scriptJSON, &e.random, reply, func(t *vm.Thread) {
		t.Push(m.LoadAgain(chunk))
		m.Set(m.Globals, m.names.keys, m.list(keys))
		m.Set(m.Globals, m.names.argv, m.list(args))
	})
	if !m.Broken {
		// Nil would let a collection forget where these are.
		m.Set(m.Globals, m.names.keys, value.False)
		m.Set(m.Globals, m.names.argv, value.False)
		m.Settle()
	}
	return err
}

func (m *machine) counted(text string, err resp.Error) error {
	if text == m.reported && text != "" {
		return Failure{err}
	}
	return err
}

// errorText returns the reply for an error, without its place.
func (m *machine) errorText(failure *vm.Error) string {
	if failure.Fatal != nil {
		return "ERR " + failure.Fatal.Error()
	}
	code, cause := "ERR ", failure.Value
	if cause.Is(value.Table) {
		if code, cause = "", m.Table(cause).Get(m.names.err); !cause.IsText() {
			return "ERR unknown error"
		}
	}
	if text, ok := m.ToText(cause); ok {
		return code + string(value.BeforeZero(text))
	}
	return code + lib.Describe(cause)
}

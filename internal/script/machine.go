package script

import (
	"fmt"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/lualib"
	"github.com/holdfast-kv/holdfast/internal/luavm"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

// A machine is an interpreter with Redis's API. It runs one program at a time.
type machine struct {
	state *luavm.State
	api   *luavm.Table

	// arguments holds KEYS and ARGV, and ok a reply {ok="OK"}, for EVAL. spareOK is
	// nil once the running script has been given that.
	arguments   [2]*luavm.Table
	ok, spareOK *luavm.Table

	host Host
	// reported is the last error that a command gave the running program.
	reported string
	// words and text hold a command's arguments, and reply its reply, in the script's protocol version.
	words [][]byte
	text  []byte
	reply resp.Writer
}

func newMachine() *machine { return &machine{state: luavm.New()} }

// open gives the machine what a running program sees.
func (m *machine) open() {
	m.state.Interrupt = nil // A library has set its own, for the time of its load.
	lualib.Open(m.state)
	m.setAPI(m.commandAPI().Table())
	for name, flags := range map[string]int{"NONE": 0, "AOF": 1, "SLAVE": 2, "REPLICA": 2, "ALL": replicateAll} {
		m.api.RawSetString("REPL_"+name, luavm.Int(flags))
	}
	m.state.HasRoom = func(wanted, grown int64) bool { return m.host == nil || m.host.HasRoom(wanted, grown) }
	m.state.Interrupt = func() error {
		m.state.MemoryLimitBytes = m.host.MemoryLimit()
		return m.host.Interruption()
	}
}

// maxKeptArguments bounds the tables KEYS and ARGV that a machine keeps between scripts.
const maxKeptArguments = 64

// eval uses the tables of the last script again if that left them alone, because
// nothing that a script makes outlives it.
func (m *machine) eval(chunk *luavm.Chunk, host Host, keys, args [][]byte, reply *resp.Writer) error {
	for i, words := range [...][][]byte{keys, args} {
		if !luavm.Untouched(m.arguments[i]) {
			m.arguments[i] = luavm.Lend(luavm.NewTable(len(words), 0))
			m.state.Globals.RawSetString(argumentNames[i], m.arguments[i])
		}
	}
	if !luavm.Untouched(m.ok) {
		m.ok = luavm.Lend(tagged("ok", statusOK))
	}
	m.spareOK = m.ok
	fillArguments(m.arguments[0], m.arguments[1], keys, args)
	m.host = host
	result, failure := m.state.RunChunk(chunk)
	err := m.finish(result, failure, reply)
	for i, table := range m.arguments {
		if length := table.Len(); luavm.Untouched(table) && length <= maxKeptArguments {
			for ; length > 0; length-- {
				table.RawSetInt(length, luavm.Nil)
				table.Remove(length)
			}
		} else {
			m.arguments[i] = nil
			m.state.Globals.RawSetString(argumentNames[i], luavm.Nil)
		}
	}
	return err
}

var argumentNames = [...]string{"KEYS", "ARGV"}

// fillArguments copies all the text in one piece.
func fillArguments(keyTable, argTable *luavm.Table, keys, args [][]byte) {
	size := 0
	for _, list := range [...][][]byte{keys, args} {
		for _, word := range list {
			size += len(word)
		}
	}
	var text strings.Builder
	text.Grow(size)
	fill := func(table *luavm.Table, words [][]byte) {
		for i, word := range words {
			text.Write(word)
			table.RawSetInt(i+1, luavm.String(text.String()[text.Len()-len(word):]))
		}
	}
	fill(keyTable, keys)
	fill(argTable, args)
}

// finish writes the outcome of a run, and makes the machine ready for the next.
func (m *machine) finish(result luavm.Value, failure *luavm.Error, reply *resp.Writer) error {
	defer func() { m.host, m.reported, m.reply.RESP3 = nil, "", false }()
	if failure != nil {
		text := errorText(failure)
		err := resp.Error(text)
		if failure.Line > 0 {
			err = resp.Error(fmt.Sprintf("%s script: on %s:%d.", text, failure.Source, failure.Line))
		}
		return m.counted(text, err)
	}
	if text, failed := textField(result, "err"); failed {
		return m.counted(text, resp.Error(luavm.BeforeZero(text)))
	}
	return writeResult(reply, result, m.reply.RESP3, m.host)
}

func (m *machine) counted(text string, err resp.Error) error {
	if text == m.reported && text != "" {
		return Failure{err}
	}
	return err
}

// errorText returns the reply for an error, without its place.
func errorText(failure *luavm.Error) string {
	if _, isTable := failure.Value.(*luavm.Table); isTable {
		if text, ok := textField(failure.Value, "err"); ok {
			return text
		}
		return "ERR unknown error"
	}
	text, ok := luavm.ToString(failure.Value)
	if !ok {
		text = failure.Value.String()
	}
	return "ERR " + text
}

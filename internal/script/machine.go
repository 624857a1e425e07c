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
	m.state.Interrupt = nil
	lualib.Open(m.state)
	m.setAPI(m.commandAPI().Table())
	for name, flags := range map[string]int{"NONE": 0, "AOF": 1, "SLAVE": 2, "REPLICA": 2, "ALL": replicateAll} {
		m.api.RawSetString("REPL_"+name, luavm.Int(flags))
	}
	m.state.Interrupt = func() error { return m.host.Interruption() }
}

func (m *machine) eval(chunk *luavm.Chunk, host Host, keys, args [][]byte, reply *resp.Writer) error {
	keyTable, argTable := argumentTables(keys, args)
	m.state.Globals.RawSetString("KEYS", keyTable)
	m.state.Globals.RawSetString("ARGV", argTable)
	err := m.run(m.state.Load(chunk), host, reply)
	m.state.Globals.RawSetString("KEYS", luavm.Nil)
	m.state.Globals.RawSetString("ARGV", luavm.Nil)
	return err
}

// argumentTables copies all the text in one piece.
func argumentTables(keys, args [][]byte) (keyTable, argTable *luavm.Table) {
	size := 0
	for _, list := range [...][][]byte{keys, args} {
		for _, word := range list {
			size += len(word)
		}
	}
	var text strings.Builder
	text.Grow(size)
	toTable := func(words [][]byte) *luavm.Table {
		table := luavm.NewTable(len(words), 0)
		for i, word := range words {
			text.Write(word)
			table.RawSetInt(i+1, luavm.String(text.String()[text.Len()-len(word):]))
		}
		return table
	}
	return toTable(keys), toTable(args)
}

func (m *machine) run(function *luavm.Function, host Host, reply *resp.Writer, args ...luavm.Value) error {
	m.host, m.reported, m.reply.RESP3 = host, "", false
	defer func() { m.host = nil }()
	result, failure := m.state.Run(function, args...)
	if failure != nil {
		text := errorText(failure)
		err := resp.Error(text)
		if failure.Line > 0 {
			err = resp.Error(fmt.Sprintf("%s script: on %s:%d.", text, failure.Source, failure.Line))
		}
		return m.counted(text, err)
	}
	if text, failed := textField(result, "err"); failed {
		return m.counted(text, resp.Error(firstCString(text)))
	}
	return writeResult(reply, result, m.reply.RESP3, host)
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

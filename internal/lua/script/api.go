package script

import (
	"crypto/sha1"
	"encoding/hex"
	"math"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

const (
	replicateAll = 3
	// maxKeptWords bounds the arguments that a machine keeps room for.
	maxKeptWords = 1024
)

var logLevels = []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"}

// setAPI makes a table, with the constants added, the globals "redis" and "server".
func (m *machine) setAPI(api *vm.Table) {
	for level, name := range logLevels {
		api.RawSetString(name, vm.Int(level))
	}
	packed := 0
	for part := range strings.SplitSeq(version.Redis, ".") {
		n, _ := vm.ParseNumber(part)
		packed = packed<<8 | int(n)
	}
	api.RawSetString("REDIS_VERSION", vm.String(version.Redis))
	api.RawSetString("REDIS_VERSION_NUM", vm.Int(packed))
	api.RawSetString("SERVER_NAME", vm.String("redis"))
	m.api = api
	m.state.Globals.RawSetString("redis", api)
	m.state.Globals.RawSetString("server", api)
}

func (m *machine) commandAPI() vm.Library {
	return vm.Library{
		"call":          func(t vm.Thread) int { return m.call(t, true) },
		"pcall":         func(t vm.Thread) int { return m.call(t, false) },
		"acl_check_cmd": m.checkACL,
		"log":           func(t vm.Thread) int { return logFor(t, m.host.Log) },
		"setresp":       m.setProtocol,
		"set_repl":      setReplication,
		"sha1hex":       sha1Hex,
		"error_reply":   errorReply,
		"status_reply":  statusReply,
	}
}

// openEvalAPI adds what only EVAL has. Effects are always what is replicated, and no debugger is ever attached.
func (m *machine) openEvalAPI() {
	vm.Library{
		"replicate_commands": func(t vm.Thread) int { return t.Return(vm.Bool(true)) },
		"breakpoint":         func(t vm.Thread) int { return t.Return(vm.Bool(false)) },
		"debug":              func(vm.Thread) int { return 0 },
	}.AddTo(m.api)
}

func tagged(tag string, v vm.Value) *vm.Table {
	table := vm.NewTable(0, 1)
	table.RawSetString(tag, v)
	return table
}

// refuse raises an error reply with the code ERR.
func refuse(t vm.Thread, message string) { t.Raise(tagged("err", vm.String("ERR "+message))) }

const (
	errNoArguments  = resp.Error("ERR Please specify at least one argument for this call")
	errArgumentType = resp.Error("ERR Command arguments must be strings or integers")
)

// readCommand fills words from the arguments.
func (m *machine) readCommand(t vm.Thread) error {
	if t.Count() == 0 {
		return errNoArguments
	}
	size := 0
	for n := 1; n <= t.Count(); n++ {
		switch arg := t.Arg(n).(type) {
		case vm.String:
			size += len(arg)
		case vm.Number:
			size += number.MaxFloatLen
		default:
			return errArgumentType
		}
	}
	if size > cap(m.text) {
		t.Reserve(size)
		m.text = make([]byte, 0, size)
	}
	for n := 1; n <= t.Count(); n++ {
		start := len(m.text)
		switch arg := t.Arg(n).(type) {
		case vm.String:
			m.text = append(m.text, arg...)
		case vm.Number:
			if math.IsNaN(float64(arg)) && math.Signbit(float64(arg)) {
				m.text = append(m.text, '-')
			}
			if arg == 0 {
				arg = 0 // A whole number goes as an integer, and those have no -0.
			}
			m.text = number.AppendFloat(m.text, float64(arg))
		}
		m.words = append(m.words, m.text[start:len(m.text):len(m.text)])
	}
	return nil
}

// maxKeptBytes bounds the buffers that a machine keeps between commands.
const maxKeptBytes = 16 << 10

func emptied[T any](buffer []T, most int) []T {
	if cap(buffer) > most {
		return nil
	}
	return buffer[:0]
}

func (m *machine) endCommand() {
	clear(m.words)
	m.words, m.text = emptied(m.words, maxKeptWords), emptied(m.text, maxKeptBytes)
	m.reply.Buffer = emptied(m.reply.Buffer, maxKeptBytes)
}

func (m *machine) call(t vm.Thread, raises bool) int {
	defer m.endCommand()
	err := m.readCommand(t)
	if err == nil {
		m.reply.MaxBytes = maxReplyBytes
		t.Outside(func() { err = m.host.Call(m.words, &m.reply) })
		if m.host.Interruption() != nil {
			t.Check()
		}
		switch ok := m.spareOK; {
		case err != nil:
			m.reported = string(resp.AsError(err))
		case m.reply.Full():
			err = errReplyTooLarge
		case ok != nil && string(m.reply.Buffer) == "+OK\r\n":
			m.spareOK = nil
			return t.Return(ok)
		default:
			return t.Return(readReply(t, m.reply.Buffer))
		}
	}
	failure := tagged("err", vm.String(resp.AsError(err)))
	if raises {
		t.Raise(failure)
	}
	return t.Return(failure)
}

func (m *machine) checkACL(t vm.Thread) int {
	defer m.endCommand()
	if err := m.readCommand(t); err != nil {
		t.Raise(tagged("err", vm.String(err.Error())))
	}
	allowed, known := m.host.Permits(m.words)
	if !known {
		refuse(t, "Invalid command passed to server.acl_check_cmd()")
	}
	return t.Return(vm.Bool(allowed))
}

func logFor(t vm.Thread, write func(level int, message string)) int {
	if t.Count() < 2 {
		refuse(t, "server.log() requires two arguments or more.")
	}
	level, ok := vm.ToNumber(t.Arg(1))
	if !ok {
		refuse(t, "First argument must be a number (log level).")
	}
	if !(level > -1 && level < float64(len(logLevels))) {
		refuse(t, "Invalid log level.")
	}
	message := vm.Buffer{Thread: t}
	for n := 2; n <= t.Count(); n++ {
		if text, ok := vm.ToString(t.Arg(n)); ok {
			message.Add(" ")
			message.Add(text)
		}
	}
	if write != nil {
		write(int(level), strings.TrimPrefix(string(message.Bytes), " "))
	}
	return 0
}

func (m *machine) setProtocol(t vm.Thread) int {
	if t.Count() != 1 {
		refuse(t, "server.setresp() requires one argument.")
	}
	version, _ := vm.ToNumber(t.Arg(1))
	if !(version >= 2 && version < 4) {
		refuse(t, "RESP version must be 2 or 3.")
	}
	m.reply.RESP3 = version >= 3
	return 0
}

// setReplication only checks its argument: a write that replicas did not get would not survive a failover.
func setReplication(t vm.Thread) int {
	if t.Count() != 1 {
		refuse(t, "server.set_repl() requires one argument.")
	}
	if flags, _ := vm.ToNumber(t.Arg(1)); vm.Truncate(flags)&^replicateAll != 0 {
		refuse(t, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

func sha1Hex(t vm.Thread) int {
	if t.Count() != 1 {
		refuse(t, "wrong number of arguments")
	}
	text, _ := vm.ToString(t.Arg(1))
	t.Reserve(len(text))
	sum := sha1.Sum([]byte(text))
	return t.Return(vm.String(hex.EncodeToString(sum[:])))
}

func replyFrom(t vm.Thread, build func(text string) *vm.Table) int {
	text, ok := t.Arg(1).(vm.String)
	if !ok || t.Count() != 1 {
		return t.Return(tagged("err", vm.String("ERR wrong number or type of arguments")))
	}
	return t.Return(build(string(text)))
}

func statusReply(t vm.Thread) int {
	return replyFrom(t, func(text string) *vm.Table { return tagged("ok", vm.String(text)) })
}

// errorReply takes the first of several words for the code.
func errorReply(t vm.Thread) int {
	return replyFrom(t, func(text string) *vm.Table {
		code, message, hasCode := strings.Cut(strings.TrimPrefix(vm.BeforeZero(text), "-"), " ")
		if !hasCode {
			code, message = "ERR", code
		}
		return tagged("err", vm.String(code+" "+strings.Trim(message, "\r\n")))
	})
}

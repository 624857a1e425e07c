package script

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

const replicateAll = 3

var (
	logLevels        = []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"}
	replicationModes = []struct {
		name  string
		flags int
	}{{"REPL_NONE", 0}, {"REPL_AOF", 1}, {"REPL_SLAVE", 2}, {"REPL_REPLICA", 2}, {"REPL_ALL", replicateAll}}
)

// setAPI makes some functions, with the constants, the globals "redis" and "server".
func (m *machine) setAPI(functions vm.Library) *vm.Table {
	api := m.NewLibrary(functions)
	for level, name := range logLevels {
		m.SetNamed(api, name, value.Int(level))
	}
	packed := 0
	for part := range strings.SplitSeq(version.Redis, ".") {
		n, _ := strconv.Atoi(part)
		packed = packed<<8 | n
	}
	m.SetNamed(api, "REDIS_VERSION", m.String(version.Redis))
	m.SetNamed(api, "REDIS_VERSION_NUM", value.Int(packed))
	m.SetNamed(api, "SERVER_NAME", m.String("redis"))
	m.SetNamed(m.Globals, "redis", api.Value())
	m.SetNamed(m.Globals, "server", api.Value())
	return api
}

func (m *machine) commandAPI() vm.Library {
	return vm.Library{
		"call":          func(t *vm.Thread) int { return m.call(t, true) },
		"pcall":         func(t *vm.Thread) int { return m.call(t, false) },
		"acl_check_cmd": m.checkACL,
		"log":           func(t *vm.Thread) int { return m.log(t, m.host.Log) },
		"setresp":       m.setProtocol,
		"set_repl":      m.setReplication,
		"sha1hex":       m.sha1Hex,
		"error_reply":   func(t *vm.Thread) int { return m.replyFrom(t, m.errorReply) },
		"status_reply":  func(t *vm.Thread) int { return m.replyFrom(t, m.statusReply) },
	}
}

// evalAPI is what only EVAL has. Effects are always what is replicated, and no debugger is ever attached.
var evalAPI = vm.Library{
	"replicate_commands": func(t *vm.Thread) int { return t.Return(value.True) },
	"breakpoint":         func(t *vm.Thread) int { return t.Return(value.False) },
	"debug":              func(*vm.Thread) int { return 0 },
}

// refuse raises an error reply with the code ERR.
func (m *machine) refuse(message string) { m.Raise(m.tagged(m.names.err, m.String("ERR "+message))) }

func (m *machine) log(t *vm.Thread, write func(level int, message string)) int {
	if t.Count() < 2 {
		m.refuse("server.log() requires two arguments or more.")
	}
	level, ok := m.ToNumber(t.Arg(1))
	if !ok {
		m.refuse("First argument must be a number (log level).")
	}
	if !(level > -1 && level < float64(len(logLevels))) {
		m.refuse("Invalid log level.")
	}
	message := m.NewBuffer()
	for _, part := range t.Args(2) {
		if part.IsText() {
			message.AddByte(' ')
			message.AddText(part)
		}
	}
	if write != nil {
		write(int(level), strings.TrimPrefix(string(message.Bytes()), " "))
	}
	message.Cut(0)
	m.Poll()
	return 0
}

func (m *machine) setProtocol(t *vm.Thread) int {
	if t.Count() != 1 {
		m.refuse("server.setresp() requires one argument.")
	}
	version, _ := m.ToNumber(t.Arg(1))
	if !(version >= 2 && version < 4) {
		m.refuse("RESP version must be 2 or 3.")
	}
	m.reply.RESP3 = version >= 3
	return 0
}

// setReplication only checks its argument: a write that replicas did not get would not survive a failover.
func (m *machine) setReplication(t *vm.Thread) int {
	if t.Count() != 1 {
		m.refuse("server.set_repl() requires one argument.")
	}
	if flags, ok := m.ToNumber(t.Arg(1)); ok && value.Truncate(flags)&^replicateAll != 0 {
		m.refuse("Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

func (m *machine) sha1Hex(t *vm.Thread) int {
	if t.Count() != 1 {
		m.refuse("wrong number of arguments")
	}
	text, _ := m.ToText(t.Arg(1))
	m.Spend(len(text))
	var digits [2 * sha1.Size]byte
	sum := sha1.Sum(text)
	hex.Encode(digits[:], sum[:])
	b := m.NewBuffer()
	b.Add(digits[:])
	return t.Return(b.Value())
}

func (m *machine) replyFrom(t *vm.Thread, build func(text vm.Value) vm.Value) int {
	if !t.Arg(1).Is(value.String) || t.Count() != 1 {
		return t.Return(m.tagged(m.names.err, m.String("ERR wrong number or type of arguments")))
	}
	return t.Return(build(t.Arg(1)))
}

func (m *machine) statusReply(text vm.Value) vm.Value { return m.tagged(m.names.ok, text) }

// errorReply takes the first of several words for the code.
func (m *machine) errorReply(text vm.Value) vm.Value {
	m.Spend(len(m.Text(text)))
	code, message, hasCode := bytes.Cut(bytes.TrimPrefix(value.BeforeZero(m.Text(text)), []byte("-")), []byte(" "))
	if !hasCode {
		code, message = []byte("ERR"), code
	}
	b := m.NewBuffer()
	b.Add(code)
	b.AddByte(' ')
	b.Add(bytes.Trim(message, "\r\n"))
	return m.tagged(m.names.err, b.Value())
}

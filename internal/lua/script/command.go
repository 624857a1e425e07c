package script

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

const (
	// A machine keeps buffers of so many bytes from one command to the next, and from one run to the next.
	maxReusedBytes, maxKeptBytes = 1 << 20, 16 << 10
	wordBytes                    = 24

	errNoArguments  = resp.Error("ERR Please specify at least one argument for this call")
	errArgumentType = resp.Error("ERR Command arguments must be strings or integers")
)

// readCommand fills words from the arguments. It does not copy strings, since no handler writes to them.
func (m *machine) readCommand(t *vm.Thread) error {
	if m.words, m.digits = m.words[:0], m.digits[:0]; t.Count() == 0 {
		return errNoArguments
	}
	for _, arg := range t.Args(1) {
		var word []byte
		switch {
		case arg.Is(value.String):
			word = m.Text(arg)
		case arg.IsNumber():
			start := len(m.digits)
			m.digits = appendArgument(m.digits, arg.Float())
			word = m.digits[start:]
		default:
			return errArgumentType
		}
		m.words = append(m.words, word[:len(word):len(word)])
	}
	return nil
}

func appendArgument(digits []byte, n float64) []byte {
	if n == 0 {
		n = 0 // A whole number goes as an integer, and those have no -0.
	} else if math.IsNaN(n) && math.Signbit(n) {
		digits = append(digits, '-')
	}
	return number.AppendFloat(digits, n)
}

func emptied[T any](buffer []T, most int) []T {
	if cap(buffer) > most {
		return nil
	}
	return buffer[:0]
}

func (m *machine) endCommand(keptBytes int) {
	clear(m.words)
	m.words, m.digits, m.reply.Buffer = emptied(m.words, keptBytes/wordBytes), emptied(m.digits, keptBytes), emptied(m.reply.Buffer, keptBytes)
}

func (m *machine) call(t *vm.Thread, throws bool) int {
	err := m.readCommand(t)
	if err == nil {
		m.Outside = true
		err = m.host.Call(m.words, &m.reply)
		m.Outside = false
		if m.Poll(); err != nil {
			m.reported = string(resp.AsError(err))
		} else if m.reply.Full() {
			err = errReplyTooLarge
		}
	}
	items := resp.Items(m.reply.Buffer)
	if m.endCommand(maxReusedBytes); err == nil {
		return t.Return(m.fromReply(&items))
	}
	failure := m.tagged(m.names.err, m.String(string(resp.AsError(err))))
	if throws {
		return t.Throw(failure)
	}
	return t.Return(failure)
}

func (m *machine) checkACL(t *vm.Thread) int {
	defer m.endCommand(maxReusedBytes)
	if err := m.readCommand(t); err != nil {
		t.Raise(m.tagged(m.names.err, m.String(err.Error())))
	}
	allowed, known := m.host.Permits(m.words)
	if m.Poll(); !known {
		m.refuse("Invalid command passed to server.acl_check_cmd()")
	}
	return t.Return(value.Bool(allowed))
}

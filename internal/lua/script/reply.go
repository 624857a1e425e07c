package script

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

const (
	// maxReplyBytes bounds a script's result, and the reply to each of its commands.
	maxReplyBytes    = vm.MaxStringBytes + 1<<20
	errReplyTooLarge = resp.Error("ERR a reply in a script is limited to 513 MB")
)

// tagged returns a table with one field.
func (m *machine) tagged(tag, v vm.Value) vm.Value {
	table := m.NewTable(0, 1)
	m.Set(table, tag, v)
	return table.Value()
}

// fromReply takes one value off a command's reply.
func (m *machine) fromReply(items *resp.Items) vm.Value {
	m.Step()
	kind, n := items.Next()
	switch {
	case kind == ':':
		return value.Float(float64(n))
	case kind == '_':
		return value.Nil
	case n < 0:
		return value.False
	}
	switch kind {
	case '$':
		return m.Bytes(items.Text(n))
	case '#':
		return value.Bool(n != 0)
	case '+':
		if text := items.Text(n); string(text) != "OK" {
			return m.tagged(m.names.ok, m.Bytes(text))
		}
		return m.tagged(m.names.ok, m.names.statusOK)
	case '-':
		return m.tagged(m.names.err, m.Bytes(items.Text(n)))
	case '(':
		return m.tagged(m.names.bigNumber, m.Bytes(items.Text(n)))
	case ',':
		number, _ := value.ParseNumber(items.Text(n))
		return m.tagged(m.names.double, value.Float(number))
	case '=':
		text := items.Text(n)
		fields := m.tagged(m.names.text, m.Bytes(text[len("txt:"):]))
		m.Set(m.Table(fields), m.names.format, m.Bytes(text[:len("txt")]))
		return m.tagged(m.names.verbatim, fields)
	case '*', '>':
		table := m.NewTable(int(n), 0)
		elements := table.Elements(int(n))
		for i := range elements {
			elements[i] = m.fromReply(items)
		}
		return table.Value()
	}
	return m.fromPairs(items, kind, int(n))
}

func (m *machine) fromPairs(items *resp.Items, kind byte, count int) vm.Value {
	table := m.NewTable(0, count)
	for range count {
		key, v := m.fromReply(items), value.True
		if kind != '~' {
			v = m.fromReply(items)
		}
		if vm.KeyFault(key) == "" {
			m.Set(table, key, v)
		}
	}
	switch kind {
	case '~':
		return m.tagged(m.names.set, table.Value())
	case '%':
		return m.tagged(m.names.fields, table.Value())
	}
	return m.fromReply(items) // Scripts do not see attributes.
}

package script

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

const (
	// maxResultDepth is where a result, which may contain itself, is cut off.
	maxResultDepth = 2000
	// workPerCheck is how many values of a result are looked at before it may be interrupted.
	workPerCheck = 4096

	errResultDepth = resp.Error("ERR reached lua stack limit")
)

// A resultWriter turns a script's result into a reply. It calls no metamethod, and makes no Lua value.
type resultWriter struct {
	*resp.Writer
	m    *machine
	end  resp.Mark
	work int
	// tooDeep stops all further descent, which for a table that holds itself twice would never end.
	tooDeep bool
	err     error
}

func (m *machine) writeResult(reply *resp.Writer, result vm.Value) error {
	w := resultWriter{Writer: reply, m: m, end: reply.Mark() + maxReplyBytes}
	w.value(result, 0)
	return w.err
}

func (m *machine) field(v, name vm.Value) vm.Value {
	if !v.Is(value.Table) {
		return value.Nil
	}
	return m.Table(v).Get(name)
}

func (m *machine) textField(v, name vm.Value) ([]byte, bool) {
	if text := m.field(v, name); text.Is(value.String) {
		return m.Text(text), true
	}
	return nil, false
}

func (w *resultWriter) value(v vm.Value, depth int) {
	if w.work++; w.work >= workPerCheck && w.err == nil {
		w.work = 0
		if err := w.m.host.Interruption(); err != nil {
			w.err = resp.Errorf("ERR %v", err)
		}
	}
	if w.Mark() > w.end {
		w.err = errReplyTooLarge
	}
	switch {
	case w.err != nil:
	case v.Is(value.String):
		w.Bulk(w.m.Text(v))
	case v.IsNumber():
		w.Int64(value.Truncate(v.Float()))
	case v.Is(value.Boolean) && w.m.reply.RESP3: // False is null unless the script has asked for RESP3.
		w.Bool(v.Truthy())
	case v == value.True:
		w.Flag(true)
	case !v.Is(value.Table):
		w.Null()
	case w.tooDeep || depth >= maxResultDepth:
		w.tooDeep = true
		w.Error(errResultDepth)
	case !w.m.Table(v).HasFields() || !w.typed(v, depth):
		w.array(w.m.Table(v), depth)
	}
}

// typed writes a table whose field names a type of reply, and reports whether it is one.
func (w *resultWriter) typed(table vm.Value, depth int) bool {
	m, names := w.m, &w.m.names
	verbatim := m.field(table, names.verbatim)
	format, hasFormat := m.textField(verbatim, names.format)
	if text, ok := m.textField(table, names.err); ok {
		w.Error(resp.Error(value.BeforeZero(text)))
	} else if m.field(table, names.ok) == names.statusOK {
		w.OK()
	} else if text, ok := m.textField(table, names.ok); ok {
		w.Status(string(value.BeforeZero(text)))
	} else if n := m.field(table, names.double); n.IsNumber() {
		w.Double(n.Float())
	} else if digits, ok := m.textField(table, names.bigNumber); ok {
		w.BigNumber([]byte(resp.OneLine(string(digits))))
	} else if text, ok := m.textField(verbatim, names.text); ok && hasFormat {
		w.Verbatim((string(value.BeforeZero(format[:min(len(format), 3)])) + "   ")[:3], string(text))
	} else if fields := m.field(table, names.fields); fields.Is(value.Table) {
		w.fields(m.Table(fields), true, depth)
	} else if members := m.field(table, names.set); members.Is(value.Table) {
		w.fields(m.Table(members), false, depth)
	} else {
		return false
	}
	return true
}

func (w *resultWriter) fields(table *vm.Table, withValues bool, depth int) {
	if w.work += table.Slots(); withValues {
		w.Map(table.Count())
	} else {
		w.Set(table.Count())
	}
	for key, v := range table.All() {
		if w.value(key, depth+1); withValues {
			w.value(v, depth+1)
		}
		if w.err != nil {
			return
		}
	}
}

// array ends at the first nil.
func (w *resultWriter) array(table *vm.Table, depth int) {
	count := 0
	for table.GetInt(count+1) != value.Nil {
		count++
	}
	w.Array(count)
	w.work += count
	for i := 0; i < count && w.err == nil; i++ {
		w.value(table.GetInt(i+1), depth+1)
	}
}

package script

import (
	"bytes"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/luavm"
	"github.com/holdfast-kv/holdfast/internal/number"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

const (
	// maxReplyBytes bounds a script's result, and the reply to each of its commands.
	maxReplyBytes = luavm.MaxStringBytes + 1<<20
	// maxResultDepth is where a result, which may contain itself, is cut off.
	maxResultDepth = 2000
	// valuesPerCheck is how many values of a result are written before it may be interrupted.
	valuesPerCheck = 4096

	errReplyTooLarge = resp.Error("ERR a reply in a script is limited to 513 MB")
	errResultDepth   = resp.Error("ERR reached lua stack limit")
)

// A replyReader turns a command's reply, which is well formed, into a Lua value.
type replyReader struct {
	luavm.Thread
	rest []byte
}

func readReply(t luavm.Thread, reply []byte) luavm.Value {
	t.Reserve(len(reply))
	r := replyReader{t, reply}
	return r.value()
}

var statusOK luavm.Value = luavm.String("OK")

func (r *replyReader) value() luavm.Value {
	r.Step()
	end := bytes.IndexByte(r.rest, '\r')
	kind, line := r.rest[0], r.rest[1:end]
	r.rest = r.rest[end+2:]
	switch kind {
	case '+':
		if string(line) == "OK" {
			return tagged("ok", statusOK)
		}
		return tagged("ok", luavm.String(line))
	case '-':
		return tagged("err", luavm.String(line))
	case '(':
		return tagged("big_number", luavm.String(line))
	case ',':
		n, _ := luavm.ParseNumber(string(line))
		return tagged("double", luavm.Number(n))
	case '#':
		return luavm.Bool(line[0] == 't')
	case '_':
		return luavm.Nil
	}
	n, _ := number.ParseInt(line)
	switch {
	case kind == ':':
		return luavm.Int(int(n))
	case n < 0:
		return luavm.Bool(false)
	case kind == '$':
		return r.text(int(n))
	case kind == '=':
		text := r.text(int(n))
		fields := tagged("string", text[len("txt:"):])
		fields.RawSetString("format", text[:len("txt")])
		return tagged("verbatim_string", fields)
	}
	return r.aggregate(kind, int(n))
}

func (r *replyReader) text(size int) luavm.String {
	text := luavm.String(r.rest[:size])
	r.rest = r.rest[size+2:]
	return text
}

func (r *replyReader) aggregate(kind byte, count int) luavm.Value {
	if kind == '*' || kind == '>' {
		table := luavm.NewTable(count, 0)
		for i := range count {
			table.RawSetInt(i+1, r.value())
		}
		return table
	}
	table := luavm.NewTable(0, count)
	for range count {
		key, v := r.value(), luavm.Value(luavm.Bool(true))
		if kind != '~' {
			v = r.value()
		}
		if luavm.KeyFault(key) == "" {
			luavm.Set(table, key, v)
		}
	}
	switch kind {
	case '~':
		return tagged("set", table)
	case '%':
		return tagged("map", table)
	}
	return r.value() // Scripts do not see attributes.
}

// A resultWriter turns a script's result into a reply. It calls no metamethod.
type resultWriter struct {
	*resp.Writer
	host Host
	// booleans says that the script asked for RESP3, in which false is not null.
	booleans bool
	end      resp.Mark
	values   int
	// tooDeep stops all further descent, which for a table that holds itself twice would never end.
	tooDeep bool
	err     error
}

func writeResult(reply *resp.Writer, result luavm.Value, booleans bool, host Host) error {
	w := resultWriter{Writer: reply, host: host, booleans: booleans, end: reply.Mark() + maxReplyBytes}
	w.value(result, 0)
	return w.err
}

func textField(v luavm.Value, name string) (string, bool) {
	if table, ok := v.(*luavm.Table); ok {
		text, ok := table.RawGetString(name).(luavm.String)
		return string(text), ok
	}
	return "", false
}

func firstCString(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

func (w *resultWriter) value(v luavm.Value, depth int) {
	if w.values++; w.values%valuesPerCheck == 0 && w.err == nil {
		w.err = w.host.Interruption()
	}
	if w.Mark() > w.end {
		w.err = errReplyTooLarge
	}
	if w.err != nil {
		return
	}
	switch v := v.(type) {
	case luavm.String:
		w.BulkString(string(v))
	case luavm.Number:
		w.Int64(luavm.Truncate(float64(v)))
	case luavm.Bool:
		if w.booleans {
			w.Bool(bool(v))
		} else if v {
			w.Flag(true)
		} else {
			w.Null()
		}
	case *luavm.Table:
		if w.tooDeep = w.tooDeep || depth >= maxResultDepth; w.tooDeep {
			w.Error(errResultDepth)
		} else if !w.typed(v, depth) {
			w.array(v, depth)
		}
	default:
		w.Null()
	}
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// typed writes a table whose field names a type of reply, and reports whether it is one.
func (w *resultWriter) typed(table *luavm.Table, depth int) bool {
	verbatim := table.RawGetString("verbatim_string")
	format, hasFormat := textField(verbatim, "format")
	if text, ok := textField(table, "err"); ok {
		w.Error(resp.Error(firstCString(text)))
	} else if text, ok := textField(table, "ok"); ok {
		w.Status(firstCString(text))
	} else if n, ok := table.RawGetString("double").(luavm.Number); ok {
		w.Double(float64(n))
	} else if digits, ok := textField(table, "big_number"); ok {
		w.BigNumber([]byte(lineBreaks.Replace(digits)))
	} else if text, ok := textField(verbatim, "string"); ok && hasFormat {
		w.Verbatim((firstCString(format) + "   ")[:3], text)
	} else if fields, ok := table.RawGetString("map").(*luavm.Table); ok {
		w.fields(fields, true, depth)
	} else if members, ok := table.RawGetString("set").(*luavm.Table); ok {
		w.fields(members, false, depth)
	} else {
		return false
	}
	return true
}

func (w *resultWriter) fields(table *luavm.Table, withValues bool, depth int) {
	count := 0
	for range luavm.Fields(table) {
		count++
	}
	if withValues {
		w.Map(count)
	} else {
		w.Set(count)
	}
	for key, v := range luavm.Fields(table) {
		if w.value(key, depth+1); withValues {
			w.value(v, depth+1)
		}
	}
}

// array ends at the first nil.
func (w *resultWriter) array(table *luavm.Table, depth int) {
	count := 0
	for luavm.GetInt(table, count+1) != luavm.Nil {
		count++
	}
	w.Array(count)
	for i := range count {
		w.value(luavm.GetInt(table, i+1), depth+1)
	}
}

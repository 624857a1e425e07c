package lib

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// The first bytes of MessagePack's forms. Sized forms follow each other in widths that double.
const (
	packFixMap, packFixArray, packFixString = 0x80, 0x90, 0xa0
	packNil, packFalse, packTrue            = 0xc0, 0xc2, 0xc3
	packFloat32, packFloat64                = 0xca, 0xcb
	packUint8, packInt8, packString8        = 0xcc, 0xd0, 0xd9
	packArray16, packMap16                  = 0xdc, 0xde
	packNegativeFixInt                      = 0xe0

	// packDepth is the nesting at which cmsgpack writes nil for a table.
	packDepth = 16
)

func newMessagePack(s *vm.State) *vm.Table {
	table := s.NewLibrary(library{
		"pack":         packValues,
		"unpack":       func(t *thread) int { return unpackValues(t, 0, 0) },
		"unpack_one":   func(t *thread) int { return unpackValues(t, 1, t.IntOr(2, 0)) },
		"unpack_limit": func(t *thread) int { return unpackValues(t, t.IntArg(2), t.IntOr(3, 0)) },
	})
	s.SetNamed(table, "_NAME", s.String("cmsgpack"))
	s.SetNamed(table, "_VERSION", s.String("lua-cmsgpack 0.4.0"))
	return table
}

type packer struct {
	vm.Buffer
	t *thread
}

func packValues(t *thread) int {
	if t.Count() == 0 {
		t.BadArgument(0, "MessagePack pack needs input.")
	}
	p := packer{t.NewBuffer(), t}
	for n := 1; n <= t.Count(); n++ {
		p.value(t.Arg(n), 0)
	}
	return t.Return(p.Value())
}

func (p *packer) tagged(tag byte, n uint64, size int) {
	p.AddByte(tag)
	addInteger(p.Buffer, n, size, bigEndian)
}

// sized writes the narrowest form that holds n. The form with the first tag has so many bytes.
func (p *packer) sized(tag byte, n uint64, size int) {
	for ; size < 8 && n>>(8*size) != 0; size *= 2 {
		tag++
	}
	p.tagged(tag, n, size)
}

func (p *packer) header(fixTag byte, fixLimit int, tag byte, size, length int) {
	if length < fixLimit {
		p.AddByte(fixTag | byte(length))
	} else {
		p.sized(tag, uint64(length), size)
	}
}

func (p *packer) value(v vm.Value, depth int) {
	switch p.t.Step(); {
	case v.Is(value.String):
		text := p.t.Text(v)
		p.header(packFixString, 32, packString8, 1, len(text))
		p.Add(text)
	case v.IsNumber():
		p.number(v.Float())
	case v == value.True:
		p.AddByte(packTrue)
	case v == value.False:
		p.AddByte(packFalse)
	case v.Is(value.Table):
		p.table(p.t.Table(v), depth)
	default:
		p.AddByte(packNil)
	}
}

func (p *packer) number(n float64) {
	switch whole := value.Truncate(n); {
	case float64(whole) != n && float64(float32(n)) == n:
		p.tagged(packFloat32, uint64(math.Float32bits(float32(n))), 4)
	case float64(whole) != n:
		p.tagged(packFloat64, math.Float64bits(n), 8)
	case whole >= -32 && whole < 128:
		p.AddByte(byte(whole))
	case whole > 0:
		p.sized(packUint8, uint64(whole), 1)
	default:
		tag, size := byte(packInt8), 1
		for ; whole>>(8*size-1) != -1; size *= 2 {
			tag++
		}
		p.tagged(tag, uint64(whole), size)
	}
}

func (p *packer) table(table *vm.Table, depth int) {
	if depth == packDepth {
		p.AddByte(packNil)
		return
	}
	if length, last, isList := listShape(p.t, table); isList && float64(length) == last {
		p.header(packFixArray, 16, packArray16, 2, length)
		for i := range length {
			p.value(table.GetInt(i+1), depth+1)
		}
		return
	}
	count := table.Count()
	p.header(packFixMap, 16, packMap16, 2, count)
	for key, v := range table.All() {
		p.value(key, depth+1)
		p.value(v, depth+1)
	}
}

type unpacker struct {
	*thread
	rest []byte
}

// unpackValues returns all values if limit and offset are zero. Otherwise it
// returns the offset after those that it read, or -1 at the end, and then those.
func unpackValues(t *thread, limit, offset int) int {
	data, all := t.TextArg(1), limit == 0 && offset == 0
	if offset < 0 || limit < 0 {
		t.Fail("Invalid request to unpack with offset of %d and limit of %d.", offset, len(data))
	}
	if offset > len(data) {
		t.Fail("Start offset %d greater than input length %d.", offset, len(data))
	}
	t.SetCount(1)
	t.Push(value.Int(-1))
	u, count := unpacker{t, data[offset:]}, 0
	for ; len(u.rest) > 0 && (all || count < limit); count++ {
		if count >= vm.MaxResults-1 {
			t.Fail("stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
		}
		t.Push(u.value(0))
	}
	if all {
		return count
	}
	if len(u.rest) > 0 {
		t.Args(2)[0] = value.Int(len(data) - len(u.rest))
	}
	return 1 + count
}

func (u *unpacker) take(size int) (taken []byte) {
	if size > len(u.rest) {
		u.Fail("Missing bytes in input.")
	}
	taken, u.rest = u.rest[:size], u.rest[size:]
	return taken
}

func (u *unpacker) unsigned(size int) uint64 { return readInteger(u.take(size), bigEndian) }

func (u *unpacker) value(depth int) vm.Value {
	if u.Step(); depth > maxNesting {
		u.Fail("stack overflow (the input is nested too deeply)")
	}
	switch tag := int(u.take(1)[0]); {
	case tag < packFixMap || tag >= packNegativeFixInt:
		return value.Int(int(int8(tag)))
	case tag < packFixArray:
		return u.fields(tag-packFixMap, depth)
	case tag < packFixString:
		return u.elements(tag-packFixArray, depth)
	case tag < packNil:
		return u.Bytes(u.take(tag - packFixString))
	case tag == packNil:
		return value.Nil
	case tag == packFalse || tag == packTrue:
		return value.Bool(tag == packTrue)
	case tag == packFloat32:
		return value.Foreign(float64(math.Float32frombits(uint32(u.unsigned(4)))))
	case tag == packFloat64:
		return value.Foreign(math.Float64frombits(u.unsigned(8)))
	case tag >= packUint8 && tag < packInt8:
		// cmsgpack reads the widest form as signed.
		return value.Int(int(u.unsigned(1 << (tag - packUint8))))
	case tag >= packInt8 && tag < packInt8+4:
		size := 1 << (tag - packInt8)
		return value.Int(signExtend(u.unsigned(size), size))
	case tag >= packMap16:
		return u.fields(int(u.unsigned(2<<(tag-packMap16))), depth)
	case tag >= packArray16:
		return u.elements(int(u.unsigned(2<<(tag-packArray16))), depth)
	case tag >= packString8:
		return u.Bytes(u.take(int(u.unsigned(1 << (tag - packString8)))))
	}
	u.Fail("Bad data format in input.")
	return value.Nil
}

// elements lets the table grow as Redis's does, since that decides its length if some are nil.
func (u *unpacker) elements(count, depth int) vm.Value {
	table := u.NewTable(min(count, 1), 0)
	for i := range count {
		u.SetInt(table, i+1, u.value(depth+1))
	}
	return table.Value()
}

// maxTrustedCount bounds the room that a header gets before its fields have been seen.
const maxTrustedCount = 16

func (u *unpacker) fields(count, depth int) vm.Value {
	table := u.NewTable(0, min(count, maxTrustedCount))
	for range count {
		key, v := u.value(depth+1), u.value(depth+1)
		u.Set(table, u.CheckKey(key), v)
	}
	return table.Value()
}

package rdbio

import (
	"errors"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A Sequence reads the next element of a collection into a buffer. It reports
// false at the end, and after an error. Numbers come as their decimal text.
type Sequence func(buffer *[]byte) (element []byte, ok bool)

// A Container is one of the ways in which RDB lays out a sequence.
type Container func(d *Decoder) Sequence

// FromContainer returns the reader that fills a value from a container.
func FromContainer(open Container, fill func(d *Decoder, next Sequence, v *keyspace.Value)) Reader {
	return func(d *Decoder, v *keyspace.Value) { fill(d, open(d), v) }
}

// Required reads an element that must be there, such as a field's value.
func (d *Decoder) Required(next Sequence, buffer *[]byte) []byte {
	element, ok := next(buffer)
	if !ok {
		d.Fail("an entry is incomplete")
	}
	return element
}

// Plain is a count, and then so many groups of strings.
func Plain(groupSize int) Container {
	return func(d *Decoder) Sequence {
		groups, within := d.Length(), 0
		return func(buffer *[]byte) ([]byte, bool) {
			if groups == 0 {
				return nil, false
			}
			if within++; within == groupSize {
				groups, within = groups-1, 0
			}
			return d.String(buffer), d.Err == nil
		}
	}
}

// packedEnd ends a listpack, a ziplist and a zipmap.
const packedEnd = 0xFF

// nested reads a string, and returns a decoder for its contents.
func (d *Decoder) nested() *Decoder { return &Decoder{window: d.String(&d.packed)} }

// untilEnd returns the sequence of the entries in p, which must fill it up to its
// end mark. entry gets each one's first byte, and appends its element to dst.
func (d *Decoder) untilEnd(name string, p *Decoder, entry func(first byte, dst []byte) []byte) Sequence {
	return func(buffer *[]byte) ([]byte, bool) {
		first := p.Byte()
		if first != packedEnd {
			*buffer = entry(first, (*buffer)[:0])
		}
		if p.Err != nil || first == packedEnd && p.used != len(p.window) {
			d.Fail("a %s is damaged at its byte %d", name, p.used)
		}
		return *buffer, first != packedEnd && d.Err == nil
	}
}

var errBadEntry = errors.New("bad entry")

// appendInt reads a little-endian number of size bytes, and appends its text.
func (d *Decoder) appendInt(dst []byte, size int) []byte {
	return strconv.AppendInt(dst, Signed(d.Uint(size), 8*size), 10)
}

// Listpack is the container that a ListpackReader reads.
func Listpack(d *Decoder) Sequence {
	r := OpenListpack(d)
	return func(buffer *[]byte) ([]byte, bool) {
		text, n, ok := r.Next()
		if text == nil && ok {
			*buffer = strconv.AppendInt((*buffer)[:0], n, 10)
		} else {
			*buffer = append((*buffer)[:0], text...)
		}
		return *buffer, ok
	}
}

// Ziplist is its size in 4 bytes, the last entry's offset in 4, a count in 2,
// and entries that each start with the size of the one before.
func Ziplist(d *Decoder) Sequence {
	p := d.nested()
	if size, _ := p.Uint(4), p.Uint(6); size != uint64(len(p.window)) {
		p.Err = errBadEntry
	}
	intSizes := map[byte]int{0xFE: 1, 0xC0: 2, 0xF0: 3, 0xD0: 4, 0xE0: 8}
	return d.untilEnd("ziplist", p, func(previousSize byte, dst []byte) []byte {
		if previousSize == 0xFE {
			p.Uint(4)
		}
		switch form := p.Byte(); {
		case form <= length32:
			return p.Raw(dst, int(p.lengthAfter(form)))
		case 0xF1 <= form && form <= 0xFD:
			return strconv.AppendInt(dst, int64(form-0xF1), 10)
		case intSizes[form] != 0:
			return p.appendInt(dst, intSizes[form])
		}
		p.Err = errBadEntry
		return dst
	})
}

// Zipmap is a count in one byte, and then fields and values. A value has spare
// bytes after it, and their number before it.
func Zipmap(d *Decoder) Sequence {
	p, isValue := d.nested(), true
	p.Byte()
	return d.untilEnd("zipmap", p, func(first byte, dst []byte) []byte {
		size, spare := int(first), 0
		if first == 0xFE {
			size = int(p.Uint(4))
		}
		if isValue = !isValue; isValue {
			spare = int(p.Byte())
		}
		dst = p.Raw(dst, size)
		return p.Raw(dst, spare)[:len(dst)]
	})
}

// Intset is the width of its numbers in 4 bytes, their count in 4, and the numbers.
func Intset(d *Decoder) Sequence {
	p := d.nested()
	width, count := p.Uint(4), p.Uint(4)
	if width != 2 && width != 4 && width != 8 || width*count+8 != uint64(len(p.window)) {
		d.Fail("an intset is damaged")
	}
	return func(buffer *[]byte) ([]byte, bool) {
		if d.Err != nil || p.used == len(p.window) {
			return nil, false
		}
		*buffer = p.appendInt((*buffer)[:0], int(width))
		return *buffer, true
	}
}

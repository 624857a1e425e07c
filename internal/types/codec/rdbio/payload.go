package rdbio

import (
	"encoding/binary"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// FooterBytes end a DUMP payload: two of version and eight of checksum.
const FooterBytes = 2 + 8

// maxKeptBytes bounds the buffers of an Encoder or a Decoder that serves another payload.
const maxKeptBytes = 64 << 10

var (
	encoders = sync.Pool{New: func() any { return new(Encoder) }}
	decoders = sync.Pool{New: func() any { return new(Decoder) }}
)

// AppendPayload appends the DUMP payload of a value, which has this form.
func (f Form) AppendPayload(dst []byte, v *keyspace.Value) []byte {
	e := encoders.Get().(*Encoder)
	e.pending = append(dst, byte(f.Code))
	f.Write(e, v)
	dst = AppendFooter(e.pending, len(dst), f.Version)
	if *e = (Encoder{Listpack: e.Listpack}); cap(e.Listpack.packed) <= maxKeptBytes {
		encoders.Put(e)
	}
	return dst
}

// AppendFooter ends the payload that begins at start.
func AppendFooter(dst []byte, start, version int) []byte {
	dst = binary.LittleEndian.AppendUint16(dst, uint16(version))
	return binary.LittleEndian.AppendUint64(dst, Checksum(0, dst[start:]))
}

// OpenPayload returns a decoder for a DUMP payload, unless its version or checksum is wrong.
func OpenPayload(payload []byte) (d *Decoder, ok bool) {
	end := len(payload) - FooterBytes
	if end < 0 {
		return nil, false
	}
	version := int(binary.LittleEndian.Uint16(payload[end:]))
	if !IsKnownVersion(version) || binary.LittleEndian.Uint64(payload[end+2:]) != Checksum(0, payload[:end+2]) {
		return nil, false
	}
	d = decoders.Get().(*Decoder)
	d.window, d.Version = payload[:end], version
	return d, true
}

// ClosePayload ends the use of a decoder from OpenPayload, and of its buffers, so that another can have them.
func ClosePayload(d *Decoder) {
	if *d = (Decoder{First: d.First, Second: d.Second, packed: d.packed}); cap(d.First)+cap(d.Second)+cap(d.packed) <= maxKeptBytes {
		decoders.Put(d)
	}
}

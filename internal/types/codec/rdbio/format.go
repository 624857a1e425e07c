// Package rdbio reads and writes the parts that RDB makes a value of: lengths, strings,
// Redis's packed containers and the fields of a module's type. It knows no type of value.
//
// It trusts no length in its input: memory grows only with the bytes that really arrive.
package rdbio

import (
	"github.com/holdfast-kv/holdfast/internal/base/vector"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

const (
	// BaseVersion is read by every Redis since 7.0 and by every Valkey.
	BaseVersion = 10
	// FieldDeadlineVersion, of Redis 7.4, is the first with deadlines on hash fields.
	FieldDeadlineVersion = 12
	newestRedisVersion   = 14
	// ValkeyVersion is Valkey 9's. Its type codes part from Redis's after 21.
	ValkeyVersion = 80
)

// IsKnownVersion reports whether this release reads a version of the format.
func IsKnownVersion(version int) bool {
	return 1 <= version && version <= newestRedisVersion || version == ValkeyVersion
}

// OpAux starts a name and a text, which a reader that does not know the name passes over.
const OpAux = 250

// A Code names a value's type and its encoding.
type Code byte

// A Form is how one value is written, and the oldest version that has it.
type Form struct {
	Code    Code
	Version int
	Write   func(e *Encoder, v *keyspace.Value)
}

// A Reader fills v, which is empty and of its kind. It reports faults with d.Fail.
type Reader func(d *Decoder, v *keyspace.Value)

// Readers holds a type's Reader for each of its codes.
type Readers map[Code]Reader

// The first two bits of a length say how it goes on.
const (
	length6       = 0x00
	length14      = 0x40
	length32      = 0x80
	length64      = 0x81
	stringInt8    = 0xC0
	stringInt16   = 0xC1
	stringInt32   = 0xC2
	stringLZF     = 0xC3
	lengthTagMask = 0xC0
)

var jones = vector.NewCRC64(0x95AC9329AC4BC9B5)

// Checksum continues a CRC-64/Jones.
func Checksum(sum uint64, data []byte) uint64 { return jones.Update(sum, data) }

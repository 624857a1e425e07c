package rdb

import "github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"

// This file has what Redis and Valkey save about features that Holdfast lacks.

// opForeign starts what modules have attached to the next key in Redis, and a move of slots
// that is under way in Valkey.
const opForeign = 243

// codeArray is the type of Redis's AR commands.
const codeArray rdbio.Code = 28

func readForeign(d *rdbio.Decoder) {
	if d.Version == rdbio.ValkeyVersion {
		skipSlotImport(d)
		return
	}
	for classes := d.Length(); classes > 0 && d.Err == nil; classes-- {
		// A class has a name of four letters, a version of five bits, and three flags.
		const mayIgnore, nameShift = 1, 8
		class := d.Uint(4)
		if class&mayIgnore == 0 {
			d.Fail("what the module class %q attached to a key cannot be held", rdbio.ModuleName(class >> nameShift << 40)[:4])
		}
		skipModuleFields(d)
	}
}

// skipSlotImport passes over the name of a move and its ranges. The keys that have come so
// far are among the others, and if the move fails, the server's log deletes them.
func skipSlotImport(d *rdbio.Decoder) {
	d.String(&d.First)
	for ranges := d.Length(); ranges > 0 && d.Err == nil; ranges-- {
		d.SkipLengths(2)
	}
}

func skipModuleFields(d *rdbio.Decoder) {
	const signed, unsigned, single, double = 1, 2, 3, 4
	for tag := d.Length(); tag != rdbio.TagEnd && d.Err == nil; tag = d.Length() {
		switch tag {
		case signed, unsigned:
			d.Length()
		case single:
			d.Uint(4)
		case double:
			d.Uint(8)
		case rdbio.TagString:
			d.String(&d.First)
		default:
			d.Fail("a module's data has a field of kind %d", tag)
		}
	}
}

func refuseType(d *rdbio.Decoder, code rdbio.Code) {
	if code == codeArray && d.Version != rdbio.ValkeyVersion {
		d.Fail("Holdfast lacks Redis's array type")
	} else {
		d.Fail("type %d is not one that this release reads", code)
	}
}

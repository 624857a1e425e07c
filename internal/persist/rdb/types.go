package rdb

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// A reader reads one encoding of a kind of value.
type reader struct {
	kind keyspace.Kind
	read rdbio.Reader
}

// readers holds the types' readers by code, and moduleReaders by a module's id without its version.
var readers, moduleReaders = indexReaders()

func indexReaders() (byCode [256]reader, byModule map[uint64]reader) {
	byModule = map[uint64]reader{}
	for kind, t := range types.All() {
		for code, read := range t.Readers() {
			switch {
			case code == rdbio.CodeModule:
				byModule[rdbio.ModuleID(t.Name(), 0)] = reader{kind, read}
			case byCode[code].read != nil:
				panic("rdb: " + t.Name() + " reads a code of another type")
			default:
				byCode[code] = reader{kind, read}
			}
		}
	}
	return byCode, byModule
}

// readValue reads a value of any type into v.
func readValue(d *rdbio.Decoder, code rdbio.Code, v *keyspace.Value) {
	r := readers[code]
	if code == rdbio.CodeModule {
		var id uint64
		id, d.ModuleVersion = rdbio.SplitModuleID(d.Length())
		if r = moduleReaders[id]; r.read == nil {
			refuseModule(d, id)
			return
		}
	}
	if r.read == nil {
		refuseType(d, code)
		return
	}
	v.Reset(r.kind, 0)
	r.read(d, v)
}

func refuseModule(d *rdbio.Decoder, id uint64) {
	d.Fail("the data of the module type %q cannot be held", rdbio.ModuleName(id))
}

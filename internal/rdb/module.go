package rdb

const typeModule typeCode = 7

// moduleLetters spells the name in a module type's id: nine letters of six bits,
// followed by ten bits of version.
const moduleLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

func moduleName(id uint64) string {
	var name [9]byte
	for i := range name {
		name[i] = moduleLetters[id>>(58-6*i)&63]
	}
	return string(name[:])
}

func (d *decoder) refuseModule() {
	d.fail("the data of the module type %q cannot be held", moduleName(d.length()))
}

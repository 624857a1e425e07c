package hll

const (
	registerBits = 6
	registerMask = 1<<registerBits - 1
	denseBytes   = registerCount * registerBits / 8
)

// denseRegisters packs four registers into each three bytes, lowest bits first.
type denseRegisters []byte

func (d denseRegisters) four(group int) uint32 {
	b := d[3*group : 3*group+3]
	return uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16
}

func (d denseRegisters) raise(index int, value uint8) (changed bool) {
	group, shift := index/4, index%4*registerBits
	four := d.four(group)
	old := uint8(four>>shift) & registerMask
	if value <= old {
		return false
	}
	four += uint32(value-old) << shift
	d[3*group], d[3*group+1], d[3*group+2] = byte(four), byte(four>>8), byte(four>>16)
	return true
}

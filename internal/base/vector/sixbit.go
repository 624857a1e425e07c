package vector

import "encoding/binary"

// RaiseToPacked raises each of some values to its like in packed, which has four
// values in each three bytes, lowest bits first. The values are below 64, and
// their number is a multiple of 8.
func RaiseToPacked(values, packed []byte) {
	packed = packed[:len(values)/4*3]
	n := whole(len(values), hasVectors)
	if n > 0 {
		raiseBlocks(values[:n], packed)
	}
	raisePlain(values[n:], packed[n/4*3:])
}

// raisePlain takes eight values at a time, as the bytes of one word.
func raisePlain(values, packed []byte) {
	const tops = 0x8080808080808080
	for ; len(values) >= 8 && len(packed) >= 6; values, packed = values[8:], packed[6:] {
		word := uint64(binary.LittleEndian.Uint32(packed)) | uint64(binary.LittleEndian.Uint16(packed[4:]))<<32
		word = word&0xFFFFFF | word>>24<<32
		word = word&0x00000FFF00000FFF | word&0x00FFF00000FFF000<<4
		theirs, ours := word&0x003F003F003F003F|word&0x0FC00FC00FC00FC0<<2, binary.LittleEndian.Uint64(values)
		keep := ((ours | tops) - theirs) & tops >> 7 * 0xFF
		binary.LittleEndian.PutUint64(values, ours&keep|theirs&^keep)
	}
}

// Pack writes values as RaiseToPacked reads them.
func Pack(values, packed []byte) {
	packed = packed[:len(values)/4*3]
	n := whole(len(values), hasVectors)
	if n > 0 {
		packBlocks(values[:n], packed)
	}
	packPlain(values[n:], packed[n/4*3:])
}

func packPlain(values, packed []byte) {
	for ; len(values) >= 4 && len(packed) >= 3; values, packed = values[4:], packed[3:] {
		packed[0], packed[1], packed[2] = values[0]|values[1]<<6, values[1]>>2|values[2]<<4, values[2]>>4|values[3]<<2
	}
}

package vector

import "encoding/binary"

// A CRC64 is a checksum that takes the lowest bit first, and is inverted at neither end.
// The standard library's has fast tables only for its own two polynomials.
type CRC64 struct {
	// tables[n] has the checksum of each byte when n zeros follow it.
	tables [8][256]uint64
	// factors move the two halves of 16 bytes on by a block, in a carry-less product.
	factors [2]uint64
}

// NewCRC64 takes a polynomial with its bits reversed, as hash/crc64 does.
func NewCRC64(polynomial uint64) *CRC64 {
	shifted := func(n uint64, bits int) uint64 {
		for range bits {
			n = n>>1 ^ polynomial*(n&1)
		}
		return n
	}
	// A product of reversed numbers comes out shifted by one bit already.
	const one = 1 << 63
	c := &CRC64{factors: [2]uint64{shifted(one, 8*blockBytes+63), shifted(one, 8*blockBytes-1)}}
	for b := range 256 {
		sum := uint64(b)
		for n := range c.tables {
			sum = shifted(sum, 8)
			c.tables[n][b] = sum
		}
	}
	return c
}

// Update continues a checksum.
func (c *CRC64) Update(sum uint64, data []byte) uint64 {
	n := whole(len(data), hasCarrylessProduct)
	if n <= blockBytes {
		return c.updatePlain(sum, data)
	}
	// The blocks fold into one that has the same checksum.
	folded := [blockBytes]byte(data)
	binary.LittleEndian.PutUint64(folded[:], binary.LittleEndian.Uint64(data)^sum)
	foldBlocks(&folded, data[blockBytes:n], &c.factors)
	return c.updatePlain(c.updatePlain(0, folded[:]), data[n:])
}

func (c *CRC64) updatePlain(sum uint64, data []byte) uint64 {
	t := &c.tables
	for ; len(data) >= 8; data = data[8:] {
		sum ^= binary.LittleEndian.Uint64(data)
		sum = t[7][byte(sum)] ^ t[6][byte(sum>>8)] ^ t[5][byte(sum>>16)] ^ t[4][byte(sum>>24)] ^
			t[3][byte(sum>>32)] ^ t[2][byte(sum>>40)] ^ t[1][byte(sum>>48)] ^ t[0][sum>>56]
	}
	for _, b := range data {
		sum = t[0][byte(sum)^b] ^ sum>>8
	}
	return sum
}

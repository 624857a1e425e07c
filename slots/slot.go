// Package slots maps keys to the 16384 hash slots of Redis Cluster, and holds
// ranges and sets of slots. It is pure, and imports nothing else of Holdfast.
package slots

import (
	"bytes"
	"fmt"
	"strconv"
)

// Count is the number of hash slots.
const Count = 16384

// A Slot is a number below Count.
type Slot uint16

// Of returns the slot of a key.
func Of(key []byte) Slot {
	return Slot(crc16(hashTag(key)) % Count)
}

// Parse reads a slot's decimal number.
func Parse(text string) (Slot, error) {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || n >= Count {
		return 0, fmt.Errorf("%q is not a slot from 0 to %d", text, Count-1)
	}
	return Slot(n), nil
}

// hashTag returns what stands between the first "{" and the next "}", or the
// whole key if that is absent or empty.
func hashTag(key []byte) []byte {
	open := bytes.IndexByte(key, '{')
	if open < 0 {
		return key
	}
	tag := key[open+1:]
	if length := bytes.IndexByte(tag, '}'); length > 0 {
		return tag[:length]
	}
	return key
}

// crcTables[n][b] is the CRC-16/XMODEM of byte b followed by n zero bytes.
var crcTables = func() (tables [8][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range tables {
			for range 8 {
				crc = crc<<1 ^ polynomial*(crc>>15)
			}
			tables[n][b] = crc
		}
	}
	return tables
}()

// crc16 takes eight bytes a step, so that the table loads overlap.
func crc16(data []byte) uint16 {
	t := &crcTables
	var crc uint16
	for ; len(data) >= 8; data = data[8:] {
		crc = t[7][data[0]^byte(crc>>8)] ^ t[6][data[1]^byte(crc)] ^ t[5][data[2]] ^ t[4][data[3]] ^
			t[3][data[4]] ^ t[2][data[5]] ^ t[1][data[6]] ^ t[0][data[7]]
	}
	for _, b := range data {
		crc = crc<<8 ^ t[0][b^byte(crc>>8)]
	}
	return crc
}

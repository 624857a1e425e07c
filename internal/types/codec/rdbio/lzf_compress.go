package rdbio

import "encoding/binary"

const (
	// Shorter strings are not worth compressing, and a reader may hold longer ones whole, twice.
	minCompressedBytes = 21
	maxCompressedBytes = 64 << 20

	maxLiterals  = 32
	maxDistance  = 8192
	maxRepeat    = 264
	lzfTableBits = 13
)

// A compressor remembers where it last saw each run of four bytes. Places in an earlier
// string do no harm, as every candidate is compared.
type compressor struct {
	seen   [1 << lzfTableBits]uint32
	output []byte
}

// compress returns text in the form that decompress reads, or nil if that saves too little.
// The result is valid until the next call.
func (c *compressor) compress(text []byte) []byte {
	rest := c.findRepeats(text)
	if !savesEnough(len(c.output)+len(rest)+len(rest)/maxLiterals, len(text)) {
		return nil
	}
	c.output = appendLiterals(c.output, rest)
	return c.output
}

// savesEnough allows for the two lengths and the marker, which take up to eleven bytes where one length took five.
func savesEnough(compressedSize, size int) bool { return compressedSize+6 < size }

// compressRun is compress for a part of a string, whether or not that saves anything.
func (c *compressor) compressRun(run []byte) []byte {
	rest := c.findRepeats(run)
	c.output = appendLiterals(c.output, rest)
	return c.output
}

// findRepeats puts text into output up to the end of its last repeat, and returns the rest.
func (c *compressor) findRepeats(text []byte) (rest []byte) {
	out, literals := c.output[:0], 0
	// The search speeds up while it finds nothing, so random data costs little.
	for at := 0; at+4 <= len(text); {
		word := binary.LittleEndian.Uint32(text[at:])
		slot := &c.seen[word*2654435761>>(32-lzfTableBits)]
		from := int(*slot)
		*slot = uint32(at)
		if from >= at || at-from > maxDistance || binary.LittleEndian.Uint32(text[from:]) != word {
			at += 1 + (at-literals)>>4
			continue
		}
		length := 4
		for limit := min(len(text)-at, maxRepeat); length < limit && text[from+length] == text[at+length]; {
			length++
		}
		out = appendRepeat(appendLiterals(out, text[literals:at]), at-from, length)
		at += length
		literals = at
	}
	c.output = out
	return text[literals:]
}

func appendLiterals(out, literals []byte) []byte {
	for len(literals) > 0 {
		n := min(len(literals), maxLiterals)
		out, literals = append(append(out, byte(n-1)), literals[:n]...), literals[n:]
	}
	return out
}

func appendRepeat(out []byte, distance, length int) []byte {
	high, low, count := byte((distance-1)>>8), byte(distance-1), length-2
	if count < 7 {
		return append(out, byte(count)<<5|high, low)
	}
	return append(out, 7<<5|high, byte(count-7), low)
}

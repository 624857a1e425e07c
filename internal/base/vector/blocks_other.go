//go:build !amd64 && !arm64

package vector

// The plain twins do all the work here, so nothing calls the functions below.
const hasVectors, hasCarrylessProduct = false, false

var (
	onesCountBlocks                              func(data []byte) int
	andBlocks, orBlocks, xorBlocks, andNotBlocks func(dst, a, b []byte)
	raiseBlocks, packBlocks                      func(values, packed []byte)
	foldBlocks                                   func(folded *[blockBytes]byte, data []byte, factors *[2]uint64)
)

//go:build amd64 || arm64

package vector

import "golang.org/x/sys/cpu"

var (
	hasVectors          = cpu.X86.HasAVX2 || cpu.ARM64.HasASIMD
	hasCarrylessProduct = cpu.X86.HasAVX2 && cpu.X86.HasPCLMULQDQ || cpu.ARM64.HasPMULL
)

// The first slice of each of these has one or more whole blocks. The others are long enough to match.

//go:noescape
func onesCountBlocks(data []byte) int

//go:noescape
func andBlocks(dst, a, b []byte)

//go:noescape
func orBlocks(dst, a, b []byte)

//go:noescape
func xorBlocks(dst, a, b []byte)

//go:noescape
func andNotBlocks(dst, a, b []byte)

//go:noescape
func raiseBlocks(values, packed []byte)

//go:noescape
func packBlocks(values, packed []byte)

//go:noescape
func foldBlocks(folded *[blockBytes]byte, data []byte, factors *[2]uint64)

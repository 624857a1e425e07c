// Package vector runs loops over bytes with AVX2 or NEON, where the processor has them.
// Assembly takes the whole blocks of an input, and its plain twin takes the rest.
package vector

// blockBytes is what each loop in assembly takes in one turn.
const blockBytes = 64

// whole returns how many of so many bytes go to assembly.
func whole(bytes int, supported bool) int {
	if !supported {
		return 0
	}
	return bytes &^ (blockBytes - 1)
}

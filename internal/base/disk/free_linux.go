package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// FreeRange gives a part of a file back to the disk. It then reads as zeros.
func FreeRange(file *os.File, from, to int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, from, to-from)
}

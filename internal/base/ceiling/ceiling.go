// Package ceiling finds how much memory the operating system lets this process take.
// Package config divides that.
package ceiling

import (
	"fmt"
	"math"
	"os"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// An rlimit counts what is mapped, and memory is mapped ahead of its use: by the slabs 34 MB
// at a time, and by Go's heap 4 MB at a time, out of 64 MB of address space.
const (
	// SlabsAheadBytes is the slabs' part of that.
	SlabsAheadBytes   = 34 << 20
	dataAheadBytes    = SlabsAheadBytes + 4<<20
	addressAheadBytes = SlabsAheadBytes + 64<<20
	// leastBytes keeps a ceiling from reading as none.
	leastBytes = 16 << 20
)

// A Ceiling is the lowest of the limits on a process's memory.
type Ceiling struct {
	// Bytes is zero if no limit is known.
	Bytes  int64
	Source string
	// MappedBytes is what the rlimits allow, or zero. They count pages that were given back too.
	MappedBytes int64
}

func (c *Ceiling) lower(bytes int64, source string) {
	if bytes > 0 && (c.Bytes == 0 || bytes < c.Bytes) {
		c.Bytes, c.Source = bytes, source
	}
}

// MachineBytes returns the machine's memory, or zero if that is unknown.
func MachineBytes() int64 {
	bytes, _ := memlimit.FromSystem() // It is zero on an error.
	return int64(bytes)
}

// Shared returns the limit that this process shares with its children.
func Shared() (c Ceiling) {
	c.lower(MachineBytes(), "the machine's memory")
	if bytes, err := memlimit.FromCgroup(); err == nil {
		c.lower(int64(bytes), "the cgroup's limit")
	}
	return c
}

// Find returns this process's ceiling. It leaves out what is mapped already, so it is for the start.
func Find() Ceiling {
	c := Shared()
	if bytes, source := Mappable(); source != "" {
		c.MappedBytes = max(bytes, leastBytes)
		c.lower(c.MappedBytes, source)
	}
	return c
}

// Mappable returns how much more the tighter rlimit lets the process use now, which may be
// negative, and its name. The name is empty if there is no such limit.
func Mappable() (bytes int64, source string) {
	var addressPages, dataPages, other int64
	text, _ := os.ReadFile("/proc/self/statm") // Without it nothing is left out.
	_, _ = fmt.Sscan(string(text), &addressPages, &other, &other, &other, &other, &dataPages)
	consider := func(resource int, name string, pages, aheadBytes int64) {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) != nil || limit.Cur >= math.MaxInt64 {
			return
		}
		if left := int64(limit.Cur) - pages*int64(os.Getpagesize()) - aheadBytes; source == "" || left < bytes {
			bytes, source = left, name
		}
	}
	consider(syscall.RLIMIT_DATA, "ulimit -d", dataPages, dataAheadBytes)
	consider(syscall.RLIMIT_AS, "ulimit -v", addressPages, addressAheadBytes)
	return bytes, source
}

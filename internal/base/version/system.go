package version

import (
	"sync"

	"golang.org/x/sys/unix"
)

// OperatingSystem is in the words of uname, such as "Linux 6.1.0 x86_64".
var OperatingSystem = sync.OnceValue(func() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only for bad arguments.
	return unix.ByteSliceToString(name.Sysname[:]) + " " + unix.ByteSliceToString(name.Release[:]) + " " + unix.ByteSliceToString(name.Machine[:])
})

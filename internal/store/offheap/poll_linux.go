package offheap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// PollNow collects the events of an epoll instance without waiting, and like ReadNow does
// not tell the scheduler.
func PollNow(descriptor uintptr, events []unix.EpollEvent) int {
	count, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, descriptor, uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(count)
}

// RingNow adds one to an eventfd in the same way, and reports whether that worked.
func RingNow(descriptor uintptr) bool {
	one := uint64(1)
	_, _, errno := unix.RawSyscall(unix.SYS_WRITE, descriptor, uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
	return errno == 0
}

// AcceptNow accepts a socket that never blocks in the same way, and fills peer with its sockaddr.
func AcceptNow(listener uintptr, peer []byte) (descriptor uintptr, errno unix.Errno) {
	length := uint32(len(peer))
	descriptor, _, errno = unix.RawSyscall6(unix.SYS_ACCEPT4, listener, uintptr(unsafe.Pointer(&peer[0])), uintptr(unsafe.Pointer(&length)),
		unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	return descriptor, errno
}

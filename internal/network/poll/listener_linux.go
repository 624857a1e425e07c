//go:build !portable

package poll

import (
	"encoding/binary"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// A Listener accepts sockets. One goroutine calls Accept.
type Listener struct {
	bound Bound
	// file is a second descriptor for bound, since a net.Listener does not let others wait on its own.
	file   *os.File
	raw    syscall.RawConn
	closed atomic.Bool
	isTCP  bool
	// A new socket inherits its options from the listener, which spares it five system calls.
	// keepAlive is what the listener has, and outdated says that waiting sockets may lack that.
	keepAlive time.Duration
	outdated  bool
}

// NewListener takes over a listener, and closes it if that fails.
func NewListener(bound Bound) (*Listener, error) {
	file, err := bound.File()
	if err != nil {
		bound.Close()
		return nil, err
	}
	l := &Listener{bound: bound, file: file, keepAlive: -1}
	_, l.isTCP = bound.(*net.TCPListener)
	l.raw, _ = file.SyscallConn() // It fails only for a nil file.
	return l, nil
}

// Close makes Accept return net.ErrClosed.
func (l *Listener) Close() {
	l.closed.Store(true)
	l.file.Close()
	l.bound.Close()
}

// Accept waits for a client. keepAlive returns the time after which TCP probes a silent one, or zero.
func (l *Listener) Accept(keepAlive func() time.Duration) (*Socket, error) {
	var descriptor uintptr
	var failure syscall.Errno
	var peer [unix.SizeofSockaddrInet6]byte
	err := l.raw.Read(func(listener uintptr) (done bool) {
		if wanted := keepAlive(); l.isTCP && wanted != l.keepAlive {
			l.keepAlive, l.outdated = wanted, true
			setOptions(int(listener), wanted)
		}
		for failure = unix.EINTR; failure == unix.EINTR || failure == unix.ECONNABORTED; {
			descriptor, failure = offheap.AcceptNow(listener, peer[:])
		}
		l.outdated = l.outdated && failure != unix.EAGAIN
		return failure != unix.EAGAIN
	})
	switch {
	case err != nil && l.closed.Load():
		return nil, net.ErrClosed
	case err != nil:
		return nil, err
	case failure != 0:
		return nil, os.NewSyscallError("accept4", failure)
	case l.outdated:
		setOptions(int(descriptor), l.keepAlive)
	}
	return &Socket{descriptor: descriptor, remote: addrOf(parseSockaddr(peer[:]))}, nil
}

// setOptions ignores errors, because a socket that fails here fails its first read too.
func setOptions(descriptor int, keepAlive time.Duration) {
	const longest = 1<<15 - 1 // Linux refuses more seconds.
	seconds := func(d time.Duration) int { return int(min((d+time.Second-1)/time.Second, longest)) }
	_ = unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	_ = unix.SetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_KEEPALIVE, min(seconds(keepAlive), 1))
	if keepAlive > 0 {
		_ = unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds(keepAlive))
		_ = unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, seconds(keepAlive/keepAliveProbes))
		_ = unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, keepAliveProbes)
	}
}

func parseSockaddr(raw []byte) unix.Sockaddr {
	switch port := int(binary.BigEndian.Uint16(raw[2:])); binary.NativeEndian.Uint16(raw) {
	case unix.AF_INET:
		return &unix.SockaddrInet4{Port: port, Addr: [4]byte(raw[4:])}
	case unix.AF_INET6:
		return &unix.SockaddrInet6{Port: port, Addr: [16]byte(raw[8:]), ZoneId: binary.NativeEndian.Uint32(raw[24:])}
	}
	return nil
}

func addrOf(name unix.Sockaddr) net.Addr {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return &net.TCPAddr{IP: name.Addr[:], Port: name.Port}
	case *unix.SockaddrInet6:
		addr := &net.TCPAddr{IP: name.Addr[:], Port: name.Port}
		if name.ZoneId != 0 {
			addr.Zone = strconv.Itoa(int(name.ZoneId))
		}
		return addr
	}
	return &net.UnixAddr{Net: "unix"}
}

package poll_test

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

func TestEachSocketHasTheKeepAliveOfItsTimeAndNoDelay(t *testing.T) {
	listener := must(poll.NewListener(must(net.Listen("tcp", "127.0.0.1:0")).(poll.Bound)))
	defer listener.Close()
	for _, seconds := range []int{300, 300, 300, 7, 7, 0, 0, 60} {
		// Every other client comes while Accept waits, so that its socket only inherits.
		dialed := make(chan net.Conn, 1)
		for _, delay := range []time.Duration{0, 2 * time.Millisecond} {
			time.AfterFunc(delay, func() { dialed <- must(net.Dial("tcp", listener.Addr().String())) })
			socket := must(listener.Accept(func() time.Duration { return time.Duration(seconds) * time.Second }))
			client := <-dialed
			option := func(level, name int) int { return must(unix.GetsockoptInt(socket.Descriptor(), level, name)) }
			idle := option(unix.SOL_SOCKET, unix.SO_KEEPALIVE) * option(unix.IPPROTO_TCP, unix.TCP_KEEPIDLE)
			if idle != seconds || option(unix.IPPROTO_TCP, unix.TCP_NODELAY) == 0 {
				t.Errorf("with %d seconds, a socket has %d, or delays its writes", seconds, idle)
			}
			if socket.RemoteAddr().String() != client.LocalAddr().String() || socket.LocalAddr().String() != client.RemoteAddr().String() {
				t.Errorf("the socket goes from %v to %v", socket.LocalAddr(), socket.RemoteAddr())
			}
			socket.Close()
			client.Close()
		}
	}
}

package cli

import (
	"fmt"
	"net"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// checkPorts keeps up from mistaking another cluster on its ports for its own.
func (l layout) checkPorts() error {
	for i := range l.members() {
		for _, port := range []int{l.Port + i, l.Port + i + topology.BusOffset} {
			if _, err := tryPort(port); err != nil {
				return fmt.Errorf("%w\nStop the program that has that port, or choose another --port", err)
			}
		}
	}
	return nil
}

// tryPort listens on a port for a moment, and returns it. For 0, the system chooses one.
func tryPort(port int) (int, error) {
	socket, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return 0, err
	}
	return socket.Addr().(*net.TCPAddr).Port, socket.Close()
}

// isMembers reports whether a node or a sentinel is to listen on a port.
func (l layout) isMembers(port int) bool {
	among := func(first int) bool { return first != 0 && first <= port && port < first+l.members() }
	return among(l.Port) || among(l.Port+topology.BusOffset) || among(l.metricsPort)
}

// proxyPorts returns the proxy's port, and that of its metrics or 0. Each follows those of the
// members if it can. Nothing stores them, so one that is taken need not keep the group from starting.
func (l layout) proxyPorts() (port, metricsPort int, err error) {
	choose := func(wanted int) (int, error) {
		if _, err := tryPort(wanted); err == nil && wanted != port && !l.isMembers(wanted) {
			return wanted, nil
		}
		return tryPort(0)
	}
	if l.proxyPort == 0 {
		port, err = choose(l.Port + l.members())
	} else if port, err = tryPort(l.proxyPort); err != nil {
		err = fmt.Errorf("%w\nStop the program that has that port, or choose another --proxy-port", err)
	}
	if err == nil && l.metricsPort != 0 {
		metricsPort, err = choose(l.metricsPort + l.members())
	}
	return port, metricsPort, err
}

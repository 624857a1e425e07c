// Package freeport finds ports on loopback for processes that listen on a port
// and on its control port.
package freeport

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/control"
)

// Both ports stay below 32768, where the OS starts to pick source ports, so that
// no outgoing connection takes one while its process is being restarted.
const (
	lowest   = 12000
	highest  = 21999
	attempts = 1000
)

// Reserve returns a port that is free, as is its control port. No other call, in
// any process, returns it before release is called.
func Reserve() (port int, release func(), err error) {
	for range attempts {
		port := lowest + rand.IntN(highest-lowest+1)
		// The UDP port of the same number shows the reservation to other processes.
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		release := func() { _ = claim.Close() }
		if isFree(port) && isFree(port+control.BusOffset) {
			return port, release, nil
		}
		release()
	}
	return 0, nil, errors.New("found no free port on loopback")
}

// For reserves a port until the end of a test.
func For(t interface {
	Cleanup(func())
	Fatal(...any)
}) int {
	port, release, err := Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return port
}

func isFree(port int) bool {
	socket, err := net.Listen("tcp", loopback(port))
	return err == nil && socket.Close() == nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

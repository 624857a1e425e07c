// Package pace keeps background work from starving the connections.
//
// While every core has a goroutine to run, Go looks at the sockets only every 10 ms.
// runtime.Gosched does not change that, and on an idle node a short sleep lasts a
// millisecond. So the work waits on a pipe that it has just made readable, and comes
// back from the network poller together with the clients that are ready.
package pace

import (
	"os"
	"syscall"
	"time"
)

// TurnLength is how long work goes on before the clients get a turn.
const TurnLength = 250 * time.Microsecond

// A Pacer belongs to one goroutine. The zero Pacer is ready for use.
type Pacer struct {
	turnBegan time.Time
}

// Pace lets the clients run if the turn is over. The caller holds no lock that they need.
func (p *Pacer) Pace() {
	if time.Since(p.turnBegan) < TurnLength {
		return
	}
	if !p.turnBegan.IsZero() {
		GiveWay()
	}
	p.turnBegan = time.Now()
}

// GiveWay lets the clients run now.
func GiveWay() { turnstile.pass() }

// turnstile is empty between passes, which its read lock puts in a row. It is opened at
// the start, so that it is there when descriptors run out.
var turnstile = openPipe()

type pipe struct {
	readEnd  syscall.RawConn
	writeEnd *os.File
}

func openPipe() pipe {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		panic("pace: " + err.Error())
	}
	raw, _ := readEnd.SyscallConn() // It fails only for a nil file.
	return pipe{raw, writeEnd}
}

func (p pipe) pass() {
	var token [1]byte
	sent := false
	_ = p.readEnd.Read(func(descriptor uintptr) (done bool) { // The pipe is never closed.
		if !sent {
			_, err := p.writeEnd.Write(token[:])
			sent = true
			return err != nil
		}
		_, _ = syscall.Read(int(descriptor), token[:]) // The token is there.
		return true
	})
}

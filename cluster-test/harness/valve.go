package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
)

// slowest is the longest that a Slow link holds back one read.
const slowest = 250 * time.Millisecond

// valves is the medium that puts a valve before each process: a TCP relay that can harm what it carries.
type valves struct {
	t       testing.TB
	ctx     context.Context
	running sync.WaitGroup

	// mu guards the fields below, and goes with changed.
	mu       sync.Mutex
	changed  *sync.Cond
	bySource map[string]*Process
	harms    map[link]Harm
}

func newValves(t testing.TB) *valves {
	ctx, cancel := context.WithCancel(context.Background())
	x := &valves{t: t, ctx: ctx, bySource: map[string]*Process{}}
	x.changed = sync.NewCond(&x.mu)
	t.Cleanup(func() {
		cancel()
		x.running.Wait()
	})
	return x
}

func (x *valves) enforce(harms map[link]Harm) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.harms = harms
	x.changed.Broadcast()
}

// pass waits until a link carries something, and reports whether the connection survives.
// dialed says that the link's sender made it.
func (x *valves) pass(l link, dialed bool) bool {
	x.mu.Lock()
	for x.harms[l] == Silence {
		x.changed.Wait()
	}
	harm := x.harms[l]
	x.mu.Unlock()
	if harm == Slow {
		time.Sleep(rand.N(slowest))
	}
	return harm != Reset && (harm != Undialable || !dialed)
}

func (x *valves) attach(p *Process) {
	x.mu.Lock()
	x.bySource[p.sourceIP] = p
	x.mu.Unlock()
	p.publicPort = freeport.For(x.t)
	for _, offset := range []int{0, topology.BusOffset} {
		socket, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", p.publicPort+offset))
		if err != nil {
			x.t.Fatal(err)
		}
		context.AfterFunc(x.ctx, func() { socket.Close() })
		target := fmt.Sprint("127.0.0.1:", p.port+offset)
		x.running.Go(func() {
			for {
				conn, err := socket.Accept()
				if err != nil {
					return
				}
				x.running.Go(func() { x.relay(conn, p, target) })
			}
		})
	}
}

func (x *valves) relay(front net.Conn, to *Process, target string) {
	defer front.Close()
	x.mu.Lock()
	from := x.bySource[front.RemoteAddr().(*net.TCPAddr).IP.String()]
	x.mu.Unlock()
	if !x.pass(link{from, to}, true) {
		return
	}
	back, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	closeBoth := func() {
		front.Close()
		back.Close()
	}
	defer context.AfterFunc(x.ctx, closeBoth)()
	var answers sync.WaitGroup
	answers.Go(func() {
		x.copy(link{to, from}, false, back, front)
		closeBoth()
	})
	x.copy(link{from, to}, true, front, back)
	closeBoth()
	answers.Wait()
}

func (x *valves) copy(l link, dialed bool, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := from.Read(buffer)
		if !x.pass(l, dialed) {
			return
		}
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

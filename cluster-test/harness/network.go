package harness

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/freeport"
)

// A Network is the proxies through which the processes of a group reach each
// other. A link that is cut carries nothing, not even a close, and its sockets
// stay open; once healed it delivers what was sent, as TCP would. The test's own
// clients are never cut off.
type Network struct {
	t       testing.TB
	ctx     context.Context
	running sync.WaitGroup

	// mu guards the fields below, and goes with changed.
	mu        sync.Mutex
	changed   *sync.Cond
	processes []*Process
	cut       map[link]bool
}

// A link joins two processes, named by their source addresses.
type link struct{ from, to string }

func newNetwork(t testing.TB) *Network {
	socket, err := net.Listen("tcp", "127.0.1.1:0")
	if err != nil {
		t.Skipf("the proxies tell processes apart by addresses in 127.0.1.0/24, which this machine lacks: %v", err)
	}
	socket.Close()
	ctx, cancel := context.WithCancel(context.Background())
	n := &Network{t: t, ctx: ctx, cut: map[link]bool{}}
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(func() {
		cancel()
		n.Heal()
		n.running.Wait()
	})
	return n
}

// Cut stops all traffic between a process and some others.
func (n *Network) Cut(p *Process, others ...*Process) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, other := range others {
		n.cut[link{p.sourceIP, other.sourceIP}] = true
		n.cut[link{other.sourceIP, p.sourceIP}] = true
	}
}

// Isolate cuts a process off from all the others.
func (n *Network) Isolate(p *Process) { n.Cut(p, n.processes...) }

// Heal mends every link.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cut)
	n.changed.Broadcast()
}

func (n *Network) awaitOpen(l link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cut[l] {
		n.changed.Wait()
	}
}

func (n *Network) attach(p *Process) {
	n.processes = append(n.processes, p)
	p.sourceIP, p.publicPort = fmt.Sprint("127.0.1.", len(n.processes)), freeport.For(n.t)
	for _, offset := range []int{0, control.BusOffset} {
		socket, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", p.publicPort+offset))
		if err != nil {
			n.t.Fatal(err)
		}
		context.AfterFunc(n.ctx, func() { socket.Close() })
		to, target := p.sourceIP, fmt.Sprint("127.0.0.1:", p.port+offset)
		n.running.Go(func() {
			for {
				conn, err := socket.Accept()
				if err != nil {
					return
				}
				n.running.Go(func() { n.relay(conn, to, target) })
			}
		})
	}
}

func (n *Network) relay(front net.Conn, to, target string) {
	defer front.Close()
	l := link{from: front.RemoteAddr().(*net.TCPAddr).IP.String(), to: to}
	n.awaitOpen(l)
	back, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	closeBoth := func() {
		front.Close()
		back.Close()
	}
	defer context.AfterFunc(n.ctx, closeBoth)()
	var directions sync.WaitGroup
	for _, ends := range [][2]net.Conn{{front, back}, {back, front}} {
		directions.Go(func() {
			defer closeBoth()
			n.copy(l, ends[0], ends[1])
		})
	}
	directions.Wait()
}

func (n *Network) copy(l link, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := from.Read(buffer)
		n.awaitOpen(l)
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

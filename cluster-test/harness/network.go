package harness

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
)

// A Harm is what happens to the traffic from one process to another.
type Harm int

// Of several harms on one link, the last of these prevails.
const (
	// Slow delays the traffic: a valve holds it back, and a firewall drops some of its packets.
	Slow Harm = iota + 1
	// Undialable breaks the connections that the sender made, and spares those that it accepted. It needs valves.
	Undialable
	// Reset breaks each connection that carries any.
	Reset
	// Silence carries nothing, not even a close, and leaves the sockets open. Once it
	// ends, what was sent is delivered.
	Silence
)

// A Network is the links between the processes of a group. The test's own clients are never cut off.
type Network struct {
	t      testing.TB
	medium medium

	// mu guards the fields below, and orders the calls of medium.enforce.
	mu        sync.Mutex
	processes []*Process
	rules     []*rule
}

// A medium carries a Network's traffic.
type medium interface {
	attach(*Process)
	// enforce replaces the harms in force.
	enforce(map[link]Harm)
}

// A link is one direction between two processes.
type link struct{ from, to *Process }

type rule struct {
	harm     Harm
	from, to []*Process
}

func newNetwork(t testing.TB, medium medium) *Network {
	socket, err := net.Listen("tcp", "127.0.1.1:0")
	if err != nil {
		t.Skipf("processes are told apart by addresses in 127.0.1.0/24, which this machine lacks: %v", err)
	}
	socket.Close()
	n := &Network{t: t, medium: medium}
	t.Cleanup(n.Heal)
	return n
}

func (n *Network) attach(p *Process) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.processes = append(n.processes, p)
	p.sourceIP = fmt.Sprint("127.0.1.", len(n.processes))
	n.medium.attach(p)
}

// OneWay harms the traffic from some processes to others, until mend or Heal is called.
func (n *Network) OneWay(harm Harm, from, to []*Process) (mend func()) {
	return n.add(&rule{harm, from, to})
}

// Between harms the traffic between two sides, in both directions.
func (n *Network) Between(harm Harm, side, other []*Process) (mend func()) {
	return n.add(&rule{harm, side, other}, &rule{harm, other, side})
}

// Cut stops all traffic between a process and some others.
func (n *Network) Cut(p *Process, others ...*Process) { n.Between(Silence, []*Process{p}, others) }

// Isolate cuts a process off from all the others.
func (n *Network) Isolate(p *Process) { n.Cut(p, n.processes...) }

// Heal mends every link.
func (n *Network) Heal() { n.change(func() { n.rules = nil }) }

func (n *Network) add(rules ...*rule) (remove func()) {
	n.change(func() { n.rules = append(n.rules, rules...) })
	return func() {
		n.change(func() { n.rules = slices.DeleteFunc(n.rules, func(r *rule) bool { return slices.Contains(rules, r) }) })
	}
}

func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	harms := map[link]Harm{}
	for _, r := range n.rules {
		for _, from := range r.from {
			for _, to := range r.to {
				if from != to {
					harms[link{from, to}] = max(harms[link{from, to}], r.harm)
				}
			}
		}
	}
	n.medium.enforce(harms)
}

// Package history holds what workloads record and checkers judge.
package history

import (
	"fmt"
	"strings"
	"time"
)

// A Workload is a kind of use, with its own keys and its own checker.
type Workload string

// The workloads.
const (
	Register Workload = "register"
	Counter  Workload = "counter"
	Set      Workload = "set"
	Lock     Workload = "lock"
	// MultiBank makes its transfers in MULTI, and LuaBank in a script.
	MultiBank Workload = "multi-bank"
	LuaBank   Workload = "lua-bank"
	Queue     Workload = "queue"
	// Pipeline is a register with one client, whose operations overlap and must keep their order.
	Pipeline Workload = "pipeline"
	// Watch is a counter that is read and written back under WATCH.
	Watch Workload = "watch"
	// Scan walks through keys or members that never change.
	Scan    Workload = "scan"
	Channel Workload = "channel"
)

// These workloads have a key in each of some places, which are on several shards.
const (
	CrossBank  Workload = "cross-bank"
	CrossQueue Workload = "cross-queue"
	CrossWatch Workload = "cross-watch"
	// Twins is a counter with a copy in each place.
	Twins Workload = "twins"
	// Pops has a list in each place. The Arg of a Push, and the Arg and the Value of a Pop, are Placed. A Read gets all lists.
	Pops Workload = "pops"
	// Renames has a string in some places. The Args of Write and Rename are Placed. A Read gets all strings.
	Renames Workload = "renames"
	// Stairs are the numbers from 1 on, which go to one place after another. A Write sends those up
	// to its Arg. A Read gets the highest of each place, in the order of its Placed Arg.
	Stairs Workload = "stairs"
)

// Places is how many they have. A CrossBank has an account in each.
const Places = Accounts

// Placed is some places, and perhaps a text for them.
type Placed struct {
	Places []int
	Text   string
}

func (p Placed) String() string {
	var digits []byte
	for _, place := range p.Places {
		digits = append(digits, byte('0'+place))
	}
	return string(digits) + ":" + p.Text
}

// ParsePlaced undoes Placed.String.
func ParsePlaced(text string) (p Placed) {
	digits, rest, _ := strings.Cut(text, ":")
	for _, digit := range digits {
		p.Places = append(p.Places, int(digit-'0'))
	}
	p.Text = rest
	return p
}

// A Route is how a client reaches the group.
type Route string

const (
	// Direct clients find the masters themselves.
	Direct Route = ""
	// LivingProxy runs through all faults. Only its links are harmed.
	LivingProxy Route = "living proxy"
	// SecondProxy is also killed, frozen and stopped.
	SecondProxy Route = "second proxy"
)

// Workloads lists those that must make progress on a route. crossing says that the group is a cluster with proxies.
func (r Route) Workloads(crossing bool) []Workload {
	plain, across := []Workload{Register, Counter, Set, Lock, MultiBank, LuaBank, Queue}, []Workload{Twins}
	switch r {
	case LivingProxy:
		plain, across = append(plain, Pipeline, Watch, Scan, Channel), append(across, CrossBank, CrossQueue, CrossWatch, Pops, Renames, Stairs)
	case SecondProxy:
		plain, across = []Workload{Counter}, append(across, CrossBank, Stairs)
	}
	if crossing {
		return append(plain, across...)
	}
	return plain
}

// Scanned is how many elements a Scan has.
const Scanned = 200

// A Verb is what an operation asks for.
type Verb string

// The verbs. Each Arg that is written is unique, but for a lock's owner.
const (
	// Read gets the Value of a register, a counter or a lock, and a bank's balances as Values.
	Read Verb = "read"
	// Write puts Arg in a register. Swap also gets the old Value.
	Write Verb = "write"
	Swap  Verb = "swap"
	// Delete empties a register, and gets the old Value.
	Delete Verb = "delete"
	// Increment gets a counter's new Value.
	Increment Verb = "increment"
	// Add puts Arg in a set. Has gets the Value "1" if it is there.
	Add Verb = "add"
	Has Verb = "has"
	// Acquire takes a free lock for Arg, and gets its old holder as Value. Release frees it
	// if Arg holds it, and then gets "1".
	Acquire Verb = "acquire"
	Release Verb = "release"
	// Transfer makes the Payment in Arg, and gets "1" unless that would pass the overdraft.
	Transfer Verb = "transfer"
	// Push appends Arg to a queue. Pop gets its head as Value, and Move also appends that to the journal.
	Push Verb = "push"
	Pop  Verb = "pop"
	Move Verb = "move"
	// Survey gets the Values of a set, a bank or a queue, and the Journal of the last two, at one instant.
	// It also gets the Values of a whole scan.
	Survey Verb = "survey"
	// Rename carries a string from one place to another, and gets "1" if there was one.
	Rename Verb = "rename"
	// Publish sends Arg to a channel.
	Publish Verb = "publish"
	// Listen is subscribed from its Call to its Return, and gets the messages as Values. It is Unknown if it was closed.
	Listen Verb = "listen"
)

// Writes reports whether the verb may change anything.
func (v Verb) Writes() bool { return v != Read && v != Has && v != Survey && v != Listen }

// An Outcome is what the client learnt.
type Outcome string

const (
	// Done took effect between its call and its return.
	Done Outcome = "done"
	// Refused got an error that tells clients to try again or elsewhere, and must have no effect.
	Refused Outcome = "refused"
	// Unknown got no reply, and may take effect at any later time, or never.
	Unknown Outcome = "unknown"
	// Unexpected got a reply that no fault excuses.
	Unexpected Outcome = "unexpected"
)

// An Op is one request, which was sent once.
type Op struct {
	Workload Workload `json:"workload"`
	Client   int      `json:"client"`
	Route    Route    `json:"route,omitempty"`
	Node     string   `json:"node"`
	Verb     Verb     `json:"verb"`
	Key      string   `json:"key"`
	Arg      string   `json:"arg,omitempty"`
	// Call and Return count from the start of the run.
	Call    time.Duration `json:"call"`
	Return  time.Duration `json:"return"`
	Outcome Outcome       `json:"outcome"`
	Error   string        `json:"error,omitempty"`
	// Value is empty for a nil reply.
	Value   string   `json:"value,omitempty"`
	Values  []string `json:"values,omitempty"`
	Journal []string `json:"journal,omitempty"`
}

func (op Op) String() string {
	return fmt.Sprintf("%s(%s) of client %d at %s from %.3fs to %.3fs: %s %s%s",
		op.Verb, op.Arg, op.Client, op.Node, op.Call.Seconds(), op.Return.Seconds(), op.Outcome, op.Value, op.Error)
}

// A bank's accounts start at 0. Only a LuaBank keeps to the overdraft.
const (
	Accounts  = 4
	Overdraft = 20
)

// A Payment is the Arg of a Transfer, and its entry in the journal.
type Payment struct {
	From, To, Amount int
	ID               string
}

func (p Payment) String() string { return fmt.Sprintf("%d %d %d %s", p.From, p.To, p.Amount, p.ID) }

// ParsePayment undoes Payment.String.
func ParsePayment(text string) (p Payment, err error) {
	_, err = fmt.Sscan(text, &p.From, &p.To, &p.Amount, &p.ID)
	return p, err
}

// An Event is something that was done to the group, on the clock of the operations.
type Event struct {
	What       string
	Begin, End time.Duration
}

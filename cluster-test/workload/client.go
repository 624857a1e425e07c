package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// refusals are the errors that faults may cause.
var refusals = []string{"MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "NOREPLICAS", "MISCONF", "READONLY", "LOADING", "UNBLOCKED"}

// loyalPatience outlasts any round's faults.
const loyalPatience = 20 * time.Second

// A client uses one key, or some of one slot. It sends each request once.
type client struct {
	mix      *Mix
	id       int
	workload history.Workload
	key      string
	route    history.Route
	// round ends when the client is to stop.
	round context.Context
	// spread says that its keys may be in any slots of the first shard. db is the database that it has selected.
	spread bool
	db     int
	// places has the hash tags of an object on several shards.
	places []string
	// A loyal client stays with its master until that sends it away or refuses its
	// connection. Others look elsewhere as soon as it is slow or in doubt.
	loyal  bool
	random *rand.Rand

	// master is where the next request goes, or empty if that is to be found out.
	master string
	conns  map[string]*conn
	made   int
}

// unique returns a text that no other call in the run does.
func (c *client) unique() string {
	c.made++
	return fmt.Sprint(c.id, ".", c.made)
}

func (c *client) patience() time.Duration {
	if c.loyal {
		return loyalPatience
	}
	return c.mix.target.Patience
}

// do records one request, whose result is the last command's reply. parse may be nil.
// If no master can be found, nothing is sent or recorded.
func (c *client) do(verb history.Verb, arg string, parse func(*history.Op, reply), commands ...command) history.Op {
	if c.route != history.Direct {
		return c.doByProxy(verb, arg, parse, commands)
	}
	op := c.send(verb, arg, parse, commands)
	// An ASK holds for that request alone.
	if words := strings.Fields(op.Error); op.Outcome == history.Refused && len(words) == 3 && words[0] == "ASK" {
		c.master = words[2]
		defer func(owner string) { c.master = owner }(op.Node)
		return c.send(verb, arg, parse, append([]command{{"ASKING"}}, commands...))
	}
	return op
}

func (c *client) send(verb history.Verb, arg string, parse func(*history.Op, reply), commands []command) history.Op {
	op, conn := c.newOp(verb, arg), c.connect()
	if conn == nil {
		return op
	}
	op.Node, op.Call = c.master, c.mix.Now()
	replies, err := conn.exchange(c.patience(), commands...)
	op.Return = c.mix.Now()
	if err != nil {
		op.Outcome, op.Error = history.Unknown, err.Error()
		c.doubt()
	} else if op.Outcome, op.Error = judge(replies); op.Outcome != history.Done {
		c.heed(op.Error)
	} else {
		takeResult(&op, parse, replies[len(replies)-1])
	}
	c.mix.record(op)
	return op
}

func (c *client) newOp(verb history.Verb, arg string) history.Op {
	return history.Op{Workload: c.workload, Client: c.id, Route: c.route, Verb: verb, Key: c.key, Arg: arg, Outcome: history.Refused}
}

func takeResult(op *history.Op, parse func(*history.Op, reply), result reply) {
	if parse != nil {
		parse(op, result)
	} else {
		op.Value = result.Text
	}
}

// judge finds the first error, which in a transaction is the cause of the rest.
func judge(replies []reply) (history.Outcome, string) {
	last := replies[len(replies)-1]
	all := slices.Concat(replies, last.Elements)
	first := slices.IndexFunc(all, isError)
	if first < 0 {
		return history.Done, ""
	}
	text := all[first].Text
	code, _, _ := strings.Cut(strings.TrimPrefix(text, "EXECABORT Transaction discarded because of: "), " ")
	if isError(last) && slices.Contains(refusals, code) {
		return history.Refused, text
	}
	return history.Unexpected, text
}

func (c *client) heed(refusal string) {
	switch words := strings.Fields(refusal); words[0] {
	case "MOVED":
		c.master = words[2]
	case "ASK", "TRYAGAIN":
	default:
		c.doubt()
	}
}

func (c *client) doubt() {
	if c.hangUp(c.master); !c.loyal {
		c.master = ""
	}
}

// connect returns a connection to what may be the master, or nil. A cluster's node
// redirects. Elsewhere, as Sentinel's protocol asks, a new connection checks the role.
func (c *client) connect() *conn {
	if c.master == "" {
		c.master = c.locate()
	}
	if conn := c.conns[c.master]; conn != nil || c.master == "" {
		return conn
	}
	if c.mix.target.Cluster {
		if conn := c.open(c.master); conn != nil {
			return conn
		}
	} else if role := c.ask(c.master, command{"ROLE"}); len(role) > 0 && role[0] == "master" {
		return c.conns[c.master]
	}
	c.hangUp(c.master)
	c.master = ""
	return nil
}

func (c *client) locate() string {
	target := c.mix.target
	if target.Cluster {
		return target.Nodes[c.random.IntN(len(target.Nodes))]
	}
	sentinel := target.Sentinels[c.random.IntN(len(target.Sentinels))]
	return strings.Join(c.ask(sentinel, command{"SENTINEL", "GET-MASTER-ADDR-BY-NAME", target.Name}), ":")
}

// ask returns the array that a process answers, or nil.
func (c *client) ask(addr string, question command) []string {
	conn := c.open(addr)
	if conn == nil {
		return nil
	}
	replies, err := conn.exchange(c.mix.target.Patience, question)
	if err != nil {
		c.hangUp(addr)
		return nil
	}
	return texts(replies[0])
}

func (c *client) open(addr string) *conn {
	if c.conns[addr] == nil {
		conn, err := dial(addr, c.mix.target)
		if err != nil {
			return nil
		}
		c.conns[addr] = conn
	}
	return c.conns[addr]
}

func (c *client) hangUp(addr string) {
	if conn := c.conns[addr]; conn != nil {
		_ = conn.socket.Close()
		delete(c.conns, addr)
	}
}

func (c *client) close() {
	for addr := range c.conns {
		c.hangUp(addr)
	}
}

package sim

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/slots"
)

// A verb is a kind of command that goes through a proxy.
type verb int

const (
	get verb = iota
	put
	// putIfEven changes nothing unless its key has had an even number of writes, and pop blocks until that is odd.
	putIfEven
	pop
	selectDB
	watch
	unwatch
	multi
	execute
	discard
	// getAll and putAll are on all keys, as KEYS and FLUSHALL are.
	getAll
	putAll
	publish
	subscribe
	// These have two keys. move writes both if the first is odd, and popEither blocks until it can write the first that is.
	getBoth
	putBoth
	watchBoth
	move
	popEither
)

var verbs = [...]struct {
	name  string
	keyed bool
	session.Command
}{
	get:       {"get", true, session.Command{Joins: session.OnOneShard}},
	put:       {"put", true, session.Command{Writes: true, Joins: session.OnOneShard}},
	putIfEven: {"put-if-even", true, session.Command{Writes: true, Joins: session.OnOneShard}},
	pop:       {"pop", true, session.Command{Role: session.Waits, Writes: true}},
	selectDB:  {"select", false, session.Command{Role: session.Stateful}},
	watch:     {"watch", true, session.Command{Role: session.Watches}},
	unwatch:   {"unwatch", false, session.Command{Role: session.Unwatches}},
	multi:     {"multi", false, session.Command{Role: session.Begins}},
	execute:   {"exec", false, session.Command{Role: session.Executes, Writes: true}},
	discard:   {"discard", false, session.Command{Role: session.Discards}},
	getAll:    {"get-all", false, session.Command{Reach: session.AllSlots}},
	putAll:    {"put-all", false, session.Command{Reach: session.AllSlots, Writes: true}},
	publish:   {"publish", false, session.Command{Reach: session.FirstShard, Writes: true}},
	subscribe: {"subscribe", false, session.Command{Reach: session.AllShards, Role: session.Subscribes}},
	getBoth:   {"get-both", true, session.Command{Joins: session.InPieces}},
	putBoth:   {"put-both", true, session.Command{Writes: true, Joins: session.InPieces}},
	watchBoth: {"watch-both", true, session.Command{Role: session.Watches}},
	move:      {"move", true, session.Command{Writes: true}},
	popEither: {"pop-either", true, session.Command{Role: session.Waits, Writes: true}},
}

// traffic numbers all that goes through proxies, so that numbers can stand for it on a link.
type traffic struct {
	requests   []*request
	executions []*execution
	jobs       []*job
	shares     []share
	sessions   session.ID
	// hugeAt is when a board last had to leave out a message.
	hugeAt time.Duration
}

// A request is one command of a user.
type request struct {
	number int
	verb   verb
	key    key
	// second differs from key.
	second key
	sentAt time.Duration
	// padding makes its reply large.
	padding int
	// huge makes its message too large for a board.
	huge bool
	fate
}

func (r *request) String() string {
	if r.verb >= getBoth {
		return fmt.Sprintf("r%d(%s %v %v)", r.number, verbs[r.verb].name, r.key, r.second)
	} else if verbs[r.verb].keyed {
		return fmt.Sprintf("r%d(%s %v)", r.number, verbs[r.verb].name, r.key)
	}
	return fmt.Sprintf("r%d(%s)", r.number, verbs[r.verb].name)
}

// chains reports whether it may run while earlier writes owe their receipt.
func (r *request) chains() bool { return r.verb <= putIfEven && r.padding == 0 }

func (r *request) keys() keySet {
	if r.verb >= getBoth {
		return 1<<r.key | 1<<r.second
	} else if verbs[r.verb].keyed {
		return 1 << r.key
	}
	return 0
}

func (r *request) slots() (found []slots.Slot) {
	for k := range r.keys().all {
		found = append(found, k.slot())
	}
	return found
}

// effectsOn returns the keys that a pop or a move writes.
func (r *request) effectsOn(values *data) keySet {
	switch first := values[r.key].len()%2 == 1; {
	case first && r.verb == move:
		return r.keys()
	case first:
		return 1 << r.key
	case r.verb == popEither && values[r.second].len()%2 == 1:
		return 1 << r.second
	}
	return 0
}

func (r *request) text() []byte { return binary.BigEndian.AppendUint32(nil, uint32(r.number)) }

func (w *world) requestsIn(text []byte) (requests []*request) {
	for number := range slices.Chunk(text, 4) {
		requests = append(requests, w.traffic.requests[binary.BigEndian.Uint32(number)])
	}
	return requests
}

// An execution is one time that a master has run a request. They are numbered in the order of time.
type execution struct {
	number  int
	request *request
	node    *node
	shard   topology.ShardID
	// db is what its session had selected.
	db     int
	result result
	// accesses are its reads and writes, and queue is what an EXEC ran.
	accesses []*command
	queue    []*request
	// before is what the keys held, and messages how many it published.
	before   data
	messages int
	// job is set if it is one shard's fragment, on these keys. The reply of a job only lists such fragments.
	job       *job
	keys      keySet
	fragments []*execution
}

type result int

const (
	succeeded result = iota
	queued
	// declined is nil from an EXEC.
	declined
)

func (e *execution) String() string {
	return fmt.Sprintf("e%d of %v on %s", e.number, e.request, e.node.name)
}

func (e *execution) hasEffect() bool {
	return e.messages > 0 || slices.ContainsFunc(e.accesses, func(c *command) bool { return c.isWrite })
}

// A line of a user's input starts with one of these.
const (
	replyMark   = '+'
	messageMark = '>'
	errorMark   = '-'
	// These say that a job has had no effect: by nil, or by an error.
	declinedMark = '_'
	refusedMark  = '!'
)

func (e *execution) appendLine(to []byte, mark byte, padding int) []byte {
	to = append(strconv.AppendInt(append(to, mark), int64(e.number), 10), ' ')
	return append(append(to, make([]byte, padding+1)...)[:len(to)+padding], '\n')
}

func (w *world) executionIn(line []byte) *execution {
	digits, _, _ := bytes.Cut(line[1:], []byte(" "))
	number, err := strconv.Atoi(string(digits))
	if err != nil {
		panic(err)
	}
	return w.traffic.executions[number]
}

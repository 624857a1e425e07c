package session

import "github.com/holdfast-kv/holdfast/slots"

// A Reach says which shards a command needs.
type Reach uint8

const (
	// ByKeys goes to the owner of its slots, or anywhere if it has none.
	ByKeys Reach = iota
	// FirstShard goes to the owner of slot 0, which keeps such commands of all sessions in one order.
	FirstShard
	// AllShards runs on each, and AllSlots also needs their answers to cover each slot once.
	AllShards
	AllSlots
)

// A Role says what a command may do to its session.
type Role uint8

const (
	// Plain has one reply, does not wait, and leaves the State alone.
	Plain Role = iota
	// Waits is Plain, but may block.
	Waits
	// Stateful may change the State. So may all that follow.
	Stateful
	// Subscribes changes what the session listens to.
	Subscribes
	// Watches, Unwatches, Begins and Executes are WATCH, UNWATCH, MULTI and EXEC. Discards ends a transaction otherwise.
	Watches
	Unwatches
	Begins
	Executes
	Discards
)

// A Command describes one to a Router.
type Command struct {
	Reach Reach
	Role  Role
	// Writes is set unless running it twice does no harm.
	Writes bool
	Joins  Joining
}

// A Joining says whether a command may be part of a Job of the form Pipeline.
type Joining uint8

const (
	// Never is for one that may wait, that changes its session, or that uses keys which it does not name.
	Never Joining = iota
	// OnOneShard may if one shard has its keys, and InPieces wherever they are.
	OnOneShard
	InPieces
)

// takes reports whether it is a blocking pop, or the like. What that takes for a client which has gone is lost.
func (c Command) takes() bool { return c.Role == Waits && c.Writes }

// needsWhole reports whether one shard's share of the command would be a wrong result.
func (c Command) needsWhole() bool { return c.Reach >= AllShards && c.Role != Waits }

// A queued command lies in its queue's text and slots.
type queued struct {
	Command
	// ran says that its reply is known, and waits for those of earlier commands.
	ran               bool
	textEnd, slotsEnd int
}

// A queue holds a session's commands that have no reply yet. Indexes count from the oldest.
type queue struct {
	commands []queued
	text     []byte
	slots    []slots.Slot
	// head is the oldest in commands, and dropped counts all that came before it.
	head, dropped int
	// replies has those of the commands that ran, by their index and dropped.
	replies    map[int][]byte
	replyBytes int
}

// maxIdleBytes is the room that an empty queue keeps.
const maxIdleBytes = 64 << 10

func (q *queue) len() int { return len(q.commands) - q.head }

func (q *queue) at(i int) *queued { return &q.commands[q.head+i] }

// before returns where the command at an index starts.
func (q *queue) before(i int) (text, slots int) {
	if q.head+i == 0 {
		return 0, 0
	}
	return q.at(i - 1).textEnd, q.at(i - 1).slotsEnd
}

// textOf returns the commands from one index up to another.
func (q *queue) textOf(from, to int) []byte {
	start, _ := q.before(from)
	end, _ := q.before(to)
	return q.text[start:end]
}

func (q *queue) slotsOf(i int) []slots.Slot {
	_, start := q.before(i)
	return q.slots[start:q.at(i).slotsEnd]
}

func (q *queue) add(c Command, text []byte, keys []slots.Slot) {
	q.text, q.slots = append(q.text, text...), append(q.slots, keys...)
	q.commands = append(q.commands, queued{Command: c, textEnd: len(q.text), slotsEnd: len(q.slots)})
}

// rewriteFirst replaces the text of the oldest command.
func (q *queue) rewriteFirst(text []byte) {
	start, _ := q.before(0)
	end := q.at(0).textEnd
	q.text = append(q.text[:start:start], append(text[:len(text):len(text)], q.text[end:]...)...)
	for i := range q.len() {
		q.at(i).textEnd += len(text) - (end - start)
	}
}

func (q *queue) keepReply(i int, reply []byte) {
	if q.replies == nil {
		q.replies = map[int][]byte{}
	}
	q.at(i).ran, q.replies[q.dropped+i] = true, reply
	q.replyBytes += len(reply)
}

// takeReply returns that of the oldest command, which has run, and drops the command.
func (q *queue) takeReply() []byte {
	reply := q.replies[q.dropped]
	delete(q.replies, q.dropped)
	q.replyBytes -= len(reply)
	q.drop(1)
	return reply
}

// drop removes the oldest commands. Room is reclaimed once half of it is spent.
func (q *queue) drop(count int) {
	q.head, q.dropped = q.head+count, q.dropped+count
	text, keys := q.before(0)
	switch {
	case q.len() == 0 && cap(q.text) > maxIdleBytes:
		*q = queue{}
	case q.len() == 0:
		q.commands, q.text, q.slots, q.head = q.commands[:0], q.text[:0], q.slots[:0], 0
	case 2*text > len(q.text):
		q.text, q.slots = append(q.text[:0], q.text[text:]...), append(q.slots[:0], q.slots[keys:]...)
		q.commands, q.head = append(q.commands[:0], q.commands[q.head:]...), 0
		for i := range q.commands {
			q.commands[i].textEnd -= text
			q.commands[i].slotsEnd -= keys
		}
	}
}

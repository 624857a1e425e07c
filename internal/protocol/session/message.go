// Package session makes each command that passes through a proxy apply once, whichever master
// or link fails. A Router decides for the proxy. A Door, a Progress and the Ledger decide for a
// master. None of them does I/O, reads a clock or knows what a command means.
//
// A session is one client of a proxy. Its commands travel in numbered frames, and it has at most
// one frame under way at a shard. A master may stop after any command of a frame. So all that
// there is to know of a frame is how many of its commands ran, and their replies. A write logs
// that as a receipt, and a Router that has lost an answer inquires before it does anything else.
//
// Commands whose keys are on several shards go by two-phase commit, in an attempt. Each shard reserves
// its keys, one logs the decision, and only then does any run its share. rounds.go has the
// proxy's side of that, steps.go a master's, and recovery.go what masters do without the proxy.
package session

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

type (
	// An Account is the name of one Router. It is random, and never used again.
	Account uint64
	// An ID is a session's CLIENT ID. Its low 32 bits differ among the open sessions of an account.
	ID int64
	// A Frame numbers an account's frames, from 1.
	Frame uint64
	// A Generation numbers an account's links, from 1.
	Generation uint64
)

// A Kind says what a Message is, and which of its fields count.
type Kind uint8

// These go from a proxy to a master.
const (
	// Hello opens a link. Body is a Greeting as JSON.
	Hello Kind = iota + 1
	// Attach creates a session on the master, or brings it up to date. Note is its State, and Body
	// describes its client. It empties the queue of a transaction.
	Attach
	// Run is a frame. The first Count commands of Body only fill that queue again.
	Run
	// Inquire asks for the Answer to a frame that was sent on an earlier link.
	Inquire
	// Interrupt ends a session's wait, if it is in one, and then the session.
	Interrupt
	// Detach ends a session.
	Detach
	// Prime offers the script in Body, which the session is about to call by its SHA-1.
	Prime
	// Beat shows that a link lives, and is sent back. All frames before Frame have had their
	// answers, except those that Body lists.
	Beat
	// Recall ends an Await.
	Recall
	// Forget lists in Body the frames of attempts that all shards have applied.
	Forget
)

// These go from a proxy to a master too. They are the steps of an attempt, and have an Answer as a frame of one command does.
const (
	// Glance runs a share that only reads. Confirm succeeds if its keys have not changed since, and are not reserved.
	Glance Kind = iota + 32
	Confirm
	// Reserve has a share in Body, and Terms in Note. It answers with the share's values.
	Reserve
	// Decide has Terms too. It runs the home's share, or if that is reserved the effects in Body and then its commands.
	Decide
	// Apply does that for another shard, once. Release ends a reservation that is not to run.
	Apply
	Release
	// Await ends with no command run when a key may be ready, or else with the reply of a timeout.
	Await
	// Conclude ends a command that has not written, or with Count 1 a transaction. It replies with the error in Note, or else nil.
	Conclude
)

// IsStep reports whether a message is one of those.
func (k Kind) IsStep() bool { return Glance <= k && k <= Conclude }

// These go from a master to a proxy.
const (
	// Welcome answers Hello. Body is a Reception as JSON.
	Welcome Kind = iota + 64
	// Answer says that the first Count commands of a frame ran, and that the rest never will. Body
	// has their replies, or if there are none why the first was refused. A Note is the new State.
	Answer
	// Waiting says that a frame waits. A Body is what to send in place of its first command, if that has to run again.
	Waiting
	// Push is output that is no reply. It may have none, and only tell how far a listener has heard.
	Push
	// Closed says that the master has closed a session, with Unknown because it may have missed a message.
	Closed
)

// Flags qualify a Message.
type Flags uint8

const (
	// Lost goes with Attach: the shard has forgotten what the session had read. With Run, it has lost a WATCH.
	Lost Flags = 1 << iota
	// Asking goes with Run, as ASKING does with a command.
	Asking
	// Bare goes with Run and with steps. No push may be mixed into the replies.
	Bare
	// Blocked goes with Waiting: the command waits because it asked to.
	Blocked
	// Guarded goes with Welcome and Beat: the default user has a password.
	Guarded
	// Inherited goes with Inquire: the frame was sent in an earlier epoch.
	Inherited
	// Repeat is between the two ends of a link: a Push has the Body of an earlier one. RepeatOther goes with it.
	Repeat
	RepeatOther
)

// An Outcome says why a frame went no further.
type Outcome uint8

const (
	// Proceed lets the rest, if any, follow at once.
	Proceed Outcome = iota
	// Later refuses the next command for now. Another master, or a newer topology, may take it.
	// As the answer to an inquiry, it says that the receipt, or the Seal, is not committed yet.
	Later
	// Ask sends the next command to the shard that imports Slot.
	Ask
	// Ended closes the session after these replies.
	Ended
	// Unknown answers an inquiry about a frame whose replies were too large to keep.
	Unknown
	// The rest refuse a step. Failed is for good, with the client's error or else because of a WATCH.
	Failed
	// Changed fails a Confirm, Taken a Reserve that may not wait, and Overdue a Decide.
	Changed
	Taken
	Overdue
	// Bulky says that a pipeline's replies would be too large for one step.
	Bulky
)

// A Message is what a link carries.
type Message struct {
	Kind    Kind
	Flags   Flags
	Outcome Outcome
	Slot    slots.Slot
	Session ID
	Frame   Frame
	Count   int
	// Layout, unless zero, has a frame refused by a master with other slots.
	Layout Layout
	// Waited is how long the frame's first command was blocked at earlier masters.
	Waited time.Duration
	// Heard goes with Push, and with the Attach of a listener that is Lost.
	Heard      Position
	Note, Body []byte
}

// HeaderBytes is the length of what comes before a message's Note and Body.
const HeaderBytes = 49

var order = binary.LittleEndian

// AppendHeader appends all of a message but its Note and Body, which must each be below 4 GB.
func (m *Message) AppendHeader(to []byte) []byte {
	to = order.AppendUint16(append(to, byte(m.Kind), byte(m.Flags), byte(m.Outcome)), uint16(m.Slot))
	to = order.AppendUint64(order.AppendUint64(to, uint64(m.Session)), uint64(m.Frame))
	to = order.AppendUint32(order.AppendUint32(to, uint32(m.Count)), uint32(m.Layout))
	to = order.AppendUint32(to, uint32(min(m.Waited.Milliseconds(), 1<<32-1)))
	to = order.AppendUint64(to, uint64(m.Heard))
	return order.AppendUint32(order.AppendUint32(to, uint32(len(m.Note))), uint32(len(m.Body)))
}

// ParseHeader undoes AppendHeader, and leaves Note and Body empty.
func (m *Message) ParseHeader(header *[HeaderBytes]byte) (noteBytes, bodyBytes int) {
	*m = Message{
		Kind: Kind(header[0]), Flags: Flags(header[1]), Outcome: Outcome(header[2]), Slot: slots.Slot(order.Uint16(header[3:]) % slots.Count),
		Session: ID(order.Uint64(header[5:])), Frame: Frame(order.Uint64(header[13:])),
		Count: int(order.Uint32(header[21:])), Layout: Layout(order.Uint32(header[25:])),
		Waited: time.Duration(order.Uint32(header[29:])) * time.Millisecond, Heard: Position(order.Uint64(header[33:])),
	}
	return int(order.Uint32(header[41:])), int(order.Uint32(header[45:]))
}

// A Greeting is what a proxy says first.
type Greeting struct {
	Account    Account          `json:"account"`
	Generation Generation       `json:"generation"`
	Shard      topology.ShardID `json:"shard"`
	Epoch      topology.Epoch   `json:"epoch"`
	// Keep is how long the shard is to keep the account without a link.
	Keep time.Duration `json:"keep"`
	// Silence is how long either side waits to hear from the other.
	Silence time.Duration `json:"silence"`
}

// A Reception is a master's reply to that.
type Reception struct {
	// Opening is the link that opened the account. While it stays the same, no receipt has lapsed.
	Opening Generation `json:"opening"`
	// Renames are the node's rename-command lines.
	Renames [][]string `json:"renames,omitempty"`
	// Databases is how many it has.
	Databases int `json:"databases,omitempty"`
}

// A Layout stands for a set of slots. It is never zero.
type Layout uint32

// LayoutOf returns that of a set.
func LayoutOf(set *slots.Set) Layout { return Layout(crc32.ChecksumIEEE([]byte(set.String()))) | 1 }

// Migrating returns the layout with one more slot whose keys leave one by one. Their order does not matter.
func (l Layout) Migrating(slot slots.Slot) Layout {
	return l ^ Layout(crc32.ChecksumIEEE(order.AppendUint16(nil, uint16(slot))))&^1
}

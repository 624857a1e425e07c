package dispatch

import (
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxKeptHandles bounds the handles on values that a client keeps between commands.
const maxKeptHandles = 1024

// A Call is a running command. Its handler holds the stripes of the command's
// keys, and must keep nothing of the Call after it returns.
//
// What it exports is all that a handler of data may do. The others get an AdminCall.
type Call struct {
	engine *Engine
	client *Client
	frame

	// The rest is shared by the commands of a transaction or script.
	held     keyspace.Stripes
	state    *State
	settings *config.Node
	// now is in Unix milliseconds, and zero until it is asked for. instant is the same in
	// nanoseconds, by this node's own clock.
	now, instant int64
	// values is a pool of handles, of which usedValues are taken.
	values     []*keyspace.Value
	usedValues int
	scratch    []byte
	// stamped is the handle of stampChange.
	stamped keyspace.Value
	// draft is the memory of NewValue, and nil between its uses.
	draft *keyspace.Draft

	effects       effects
	changedSlots  []slots.Slot
	changedAll    bool
	changedShared bool
	// affected says that a nested command has had an effect, or that a message was published.
	affected bool
	// memo is logged with the effects, after priorMemo if there are two. Both are empty between commands.
	memo, priorMemo []byte
	// postings are delivered once they are logged. postedMemos has the commands that carry those which are not in memo.
	postings    []posting
	postedMemos []byte
	// once is nil until the client sends HOLDFAST ONCE.
	once *onceCall
	// dependsOn is the offset after the last write that the reply may reveal.
	dependsOn log.Offset
	// afterLog holds output for other clients, which needs the effects' offset.
	afterLog      []func(server.Hold)
	ready         readyKeys
	invalidations invalidations
	replyAfter    <-chan struct{}
	// settledKeys holds the keys of open slots that the command may use, there or not.
	settledKeys map[dbKey]bool
	// script is the one that is running, if any. lastScript is room for the next.
	script, lastScript *ScriptRun
	trail              trail
	budget             budget
	// prepared is for the next handler that asks. preparing says that Prepare runs with no stripe of its command.
	prepared  preparation
	preparing bool
	// roaming says that the script has the turn of the roamers. borrowed is the part of held that is another script's.
	roaming  bool
	borrowed keyspace.Stripes
	// expiring says that the changes being reported are time's doing, and not the client's.
	expiring bool
	// inShare says that it is a step of an attempt on several shards, which was admitted as a whole.
	inShare bool
	// quiet keeps keyspace events back. witness, in a Scratch, takes them instead.
	quiet   bool
	witness *[]Event
}

// A frame is the part of a Call that belongs to one command.
type frame struct {
	// Args holds the command's words, its name first. A handler may replace
	// elements, but not write to their bytes.
	Args  [][]byte
	Reply *resp.Writer
	Spec  *Spec

	keys []keyspace.Key
	// nextKey is the element of keys that the handler is likely to ask for next.
	nextKey    int
	replyStart resp.Mark
	// requestBytes is zero for a command that is inline or nested.
	requestBytes int
	// lentBytes is the part of the reply that Reply does not hold.
	lentBytes int
	nested    bool
	// changed says that the command must be logged, and rewritten that it has been.
	changed, rewritten bool
}

func (c *Call) begin(held keyspace.Stripes, state *State) {
	c.held, c.state, c.settings = held, state, c.engine.Settings.Get()
	c.now, c.dependsOn, c.usedValues, c.nextKey = 0, 0, 0, 0
	c.changed, c.rewritten, c.affected = false, false, false
	c.budget.spending = spending{}
	c.scratch = reuse(c.scratch)
	c.returnDraft()
	if len(c.values) > maxKeptHandles {
		c.values = nil
	}
}

// Settings returns the settings as they were when the command began.
func (c *Call) Settings() *config.Node { return c.settings }

// ReplyAfter keeps this client, and no other, waiting until a channel closes.
func (c *Call) ReplyAfter(done <-chan struct{}) {
	if !c.Replayed() {
		c.replyAfter = done
	}
}

// DB returns the selected database.
func (c *Call) DB() int { return c.client.profile.DB }

// Replayed reports whether the command has run before: it comes from a master's log, a file,
// a reshard or an import. It must then do as it did, whatever this node's clock and limits say.
func (c *Call) Replayed() bool { return c.client.origin.replays() }

// Inherited reports whether the command is from the shard's own log. In a cluster, that may date from its time as a single shard.
func (c *Call) Inherited() bool { return c.client.origin == fromMaster }

// AsMaster reports whether the node was a master when the command began.
func (c *Call) AsMaster() bool { return c.state.Role == Master }

// Nested reports whether the command is part of a transaction or script.
func (c *Call) Nested() bool { return c.nested }

// CanBlock reports whether the command may call Block, or AdminCall.Wait.
func (c *Call) CanBlock() bool { return !c.nested && c.client.origin == fromConnection }

// Yield lets other commands run for a moment, unless this one is nested. It is
// for long reads that need no consistent view, and ends the life of all values.
func (c *Call) Yield() {
	if c.nested {
		return
	}
	// What it has expired must be in the log before anyone can write those keys again.
	held := c.held
	c.commit(nil)
	c.engine.Data.Lock(held)
	c.begin(held, c.engine.State())
	c.dependOn(c.engine.Log.End())
}

// Counters returns the statistics that the command adds to.
func (c *Call) Counters() *stats.Counters { return &c.client.stats.Counters }

// Keep returns a copy of text that lasts until the command ends. A small one does not allocate.
func (c *Call) Keep(text []byte) []byte {
	start := len(c.scratch)
	c.scratch = append(c.scratch, text...)
	return c.scratch[start:len(c.scratch):len(c.scratch)]
}

// IntArg returns a number as an argument for Effect.
func (c *Call) IntArg(n int64) []byte {
	var digits [number.MaxIntLen]byte
	return c.Keep(strconv.AppendInt(digits[:0], n, 10))
}

// UnknownSubcommand returns the error for arguments that fit Arity, and no form of the subcommand.
func (c *Call) UnknownSubcommand() error {
	return resp.Errorf("ERR unknown subcommand or wrong number of arguments for '%.128s'. Try %s HELP.",
		c.Args[1], strings.ToUpper(string(c.Args[0])))
}

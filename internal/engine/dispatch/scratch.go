package dispatch

import (
	"bytes"
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxScratchBytes bounds the memory of the copies and of the results, which is more than their text.
const maxScratchBytes = 5 * MaxCopiedBytes

// A Scratch runs commands on copies of values from several shards, and tells what they did. So a
// command whose keys depend on each other has one implementation. It is for one goroutine at a time.
type Scratch struct {
	engine *Engine
	client *Client
}

// NewScratch takes an engine outside a cluster, with commands and no data, that never starts.
func NewScratch(e *Engine) *Scratch {
	e.Log.Enable()
	e.ReadBySlot(slots.SetOf(slots.Range{Last: slots.Count - 1}))
	s := &Scratch{engine: e, client: e.newClient(fromEngine, 0, nil)}
	s.client.profile.User = e.Users.Default()
	return s
}

// Close frees its memory.
func (s *Scratch) Close() { s.engine.Close() }

// A Trial is a command for a Scratch, and then its outcome.
type Trial struct {
	// DB may be SelectedDB.
	DB    int
	Args  [][]byte
	Reply []byte
}

// Run fills in the replies. Each command of the effects has its keys in one slot, unless it only sets or deletes them.
func (s *Scratch) Run(values []Values, resp3 bool, trials []*Trial) (done Effects, err error) {
	var freed <-chan struct{}
	s.client.background(keyspace.AllStripes, func(c *Call) {
		// No key may expire here that lived when its shard showed it.
		c.now = values[0].Now
		for _, v := range values {
			if c.now = min(c.now, v.Now); err == nil {
				err = c.replay(v.Commands)
			}
		}
		c.instant, c.effects = c.now*1e6, effects{}
		if err == nil {
			done, err = c.try(values[0].DB, resp3, trials)
		}
		c.effects, freed = effects{}, s.engine.Data.Flush(0, c.Databases()-1)
	})
	<-freed
	return done, err
}

func (c *Call) try(selected int, resp3 bool, trials []*Trial) (done Effects, err error) {
	c.witness, c.budget.spending = &done.Events, spending{onScratch: true}
	defer func() { c.witness, c.budget.spending = nil, spending{} }()
	replied := 0
	for _, trial := range trials {
		db, reply := trial.DB, resp.Writer{RESP3: resp3, MaxBytes: MaxCopiedBytes - replied + 1}
		if db == SelectedDB {
			db = selected
		}
		var failure error
		c.In(db, func() { failure = c.invoke(c.engine.Table.Resolve(trial.Args), trial.Args, &reply) })
		trial.Reply, replied = reply.Buffer, replied+len(reply.Buffer)
		// Any other failure is the command's own, and in its reply.
		if errors.Is(failure, ErrTooLargeToCopy) || reply.Full() || max(replied, len(c.effects.commands.Buffer)) > MaxCopiedBytes {
			return done, ErrTooLargeToCopy
		}
	}
	if c.effects.count > 0 {
		done.Commands, err = SplitCommands(c.effects.commands.Buffer)
		done.Commands[0] = [][]byte{[]byte("SELECT"), bytes.Clone(c.IntArg(int64(c.effects.firstDB)))} // It was the MULTI.
	}
	return done, err
}

// testify notes an event of a Scratch. A miss is no effect.
func (c *Call) testify(name []byte, class config.Events, event string) {
	if class != config.EventKeyMiss {
		*c.witness = append(*c.witness, Event{c.DB(), bytes.Clone(name), class, event})
	}
}

package session

import (
	"cmp"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Divider knows what commands mean, and so what each shard must do for those that span several.
type Divider interface {
	// Divide fills in a job from its first fields. exec is the command that runs a Transaction. It keeps none of the bytes.
	Divide(s *Session, job *Job, commands, exec []byte)
	// Evaluate works out the Effects from the Values, or sets Refusal. The job is its own until it calls Router.Evaluated, later.
	Evaluate(*Session, *Job)
	// Combine makes one reply, or one for each command of a pipeline. If the command blocks instead,
	// it gives shares a Wait, and may return what to run in its place afterwards.
	Combine(*Session, *Job) (reply, rewritten []byte)
}

// A Form says what a job's commands are to their client.
type Form uint8

const (
	// OneCommand may block.
	OneCommand Form = iota
	// Transaction is the queue of an EXEC.
	Transaction
	// Pipeline is commands that need only keep their order. If anything is in their way, they go one by one.
	Pipeline
)

// A Job is commands that take effect on several shards as one.
type Job struct {
	Form  Form
	Group *topology.Group
	// Owner is for Divide alone.
	Owner func(slots.Slot) topology.ShardID
	// Shares are in the order of their shards. Those of watched keys are there from the start.
	Shares []*Share

	// Shortcut lets Divide give one shard a share that is the whole job if it succeeds, such as a pop of the
	// first key. It clears the field unless it does. Combine then returns nothing if that has changed nothing.
	Shortcut bool

	// Refusal is the error that the client gets instead.
	Refusal string
	// Writes is set unless it is worth trying without reservations. Evaluates says that Evaluate must follow the Values.
	Writes, Evaluates bool
	// Driver is the Divider's own.
	Driver any
}

// A Share is one shard's part in a job.
type Share struct {
	Shard topology.ShardID
	Body  []byte
	// Shows says that Body asks for Values, Runs that it has commands with Replies, and Covers that those need all the shard's slots.
	Shows, Runs, Covers bool
	// Values, Effects and Replies come in that order.
	Values, Effects, Replies []byte
	// Wait is the Body of an Await.
	Wait []byte
}

// Share returns that of a shard, which it adds if need be.
func (j *Job) Share(shard topology.ShardID) *Share {
	at, found := slices.BinarySearchFunc(j.Shares, shard, func(s *Share, id topology.ShardID) int { return cmp.Compare(s.Shard, id) })
	if !found {
		j.Shares = slices.Insert(j.Shares, at, &Share{Shard: shard})
	}
	return j.Shares[at]
}

// Home returns the share that decides, and that alone may change its session. It is the last that has a slot to anchor a decision.
func (j *Job) Home() *Share {
	for _, share := range slices.Backward(j.Shares) {
		if len(j.Group.Shard(share.Shard).Slots) > 0 {
			return share
		}
	}
	return nil
}

// Everywhere adds a share for each shard that may have keys.
func (j *Job) Everywhere() {
	for i := range j.Group.Shards {
		if shard := &j.Group.Shards[i]; len(shard.Slots)+len(shard.Importing) > 0 {
			j.Share(shard.ID)
		}
	}
}

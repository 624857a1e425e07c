package session

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/holdfast-kv/holdfast/slots"
)

type modelCommand struct {
	Command
	text, reply []byte
	keys        []slots.Slot
}

func randomText(rng *rand.Rand) []byte {
	size := 1 + rng.IntN(20)
	if rng.IntN(300) == 0 {
		size = maxIdleBytes
	}
	return append(fmt.Append(nil, rng.Uint32()), make([]byte, size)...)
}

func TestAQueueAgreesWithAList(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var q queue
		var model []modelCommand
		for step := range 400 {
			switch choice := rng.IntN(10); {
			case choice < 4 || len(model) == 0:
				c := modelCommand{Command: Command{Role: Role(rng.IntN(9)), Writes: rng.IntN(2) == 0}, text: randomText(rng)}
				for range rng.IntN(3) {
					c.keys = append(c.keys, slots.Slot(rng.IntN(slots.Count)))
				}
				q.add(c.Command, c.text, c.keys)
				model = append(model, c)
			case choice < 6:
				if i := rng.IntN(len(model)); model[i].reply == nil {
					model[i].reply = randomText(rng)
					q.keepReply(i, model[i].reply)
				}
			case model[0].reply != nil:
				if !bytes.Equal(q.takeReply(), model[0].reply) {
					t.Fatalf("seed %d, step %d: the reply is another command's", seed, step)
				}
				model = model[1:]
			case choice == 6:
				model[0].text = randomText(rng)
				q.rewriteFirst(model[0].text)
			default:
				count := 1
				for count < len(model) && model[count].reply == nil && rng.IntN(2) == 0 {
					count++
				}
				q.drop(count)
				model = model[count:]
			}
			if problem := q.differenceFrom(model); problem != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, problem)
			}
		}
	}
}

func (q *queue) differenceFrom(model []modelCommand) string {
	if q.len() != len(model) {
		return fmt.Sprintf("it has %d commands, and should have %d", q.len(), len(model))
	}
	replyBytes := 0
	for i, c := range model {
		replyBytes += len(c.reply)
		if got := q.at(i); got.Command != c.Command || got.ran != (c.reply != nil) || !bytes.Equal(q.textOf(i, i+1), c.text) || !slices.Equal(q.slotsOf(i), c.keys) {
			return fmt.Sprintf("command %d has changed", i)
		}
	}
	if q.replyBytes != replyBytes {
		return fmt.Sprintf("it counts %d bytes of replies, and has %d", q.replyBytes, replyBytes)
	}
	return ""
}

func TestAQueueThatAlwaysKeepsAReplyStaysSmall(t *testing.T) {
	var q queue
	for range 10_000 {
		for q.len() < 4 {
			q.add(Command{}, []byte("slow"), nil)
			q.add(Command{}, []byte("quick"), nil)
			q.keepReply(q.len()-1, []byte("+OK"))
		}
		q.drop(1)
		q.takeReply()
	}
	if cap(q.text) > 1<<10 {
		t.Errorf("it holds %d bytes for %d commands", cap(q.text), q.len())
	}
}

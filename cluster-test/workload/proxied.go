package workload

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
	"github.com/holdfast-kv/holdfast/slots"
)

// proxiedObjects are used through the living proxy alone, so that no unknown outcome can excuse anything.
func proxiedObjects() []object {
	spread := func(o object) object {
		o.spread = true
		return o
	}
	objects := []object{
		busyRegister(), counterInDatabases(), set(), lock(), queue(history.Pop), queue(history.Move),
		bank(history.MultiBank), bank(history.LuaBank), spread(bank(history.MultiBank)), spread(bank(history.LuaBank)),
		pipeline(), watchedCounter(), scan(false), scan(true), spread(channel()),
	}
	for i := range objects {
		objects[i].proxied = true
	}
	return objects
}

// shared gives an object of direct clients as many more at the second proxy as it has roaming ones.
func shared(fresh func() object) object {
	o := fresh()
	o.guests = fresh().roaming
	return o
}

// fixedTags returns one for each account of a bank. A first shard has their slots if there are at most four.
func fixedTags(moving []string) []string {
	return tagsWithin(moving, slices.Repeat([]slots.Range{{Last: slots.Count/4 - 1}}, history.Accounts)...)
}

// tagsWithin returns one for each range, of a slot that does not move.
func tagsWithin(moving []string, ranges ...slots.Range) (tags []string) {
	var taken slots.Set
	for _, tag := range moving {
		taken.Add(slots.Of([]byte(tag)))
	}
	for n := 0; len(tags) < len(ranges); n++ {
		tag := fmt.Sprintf("{fixed%d}", n)
		if slot := slots.Of([]byte(tag)); ranges[len(tags)].Has(slot) && !taken.Has(slot) {
			tags = append(tags, tag)
		}
	}
	return tags
}

// counterInDatabases has one counter in each of three, unless the group is a cluster. A forgotten SELECT counts in the wrong one.
func counterInDatabases() object {
	use := func(c *client) {
		var commands []command
		if !c.mix.target.Cluster && c.random.IntN(2) == 0 {
			c.db = c.random.IntN(3)
			commands = append(commands, command{"SELECT", c.db})
		}
		c.do(history.Increment, "", nil, append(commands, command{"INCR", c.key})...)
	}
	return object{workload: history.Counter, roaming: []step{use, use}, final: read}
}

// watchedCounter takes an EXEC that answers nil for a refusal, which must have had no effect.
func watchedCounter() object {
	use := func(c *client) {
		op := c.do(history.Read, "", nil, command{"WATCH", c.key}, command{"GET", c.key})
		if op.Outcome != history.Done {
			return
		}
		c.pause()
		count, _ := strconv.Atoi(op.Value) // The check of the read rejects anything but a number or nil.
		c.do(history.Increment, "", countUnlessNil(count+1), inMulti(command{"SET", c.key, count + 1})...)
	}
	return object{workload: history.Watch, roaming: []step{use, use}, final: read}
}

// countUnlessNil takes the reply to an EXEC that sets a counter.
func countUnlessNil(count int) func(*history.Op, reply) {
	return func(op *history.Op, r reply) {
		if op.Value = fmt.Sprint(count); r.Null {
			op.Outcome = history.Refused
		}
	}
}

// pipeline mixes reads, writes, and writes that change nothing. Its two keys are often on two shards.
func pipeline() object {
	use := func(c *client) {
		ops := make([]history.Op, 2+c.random.IntN(7))
		commands, key := make([]command, len(ops)), c.key
		for i := range ops {
			if c.random.IntN(4) == 0 {
				key = []string{c.key, c.mix.fixedTags[0] + c.key}[c.random.IntN(2)]
			}
			switch value := c.unique(); c.random.IntN(4) {
			case 0:
				ops[i], commands[i] = c.newOp(history.Read, ""), command{"GET", key}
			case 1:
				ops[i], commands[i] = c.newOp(history.Swap, value), command{"SET", key, value, "GET"}
			case 2:
				ops[i], commands[i] = c.newOp(history.Acquire, value), command{"SET", key, value, "NX", "GET"}
			default:
				ops[i], commands[i] = c.newOp(history.Delete, ""), command{"GETDEL", key}
			}
			ops[i].Key = key
		}
		var whole history.Op
		replies := c.exchangeByProxy(&whole, commands...)
		for i, op := range ops {
			op.Node, op.Call, op.Return, op.Outcome, op.Error = whole.Node, whole.Call, whole.Return, whole.Outcome, whole.Error
			if i < len(replies) && !isError(replies[i]) {
				op.Outcome, op.Value, op.Error = history.Done, replies[i].Text, ""
			}
			c.mix.record(op)
		}
	}
	return object{workload: history.Pipeline, roaming: []step{use}}
}

// scan walks through the keys of one slot, or the members of a set, slowly enough for faults to meet it halfway.
func scan(members bool) object {
	var filled bool
	use := func(c *client) {
		fill, walk := command{"MSET"}, func(cursor string) command { return command{"SCAN", cursor, "MATCH", c.key + ":*", "COUNT", 50} }
		if members {
			fill, walk = command{"SADD", c.key}, func(cursor string) command { return command{"SSCAN", c.key, cursor, "COUNT", 50} }
		}
		if !filled {
			for n := range history.Scanned {
				// As members, each pair is one.
				fill = append(fill, fmt.Sprint(c.key, ":", n), fmt.Sprint(c.key, ":", n))
			}
			filled = c.do(history.Write, "", nil, fill).Outcome == history.Done
			return
		}
		op, began := c.newOp(history.Survey, ""), c.mix.Now()
		for replies := c.exchangeByProxy(&op, walk("0")); op.Outcome == history.Done; {
			cursor := replies[0].Elements[0].Text
			if op.Values = append(op.Values, texts(replies[0].Elements[1])...); cursor == "0" {
				break
			}
			if c.random.IntN(2) == 0 {
				c.pause()
			}
			replies = c.exchangeByProxy(&op, walk(cursor))
		}
		op.Call = began
		c.mix.record(op)
	}
	return object{workload: history.Scan, roaming: []step{use}, lasting: true}
}

func channel() object {
	publish := func(c *client) {
		message := c.unique()
		c.do(history.Publish, message, nil, command{"PUBLISH", c.key, message})
	}
	return object{workload: history.Channel, roaming: []step{publish, listen, listen}}
}

// listen stays subscribed until it is closed or the round ends. The reply to a PING then follows all that it must have heard.
func listen(c *client) {
	op := c.newOp(history.Listen, "")
	defer func() { c.mix.record(op) }()
	if c.exchangeByProxy(&op, command{"SUBSCRIBE", c.key}); op.Outcome != history.Done {
		return
	}
	conn, pinged := c.conns[op.Node], make(chan time.Duration, 1)
	op.Call = op.Return
	_ = conn.socket.SetDeadline(time.Time{}) // It fails only if the read will.
	defer context.AfterFunc(c.round, func() {
		pinged <- c.mix.Now()
		_ = conn.write(proxyPatience, command{"PING"}) // So does this.
	})()
	for {
		pushed, err := conn.read()
		switch words := texts(pushed); {
		case err != nil:
			op.Return = c.mix.Now()
			c.noteBreak(&op, err)
		case len(words) == 3 && words[0] == "message":
			op.Values = append(op.Values, words[2])
			continue
		case slices.Equal(words, []string{"pong", ""}):
			op.Return = <-pinged
		default:
			op.Outcome, op.Error = history.Unexpected, fmt.Sprint(pushed)
			c.hangUp(op.Node)
		}
		return
	}
}

package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file has the objects whose keys are on several shards. Each has one key in each of its places.

// rovingTags stand in for the last two places of half the objects. Their slots are among those that move.
var rovingTags = []string{"{roving0}", "{roving1}"}

// anchoredTags returns one for each place, of slots that never move. With two or three shards,
// no place is on the same shard as the next.
func anchoredTags(moving []string) []string {
	const count = slots.Count
	low, middle, high := slots.Range{Last: count / 4}, slots.Range{First: count * 3 / 8, Last: count * 7 / 16}, slots.Range{First: count * 3 / 4, Last: count - 1}
	return tagsWithin(moving, low, high, middle, high)
}

// placesOf takes turns, from object to object and from round to round.
func (m *Mix) placesOf(index int) []string {
	if (index+m.rounds)%2 == 0 {
		return m.anchoredTags
	}
	return slices.Concat(m.anchoredTags[:2], rovingTags)
}

// crossingObjects are used through both proxies at once, so that each meets what the other has left.
func crossingObjects() []object {
	objects := []object{crossBank(), crossBank(), twins(), crossWatch(), crossQueue(), pops(), renames(), stairs(false), stairs(true)}
	for i := range objects {
		objects[i].proxied, objects[i].crossing = true, true
	}
	return objects
}

func (c *client) place(number int) string { return c.places[number] + c.key }

// onAllPlaces returns a command with their keys.
func (c *client) onAllPlaces(name string) command {
	all := command{name}
	for number := range history.Places {
		all = append(all, c.place(number))
	}
	return all
}

// onEachPlace returns a command for each of some, with its key and then args.
func (c *client) onEachPlace(numbers []int, name string, args ...any) (commands []command) {
	for _, number := range numbers {
		commands = append(commands, append(command{name, c.place(number)}, args...))
	}
	return commands
}

var allPlaces = []int{0, 1, 2, 3}

func inMulti(commands ...command) []command {
	return slices.Concat([]command{{"MULTI"}}, commands, []command{{"EXEC"}})
}

// readPlaces gets their strings at one instant, by MGET or by a transaction.
func (c *client) readPlaces(parse func(*history.Op, reply)) history.Op {
	if c.random.IntN(2) == 0 {
		return c.do(history.Read, "", parse, c.onAllPlaces("MGET"))
	}
	return c.do(history.Read, "", parse, inMulti(c.onEachPlace(allPlaces, "GET")...)...)
}

func crossBank() object {
	o := bank(history.CrossBank)
	o.guests = o.roaming
	return o
}

// twins is one counter with a copy in each place. A direct client reads just one, so half of a
// transaction shows as a counter that falls.
func twins() object {
	// Copies that differ give a value which no counter has.
	agree := func(op *history.Op, r reply) { op.Value = strings.Join(slices.Compact(texts(r)), " or ") }
	readAll := func(c *client) history.Op { return c.readPlaces(agree) }
	use := func(c *client) {
		if c.random.IntN(3) == 0 {
			readAll(c)
		} else {
			c.do(history.Increment, "", agree, inMulti(c.onEachPlace(allPlaces, "INCR")...)...)
		}
	}
	lookAt := func(number int) step {
		return func(c *client) { c.do(history.Read, "", nil, command{"GET", c.place(number)}) }
	}
	return object{workload: history.Twins, roaming: []step{use}, guests: []step{use}, onlookers: []step{lookAt(0), lookAt(1), lookAt(2)}, final: readAll}
}

// crossWatch is a counter that is the sum of its places. A transaction watches all, and writes only some.
func crossWatch() object {
	numbers := func(values []string) (all []int, sum int) {
		for _, value := range values {
			n, _ := strconv.Atoi(value) // Nil is 0.
			all, sum = append(all, n), sum+n
		}
		return all, sum
	}
	add := func(op *history.Op, r reply) {
		_, sum := numbers(texts(r))
		op.Value, op.Values = fmt.Sprint(sum), texts(r)
	}
	use := func(c *client) {
		op := c.do(history.Read, "", add, c.onAllPlaces("WATCH"), c.onAllPlaces("MGET"))
		if op.Outcome != history.Done {
			return
		}
		c.pause()
		seen, sum := numbers(op.Values)
		order := c.random.Perm(history.Places)
		write := command{"SET", c.place(order[0]), seen[order[0]] + 1}
		if c.random.IntN(2) == 0 {
			write = command{"MSET", c.place(order[0]), seen[order[0]] + 2, c.place(order[1]), seen[order[1]] - 1}
		}
		c.do(history.Increment, "", countUnlessNil(sum+1), inMulti(write)...)
	}
	return object{workload: history.CrossWatch, roaming: []step{use}, guests: []step{use}, final: func(c *client) history.Op { return c.readPlaces(add) }}
}

// crossQueue has its journal on another shard.
func crossQueue() object {
	produce := func(c *client) {
		element := c.unique()
		c.do(history.Push, element, nil, command{"RPUSH", c.place(2), element})
	}
	consume := func(c *client) {
		move := command{"BLMOVE", c.place(2), c.journal(), "LEFT", "RIGHT", popSeconds}
		if c.random.IntN(3) == 0 {
			move = append(command{"LMOVE"}, move[1:5]...)
		}
		c.do(history.Move, "", nil, move)
	}
	return object{
		workload: history.CrossQueue, roaming: []step{produce, consume}, guests: []step{consume},
		final: func(c *client) history.Op { return c.survey(command{"LRANGE", c.place(2), 0, -1}) },
	}
}

// pops has a list in each place. Each element goes to two at once, so that the order of a pop's keys matters.
func pops() object {
	produce := func(c *client) {
		element, numbers := c.unique(), c.random.Perm(history.Places)[:2]
		c.do(history.Push, history.Placed{Places: numbers, Text: element}.String(), nil, inMulti(c.onEachPlace(numbers, "RPUSH", element)...)...)
		c.pause()
	}
	consume := func(c *client) {
		numbers, pop := c.random.Perm(history.Places), command{"BLPOP"}
		for _, number := range numbers {
			pop = append(pop, c.place(number))
		}
		c.do(history.Pop, history.Placed{Places: numbers}.String(), func(op *history.Op, r reply) {
			if words := texts(r); len(words) == 2 {
				from := slices.IndexFunc(allPlaces, func(number int) bool { return c.place(number) == words[0] })
				op.Value = history.Placed{Places: []int{from}, Text: words[1]}.String()
			}
		}, append(pop, popSeconds))
	}
	final := func(c *client) history.Op {
		return c.do(history.Read, "", func(op *history.Op, r reply) {
			for _, list := range r.Elements {
				op.Values = append(op.Values, strings.Join(texts(list), " "))
			}
		}, inMulti(c.onEachPlace(allPlaces, "LRANGE", 0, -1)...)...)
	}
	return object{workload: history.Pops, roaming: []step{produce, consume}, guests: []step{consume}, final: final}
}

// renames carries strings from place to place and back. One that lands on another replaces it, so new ones come too.
func renames() object {
	look := func(c *client) history.Op { return c.readPlaces(parseValues) }
	use := func(c *client) {
		seen, numbers := look(c), c.random.Perm(history.Places)[:2]
		if seen.Outcome != history.Done {
			return
		}
		if seen.Values[numbers[0]] == "" {
			value := c.unique()
			c.do(history.Write, history.Placed{Places: numbers[:1], Text: value}.String(), nil, command{"SET", c.place(numbers[0]), value})
			return
		}
		op := c.newOp(history.Rename, history.Placed{Places: numbers}.String())
		if c.exchangeByProxy(&op, command{"RENAME", c.place(numbers[0]), c.place(numbers[1])}); op.Outcome == history.Done {
			op.Value = "1"
		} else if op.Error == "ERR no such key" {
			op.Outcome, op.Value, op.Error = history.Done, "0", ""
		}
		c.mix.record(op)
		c.pause()
	}
	return object{workload: history.Renames, roaming: []step{use}, guests: []step{use}, final: look}
}

// stairs are climbed by pipelines through one proxy, and read by pipelines through the other. A score
// only rises, so a pipeline that got no reply can be sent again.
func stairs(guestClimbs bool) object {
	reached := 0
	climb := func(c *client) {
		top := reached + 2 + c.random.IntN(7)
		var commands []command
		for stair := reached + 1; stair <= top; stair++ {
			commands = append(commands, command{"ZADD", c.place(stair % history.Places), "GT", stair, "stair"})
		}
		op := c.newOp(history.Write, fmt.Sprint(top))
		answered := len(c.exchangeByProxy(&op, commands...))
		c.mix.record(op)
		// A proxy that drains may answer only the first commands.
		if reached += answered; op.Outcome == history.Unknown && answered > 0 {
			op.Arg, op.Outcome, op.Error = fmt.Sprint(reached), history.Done, ""
			c.mix.record(op)
		}
	}
	look := func(c *client) history.Op {
		numbers := c.random.Perm(history.Places)
		op := c.newOp(history.Read, history.Placed{Places: numbers}.String())
		op.Values = texts(reply{Elements: c.exchangeByProxy(&op, c.onEachPlace(numbers, "ZSCORE", "stair")...)})
		c.mix.record(op)
		return op
	}
	o := object{workload: history.Stairs, roaming: []step{climb}, guests: []step{func(c *client) { look(c) }}, final: look}
	if guestClimbs {
		o.roaming, o.guests = o.guests, o.roaming
	}
	return o
}

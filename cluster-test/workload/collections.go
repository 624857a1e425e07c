package workload

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// popSeconds is how long a consumer blocks.
const popSeconds = 0.25

func parseValues(op *history.Op, r reply) { op.Values = texts(r) }

func parseSurvey(op *history.Op, r reply) {
	op.Values, op.Journal = texts(r.Elements[0]), texts(r.Elements[1])
}

func (c *client) journal() string {
	if c.places != nil {
		return c.place(1) + ":journal"
	}
	return c.key + ":journal"
}

// survey reads something together with the journal.
func (c *client) survey(values command) history.Op {
	return c.do(history.Survey, "", parseSurvey, command{"MULTI"}, values, command{"LRANGE", c.journal(), 0, -1}, command{"EXEC"})
}

// set only grows, through a whole run, so each round checks the writes of all before it.
func set() object {
	var newest atomic.Pointer[string]
	add := func(c *client) {
		element := c.unique()
		newest.Store(&element)
		c.do(history.Add, element, nil, command{"SADD", c.key, element})
	}
	// The newest element is the one most likely to be shown before it is safe.
	look := func(c *client) {
		if element := newest.Load(); element != nil {
			c.do(history.Has, *element, nil, command{"SISMEMBER", c.key, *element})
		}
	}
	return object{
		workload: history.Set, roaming: []step{add}, loyal: []step{add, look}, lasting: true,
		final: func(c *client) history.Op { return c.do(history.Survey, "", parseValues, command{"SMEMBERS", c.key}) },
	}
}

const transferScript = `if tonumber(redis.call('GET', KEYS[1]) or 0) - ARGV[1] < -ARGV[2] then return 0 end
redis.call('DECRBY', KEYS[1], ARGV[1])
redis.call('INCRBY', KEYS[2], ARGV[1])
redis.call('RPUSH', KEYS[3], ARGV[3])
return 1`

// account spreads a bank over many slots, where one command may use them.
func (c *client) account(number int) string {
	if c.places != nil {
		return c.place(number)
	} else if c.spread {
		return fmt.Sprint(c.mix.fixedTags[number], c.key)
	} else if c.mix.target.Cluster {
		return fmt.Sprint(c.key, ":", number)
	}
	return fmt.Sprint(strings.TrimPrefix(c.key, "{"), ":", number)
}

func (c *client) balances() command {
	read := command{"MGET"}
	for number := range history.Accounts {
		read = append(read, c.account(number))
	}
	return read
}

func bank(workload history.Workload) object {
	use := func(c *client) {
		if reads := c.random.IntN(3) == 0; reads && workload == history.CrossBank {
			c.readPlaces(parseValues)
			return
		} else if reads {
			c.do(history.Read, "", parseValues, c.balances())
			return
		}
		accounts := c.random.Perm(history.Accounts)
		p := history.Payment{From: accounts[0], To: accounts[1], Amount: 1 + c.random.IntN(10), ID: c.unique()}
		from, to := c.account(p.From), c.account(p.To)
		if workload == history.LuaBank {
			c.do(history.Transfer, p.String(), nil, c.eval(transferScript, 3, from, to, c.journal(), p.Amount, history.Overdraft, p))
			return
		}
		c.do(history.Transfer, p.String(), func(op *history.Op, r reply) { op.Value = fmt.Sprint(min(1, len(r.Elements))) },
			command{"MULTI"}, command{"DECRBY", from, p.Amount}, command{"INCRBY", to, p.Amount}, command{"RPUSH", c.journal(), p}, command{"EXEC"})
	}
	return object{workload: workload, roaming: []step{use}, loyal: []step{use}, final: func(c *client) history.Op { return c.survey(c.balances()) }}
}

// queue has more consumers than producers, so that most pops block.
func queue(take history.Verb) object {
	produce := func(c *client) {
		element := c.unique()
		c.do(history.Push, element, nil, command{"RPUSH", c.key, element})
	}
	consume := func(c *client) {
		if take == history.Move {
			c.do(take, "", nil, command{"BLMOVE", c.key, c.journal(), "LEFT", "RIGHT", popSeconds})
			return
		}
		c.do(take, "", func(op *history.Op, r reply) {
			if len(r.Elements) == 2 {
				op.Value = r.Elements[1].Text
			}
		}, command{"BLPOP", c.key, popSeconds})
	}
	return object{
		workload: history.Queue, roaming: []step{produce, consume}, loyal: []step{consume},
		final: func(c *client) history.Op { return c.survey(command{"LRANGE", c.key, 0, -1}) },
	}
}

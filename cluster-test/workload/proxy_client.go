package workload

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// proxyPatience is above hold-timeout, so a proxy's client never gives up first.
const proxyPatience = 45 * time.Second

var scripts = map[history.Workload]string{history.LuaBank: transferScript, history.Lock: releaseScript}

// eval calls a script. A proxy's client has loaded it once, and expects every master to know it.
func (c *client) eval(source string, args ...any) command {
	if c.route == history.Direct {
		return append(command{"EVAL", source}, args...)
	}
	return append(command{"EVALSHA", fmt.Sprintf("%x", sha1.Sum([]byte(source)))}, args...)
}

// greeting is what the client sends first on a new connection.
func (c *client) greeting() (commands []command) {
	if source := scripts[c.workload]; source != "" {
		commands = append(commands, command{"SCRIPT", "LOAD", source})
	}
	if c.db != 0 {
		commands = append(commands, command{"SELECT", c.db})
	}
	return commands
}

func (c *client) proxy() string {
	if c.route == history.SecondProxy {
		return c.mix.target.Proxies[1]
	}
	return c.mix.target.Proxies[0]
}

// connectToProxy returns nil if it takes no connection. A valve does so even while the second proxy is dead.
func (c *client) connectToProxy() *conn {
	addr := c.proxy()
	fresh := c.conns[addr] == nil
	if conn := c.open(addr); conn != nil && fresh && c.route == history.SecondProxy {
		if _, err := conn.exchange(proxyPatience, command{"PING"}); err != nil {
			c.hangUp(addr)
		}
	}
	return c.conns[addr]
}

// exchangeByProxy gives op its times and its outcome, and returns the replies that came. Any error
// reply is unexpected. op stays refused if the second proxy takes no connection.
func (c *client) exchangeByProxy(op *history.Op, commands ...command) []reply {
	var greeting []command
	if op.Node, op.Call = c.proxy(), c.mix.Now(); c.conns[op.Node] == nil {
		greeting = c.greeting()
	}
	conn := c.connectToProxy()
	if op.Return = c.mix.Now(); conn == nil {
		if op.Error = "no connection"; c.route == history.LivingProxy {
			op.Outcome = history.Unexpected
		}
		return nil
	}
	replies, err := conn.exchange(proxyPatience, slices.Concat(greeting, commands)...)
	if op.Return, op.Outcome = c.mix.Now(), history.Done; err != nil {
		c.noteBreak(op, err)
	}
	if len(replies) > 0 {
		if outcome, text := judge(replies); outcome != history.Done {
			op.Outcome, op.Error = history.Unexpected, text
		}
	}
	return replies[min(len(greeting), len(replies)):]
}

// noteBreak leaves it to the checks whether the proxy was right to close the client.
func (c *client) noteBreak(op *history.Op, err error) {
	if op.Outcome, op.Error = history.Unknown, err.Error(); errors.Is(err, os.ErrDeadlineExceeded) {
		op.Outcome = history.Unexpected
	}
	c.hangUp(op.Node)
}

func (c *client) doByProxy(verb history.Verb, arg string, parse func(*history.Op, reply), commands []command) history.Op {
	op := c.newOp(verb, arg)
	if c.db != 0 {
		op.Key += fmt.Sprint(" in database ", c.db)
	}
	if replies := c.exchangeByProxy(&op, commands...); op.Outcome == history.Done {
		takeResult(&op, parse, replies[len(replies)-1])
	}
	c.mix.record(op)
	return op
}

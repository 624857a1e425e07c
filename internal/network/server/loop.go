package server

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

// maxLoopInputBytes is the largest buffer that is quick to grow and to parse. The watchdog does not cover that.
const maxLoopInputBytes = 2 << 20

// A loop serves many connections in rounds. It reads all that have input, runs their
// commands, and then sends all the replies. So the cache misses of different connections
// overlap, and a client with many connections is woken once.
type loop struct {
	turns
	number  int
	poller  *poll.Poller
	courier courier
	catchUp catchUp
	// conns counts the loop's connections, under the server's lock.
	conns int
	// several says that the server may have other loops.
	several bool

	// The rest belongs to the goroutine that owns the loop.
	ready []*poll.Socket
	// round[next:] has been read and not run, and replying has run.
	round     []*Conn
	next      int
	replying  []*Conn
	turnBegan time.Duration
	_         [64]byte // Neighbours do not share a cache line.
}

func newLoop(s *Server, several bool) (*loop, error) {
	poller, err := poll.NewPoller()
	if err != nil {
		return nil, err
	}
	l := &loop{number: len(s.loops), poller: poller, several: several}
	if s.options.AwaitsInput {
		l.catchUp.apart = map[*Conn]uint64{}
	}
	l.courier.start = l.courier.run
	l.init(s, l.run)
	s.looping.Add(1)
	go l.run()
	return l, nil
}

// run goes on from wherever the loop's last owner left it.
func (l *loop) run() {
	for l.runRound() {
		l.reply()
		if l.read() != nil {
			l.watchdog.Stop()
			l.server.looping.Done()
			return
		}
	}
}

// read waits for input, and plans the commands of the next round.
func (l *loop) read() error {
	patience, carried := poll.Sleep, len(l.ready)
	asked, pending := l.catchUp.begin()
	if l.server.now()-l.turnBegan >= pace.TurnLength {
		patience = poll.GiveWay
	} else if carried > 0 || pending {
		patience = poll.NoWait
	}
	ready, gaveWay, err := l.poller.Next(l.ready, patience)
	if l.ready = ready; err != nil {
		return err
	} else if pending {
		l.catchUp.found(asked, len(ready)-carried)
	}
	now := l.server.now()
	if l.roundBegan.Store(int64(now)); gaveWay {
		l.turnBegan = now
	}
	l.round, l.next = l.round[:0], 0
	for _, socket := range l.ready {
		c := socket.Owner.(*Conn)
		if c.reader.Capacity() > maxLoopInputBytes {
			c.serveApart()
			continue
		}
		c.receive(now)
		l.round = append(l.round, c)
	}
	clear(l.ready)
	l.ready = l.ready[:0]
	return nil
}

// runRound reports whether this goroutine still owns the loop.
func (l *loop) runRound() bool {
	for l.next < len(l.round) {
		c := l.round[l.next]
		if l.round[l.next], l.next = nil, l.next+1; l.next < len(l.round) {
			l.round[l.next].anticipate()
		}
		if l.stuck.Load() > 0 {
			c.serveApart()
			continue
		}
		l.enter(c)
		open := c.takeTurn()
		if !c.endTurn() {
			if open {
				c.serve()
			} else {
				l.catchUp.excuse(c)
			}
			return false
		}
		if open {
			l.replying = append(l.replying, c)
		}
	}
	return true
}

func (l *loop) reply() {
	for _, c := range l.replying {
		switch hold := c.sendReply(false); {
		case !hold.passed():
			go func() {
				c.stopUntil(hold)
				c.serve()
			}()
		case c.socket.Release():
		case l.several && len(l.replying) > 1:
			// A client that never lets up is better off on another core.
			c.serveApart()
		default:
			l.ready = append(l.ready, c.socket)
		}
	}
	clear(l.replying)
	l.replying = l.replying[:0]
}

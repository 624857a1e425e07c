package forward_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

const watchedTransaction = "MULTI => +OK \n SET a 1 => +QUEUED \n SET c 1 => +QUEUED \n EXEC => "

func TestAWatchOutlivesAFailoverUnlessItsKeyChanges(t *testing.T) {
	for name, start := range map[string]func(*testing.T, int, ...string) stage{"shard": onShard, "cluster": onCluster} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 1)
			c, other := s.dial(), s.dial()
			for _, story := range []struct{ before, after, reply string }{
				{"SET c 0", "SET c 0", "[+OK, +OK]"},
				{"INCR b", "PING", "*nil"},
				{"PING", "INCR b", "*nil"},
				{"FLUSHALL", "PING", "*nil"},
			} {
				converse(c, "SET b 0 => +OK \n WATCH b => +OK \n WATCH a => +OK")
				other.Do(story.before)
				s.Failover(s.MasterOf("b"))
				other.Do(story.after)
				pipeline(c, watchedTransaction+story.reply)
			}

			converse(c, "SET b 0 => +OK \n WATCH b => +OK")
			s.Failover(s.MasterOf("b"))
			pipeline(c, "SET b 1 => +OK \n SET b 2 => +OK \n MULTI => +OK \n GET b => +QUEUED \n EXEC => *nil")

			// Only the WATCH knows that the key was there. Nothing has deleted it yet.
			converse(c, "SET b 0 PX 300 => +OK")
			pipeline(c, "WATCH b => +OK")
			existed := c.Do("EXISTS b") == ":1"
			s.Failover(s.MasterOf("b"))
			other.Await("EXISTS b", ":0")
			if existed {
				pipeline(c, watchedTransaction+"*nil")
			}
			c.Do("UNWATCH")

			converse(c, "WATCH {b}"+strings.Repeat("x", 2000)+" => +OK")
			s.Failover(s.MasterOf("b"))
			pipeline(c, watchedTransaction+"*nil")
		})
	}
}

func TestAMoveLetsAWatchedTransactionFinish(t *testing.T) {
	t.Parallel()
	g := holdfasttest.Cluster(t, 2, 0, "down-after-milliseconds 300000")
	s := stage{g, t, g.Proxy()}
	c, late, source := s.dial(), s.dial(), s.MasterOf("b")
	c.Expect("WATCH b", "+OK")
	pipeline(late, "WATCH b => +OK \n UNWATCH => +OK")
	var others sync.WaitGroup
	others.Go(func() { s.MoveSlots(slotOfB, slotOfB, s.MasterOf("a")) })
	// The move has reached its end once a new WATCH gets no further.
	var answered atomic.Int64
	answered.Store(time.Now().UnixMilli())
	others.Go(func() {
		for s.MasterOf("b") == source {
			pipeline(late, "WATCH b => +OK \n UNWATCH => +OK")
			answered.Store(time.Now().UnixMilli())
		}
	})
	wait.Until(t, "a WATCH to be held", func() bool { return time.Now().UnixMilli()-answered.Load() > 300 })
	pipeline(c, "MULTI => +OK \n SET b 1 => +QUEUED \n EXEC => [+OK]")
	others.Wait()
	s.direct("a").Expect("GET b", `"1"`)
}

func TestAPopOfAClientThatHasLeftTakesNoLaterElement(t *testing.T) {
	s := onCluster(t, 0)
	c := s.dial()
	for _, pop := range []string{"BRPOP b a 0", "BRPOP a b 0", "BLMOVE b a LEFT LEFT 0", "BRPOP a 0"} {
		stalled, worker := s.direct("a"), s.dial()
		stalled.Expect("CLIENT PAUSE 60000 WRITE", "+OK")
		worker.Send("CLIENT SETNAME leaver", pop)
		worker.Expect("", "+OK")
		worker.Close()
		wait.Until(t, "the session to end", func() bool { return !strings.Contains(c.Do("CLIENT LIST"), "leaver") })
		c.Expect("RPUSH b job", ":1")
		stalled.Expect("CLIENT UNPAUSE", "+OK")
		converse(c, "RPUSH a job => :1 \n DEL a b => :2")
	}
}

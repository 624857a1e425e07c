package forward_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// count keeps pipelines of reads, writes and transactions going on one key each, and checks every
// reply, until stop. progress returns once each has got further.
func count(s stage, keys ...string) (progress, stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	rounds := make([]atomic.Int64, len(keys))
	for i, key := range keys {
		c := s.dial()
		c.Expect("SET "+key+" 0", "+OK")
		running.Go(func() {
			for n := 0; !stopped.Load() && !s.t.Failed(); n += 2 {
				c.Send("GET "+key, "INCR "+key, "SETNX "+key+" 0", "MULTI", "INCR "+key, "EXEC")
				for _, want := range []string{fmt.Sprintf(`"%d"`, n), fmt.Sprint(":", n+1), ":0", "+OK", "+QUEUED", fmt.Sprintf("[:%d]", n+2)} {
					if got, err := c.ReadValue(); err != nil || got.String() != want {
						s.t.Errorf("%s: got %v, %v; want %s", key, got, err, want)
						return
					}
				}
				rounds[i].Add(1)
			}
		})
	}
	progress = func() {
		for i := range rounds {
			before := rounds[i].Load()
			wait.Until(s.t, "the clients go on", func() bool { return rounds[i].Load() > before+10 || s.t.Failed() })
		}
	}
	return progress, func() {
		stopped.Store(true)
		running.Wait()
	}
}

func TestEachCommandAppliesOnceThroughFailoversAndMoves(t *testing.T) {
	s := onCluster(t, 1)
	progress, stop := count(s, "a", "{b}1", "{b}2", "{b}3", "c")
	defer stop()
	for range 2 {
		progress()
		s.Failover(s.MasterOf("b"))
		progress()
		home := s.MasterOf("b")
		s.MoveSlots(slotOfB, slotOfB, s.MasterOf("a"))
		progress()
		s.MoveSlots(slotOfB, slotOfB, home)
	}
	s.Kill(s.MasterOf("b"))
	progress()
}

func TestAConnectionGoesOnAtANewMasterAsItWas(t *testing.T) {
	s := onShard(t, 1)
	queuing, watching, caching, popping, reading := s.dial(), s.dial(), s.dial(), s.dial(), s.dial()
	converse(queuing, `
		SELECT 5 => +OK
		CLIENT SETNAME patient => +OK
		EVAL "return 1" 0 => :1
		MULTI => +OK
		INCR a => +QUEUED`)
	converse(watching, "WATCH a => +OK")
	converse(caching, "HELLO 3 => {...} \n CLIENT TRACKING ON => +OK \n GET a => _")
	converse(reading, "XADD events 1-1 old entry => \"1-1\"")
	popping.Send("BLPOP jobs 0")
	reading.Send("XREAD BLOCK 0 STREAMS events $")
	s.awaitBlocked("jobs", "2")

	s.Failover(s.MasterOf("a"))
	converse(queuing, "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => +QUEUED \n CLIENT GETNAME => +QUEUED \n EXEC => [:1, :1, \"patient\"]")
	converse(s.direct("a"), "SELECT 5 => +OK \n GET a => \"1\"")
	converse(watching, "MULTI => +OK \n SET a 1 => +QUEUED \n EXEC => *nil \n GET a => nil")

	const dropAll = `>["invalidate", _]`
	converse(caching, "=> "+dropAll+" \n => "+dropAll+" \n GET a => _")
	converse(watching, "SET a 1 => +OK \n RPUSH jobs one => :1 \n XADD events 2-1 new entry => \"2-1\"")
	caching.Expect("", `>["invalidate", ["a"]]`)
	popping.Expect("", `["jobs", "one"]`)
	reading.Expect("", `[["events", [["2-1", ["new", "entry"]]]]]`)
}

func TestARenamedReadOfNewEntriesMissesNoneInAFailover(t *testing.T) {
	t.Parallel()
	g := holdfasttest.Shard(t, 1, "rename-command xread follow")
	s := stage{g, t, g.Proxy()}
	plain, wrapped := s.dial(), s.dial()
	plain.Send("FOLLOW BLOCK 0 STREAMS events $")
	wrapped.Send("HOLDFAST ONCE token FOLLOW BLOCK 0 STREAMS events $")
	s.awaitBlocked("events", "2")
	s.Failover(s.MasterOf("events"))
	s.direct("events").Expect("XADD events 1-1 new entry", `"1-1"`)
	for _, c := range []*nodetest.Conn{plain, wrapped} {
		c.Expect("", `[["events", [["1-1", ["new", "entry"]]]]]`)
	}
}

func TestASubscriberHearsEveryShardOnceAndIsClosedIfItMayHaveMissedANotification(t *testing.T) {
	s := onCluster(t, 1)
	c, other := s.dial(), s.dial()
	other.Expect("CONFIG SET notify-keyspace-events E$", "+OK")
	converse(c, `
		SUBSCRIBE news __keyevent@0__:set => ["subscribe", "news", :1]
		=> ["subscribe", "__keyevent@0__:set", :2]
		SSUBSCRIBE a => ["ssubscribe", "a", :1]`)
	for _, step := range []struct {
		from             *nodetest.Conn
		command, message string
	}{
		{other, "PUBLISH news 1", `["message", "news", "1"]`},
		{s.direct("a"), "PUBLISH news 2", `["message", "news", "2"]`},
		{other, "SET a 1", `["message", "__keyevent@0__:set", "a"]`},
		{other, "SET b 1", `["message", "__keyevent@0__:set", "b"]`},
		{other, "SPUBLISH a 3", `["smessage", "a", "3"]`},
	} {
		step.from.Do(step.command)
		c.Expect("", step.message)
	}
	other.Expect("PUBSUB NUMSUB news", `["news", :1]`)
	c.Expect("PING", `["pong", ""]`)
	s.Failover(s.MasterOf("a"))
	c.Expect("", nodetest.Closed)
	other.Expect("GET a", `"1"`)
}

func TestASubscriberMissesNoMessageInAFailover(t *testing.T) {
	for name, start := range map[string]func(*testing.T, int, ...string) stage{"shard": onShard, "cluster": onCluster} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 1)
			c, publisher := s.dial(), nodetest.Dial(t, s.Proxy())
			converse(c, `
				SUBSCRIBE news => ["subscribe", "news", :1]
				PSUBSCRIBE n* => ["psubscribe", "n*", :2]`)
			var disturbed atomic.Bool
			var running sync.WaitGroup
			defer running.Wait()
			running.Go(func() {
				for n := 0; !disturbed.Load(); n++ {
					publisher.Send(fmt.Sprint("PUBLISH news ", n), "PUBLISH elsewhere unheard")
					for range 2 {
						if reply, err := publisher.ReadValue(); err != nil || reply.Type != ':' {
							t.Errorf("PUBLISH gave %v, %v", reply, err)
						}
					}
				}
				publisher.Send("PUBLISH news end")
			})
			running.Go(func() {
				defer disturbed.Store(true)
				for range 3 {
					s.Failover(s.MasterOf("b"))
				}
				s.Kill(s.MasterOf("b"))
			})
			for n := 0; !t.Failed(); n++ {
				got := c.Receive()
				if got == `["message", "news", "end"]` {
					return
				} else if got != fmt.Sprintf(`["message", "news", "%d"]`, n) {
					t.Fatalf("message %d is %s", n, got)
				}
				c.Expect("", fmt.Sprintf(`["pmessage", "n*", "news", "%d"]`, n))
			}
		})
	}
}

func TestAShardWithoutAMasterFailsOnlyItsOwnCommands(t *testing.T) {
	s := onCluster(t, 0, "hold-timeout 300ms")
	c, inDoubt, queuing := s.dial(), s.dial(), s.dial()
	converse(queuing, "MULTI => +OK \n INCR a => +QUEUED")
	inDoubt.Send("BLPOP a 0")
	s.awaitBlocked("a", "1")
	s.Kill(s.MasterOf("a"))
	inDoubt.Expect("", nodetest.Closed)
	s.direct("b").Await("CLUSTER INFO", "...cluster_state:fail...")
	pipeline(c, "INCR a => -MASTERDOWN The command was not run... \n INCR b => :1 \n DBSIZE => -MASTERDOWN ... \n PING => +PONG")
	converse(queuing, "EXEC => -MASTERDOWN ... \n => "+nodetest.Closed)
}

func TestKillingASessionOnOneShardClosesItsClient(t *testing.T) {
	s := onCluster(t, 0)
	c := s.dial()
	c.Expect("GET a", "nil")
	s.direct("a").Expect("CLIENT KILL ID "+c.Do("CLIENT ID")[1:], ":1")
	c.Expect("", nodetest.Closed)
}

func TestWritesWaitForAReplicaThatTheyNeedWhileReadsGoOn(t *testing.T) {
	t.Parallel()
	g := holdfasttest.Shard(t, 1)
	s := stage{g, t, g.Proxy("hold-timeout 200ms")}
	c := s.dial()
	converse(c, "SET a 1 => +OK \n CONFIG SET min-replicas-to-write 2 => +OK")
	s.direct("a").Await("SET b 1", "-NOREPLICAS ...")
	converse(c, `
		INCR a => -NOREPLICAS ...
		EVAL "return redis.call('incr', 'a')" 0 => -NOREPLICAS ...
		EVAL "return redis.call('get', 'a')" 0 => "1"`)
	patient := nodetest.Dial(t, g.Proxy())
	patient.Send("PING", `EVAL "return redis.call('incr', 'a')" 0`, "INCR a")
	patient.Expect("", "+PONG")
	c.Expect("CONFIG SET min-replicas-to-write 0", "+OK")
	converse(patient, "=> :2 \n => :3")
}

func TestAClientThatDeletesItsOwnUserGetsTheReply(t *testing.T) {
	s := onShard(t, 0)
	for _, c := range []*nodetest.Conn{s.dial(), s.direct("a")} {
		converse(c, "ACL SETUSER brief on nopass +@all => +OK \n AUTH brief any => +OK \n ACL DELUSER brief => :1 \n => "+nodetest.Closed)
	}
}

func TestADelayedSubscriptionStillComesBeforeWhatOthersSendLater(t *testing.T) {
	s := onCluster(t, 0)
	subscriber, publisher, reader := s.dial(), s.dial(), s.dial()
	converse(subscriber, "HELLO 3 => {...} \n CLIENT TRACKING ON => +OK \n GET a => _")
	away := s.MasterOf("a")
	s.Kill(away)
	// These show that the proxy has lost that link, and that it has read the SUBSCRIBE.
	subscriber.Expect("", `>["invalidate", _]`)
	pipeline(subscriber, "PING => +PONG \n SUBSCRIBE b")

	publisher.Send("PUBLISH b done")
	reader.Expect("GET c", "nil")
	reader.Send(`HOLDFAST ONCE token EVAL "return redis.call('pubsub', 'numsub', KEYS[1])" 1 b`)
	s.Restart(away)
	publisher.Expect("", ":1")
	reader.Expect("", `["b", :1]`)
}

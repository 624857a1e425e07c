package forward_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestAPipelineOfWrappedScriptsCanBeRepeated(t *testing.T) {
	s := onCluster(t, 0)
	var calls []string
	for i := range 400 {
		calls = append(calls, fmt.Sprintf(`HOLDFAST ONCE t%d EVAL "return redis.call('incr', KEYS[1])" 1 a`, i))
	}
	for _, c := range []*nodetest.Conn{s.direct("a"), s.direct("a"), s.dial()} {
		c.Send(calls...)
		for i := range calls {
			c.Expect("", fmt.Sprint(":", i+1))
		}
	}
}

func TestAHugeStateClosesOnlyItsOwnClient(t *testing.T) {
	s := onShard(t, 0)
	others := []*nodetest.Conn{s.dial(), s.dial()}
	for _, c := range others {
		c.Expect("WATCH a", "+OK")
	}
	c := s.dial()
	c.SendWords([]string{"CLIENT", "SETNAME", strings.Repeat("<", 1<<20)})
	c.Expect("", nodetest.Closed)
	for _, c := range others {
		pipeline(c, "MULTI => +OK \n PING => +QUEUED \n EXEC => [+PONG]")
	}
}

func TestATransactionThatWatchesAnOpenSlotWaitsForItsMove(t *testing.T) {
	s := onCluster(t, 0, "hold-timeout 200ms")
	watcher := s.dial()
	converse(watcher, "SET {b}old 0 => +OK \n WATCH {b}new => +OK")
	_, target := s.openSlotOfB()
	s.dial().Await("SET {b}new 1", "+OK")
	converse(target, `ASKING => +OK 
 GET {b}new => "1"`)
	pipeline(watcher, "MULTI => +OK \n INCR {b}old => +QUEUED \n EXEC => -TRYAGAIN The command was not run...")
}

func TestOneLargeMessageReachesManySubscribers(t *testing.T) {
	s := onShard(t, 1)
	var subscribers []*nodetest.Conn
	for range 600 {
		c := s.dial()
		c.Expect("SUBSCRIBE news", `["subscribe", "news", :1]`)
		subscribers = append(subscribers, c)
	}
	message := strings.Repeat("m", 500<<10)
	s.dial().Expect("PUBLISH news "+message, ":600")
	for _, c := range subscribers {
		if got, err := c.ReadValue(); err != nil || got.Elements[2].Text != message {
			t.Fatalf("a subscriber lacks the message: %v", err)
		}
	}
}

func TestASubscriberIsSentNothingFromBeforeItsSubscription(t *testing.T) {
	s := onShard(t, 1)
	c, publisher := s.dial(), s.dial()
	c.Expect("SUBSCRIBE a", `["subscribe", "a", :1]`)
	publisher.Expect("PUBLISH b before", ":0")
	c.Expect("SUBSCRIBE b", `["subscribe", "b", :2]`)
	s.Failover(s.MasterOf("a"))
	publisher.Do("PUBLISH b after")
	c.Expect("", `["message", "b", "after"]`)
}

// openSlotOfB begins to move it key by key, and returns its source and its target.
func (s stage) openSlotOfB() (source, target *nodetest.Conn) {
	source, target = s.direct("b"), s.direct("a")
	target.Expect(fmt.Sprint("CLUSTER SETSLOT ", slotOfB, " IMPORTING ", source.Do("CLUSTER MYID")), "+OK")
	source.Expect(fmt.Sprint("CLUSTER SETSLOT ", slotOfB, " MIGRATING ", target.Do("CLUSTER MYID")), "+OK")
	return source, target
}

func TestKeysThatMoveOneByOneAreListedOnce(t *testing.T) {
	s := onCluster(t, 0)
	const keys = 400
	c := s.dial()
	c.Expect(fmt.Sprintf(`EVAL "for i = 1, %d do redis.call('set', '{b}' .. i, 1) end" 1 b`, keys), "nil")
	source, _ := s.openSlotOfB()
	host, port, _ := strings.Cut(s.MasterOf("a"), ":")
	var moves []string
	for i := range keys {
		moves = append(moves, fmt.Sprintf("MIGRATE %s %s {b}%d 0 30000", host, port, i+1))
	}
	source.Send(moves...)
	for range keys {
		c.Send("KEYS *")
		if listed, err := c.ReadValue(); err != nil || len(listed.Elements) != keys {
			t.Fatalf("KEYS gave %d of %d keys, %v %s", len(listed.Elements), keys, err, listed.Text)
		}
	}
}

func TestACachedAbsenceEndsWhenItsSlotOpens(t *testing.T) {
	s := onCluster(t, 0)
	c := s.dial()
	converse(c, "HELLO 3 => {...} \n CLIENT TRACKING ON => +OK \n GET b => _")
	s.openSlotOfB()
	c.Expect("", `>["invalidate", _]`)
}

func TestInvalidationsOfEveryShardCanBeRedirected(t *testing.T) {
	s := onCluster(t, 0)
	told, reader := s.dial(), s.dial()
	pipeline(told, "HELLO 3 => {...} \n CLIENT ID")
	converse(reader, "CLIENT TRACKING ON REDIRECT "+told.Receive()[1:]+" => +OK \n GET a => nil \n SET a 1 => +OK")
	// If the reader's link was the quicker, all is invalidated instead.
	told.Expect("", `>["invalidate", ...`)
}

func TestAFailoverInvalidatesAllThatWasRedirected(t *testing.T) {
	s := onShard(t, 1)
	for range 6 {
		told, reader := s.dial(), nodetest.Dial(t, s.Proxy())
		told.Expect("HELLO 3", "{...}")
		converse(reader, "CLIENT TRACKING ON REDIRECT "+told.Do("CLIENT ID")[1:]+" => +OK \n GET a => nil")
		s.Failover(s.MasterOf("a"))
		told.Expect("", `>["invalidate", _]`)
	}
}

func TestAReplyThatIsTooLargeForTheProxyClosesOnlyItsClient(t *testing.T) {
	s := onShard(t, 0, "maxmemory-clients 4mb")
	c, other := s.dial(), s.dial()
	other.Expect("SETRANGE a 8000000 x", ":8000001")
	c.Expect("GET a", nodetest.Closed)
	other.Expect("STRLEN a", ":8000001")
}

package forward_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestKeysOfOneShardWorkTogether(t *testing.T) {
	s := onCluster(t, 0)
	for _, talk := range []func(*nodetest.Conn, string){converse, pipeline} {
		talk(s.dial(), `
			FLUSHALL => +OK
			MSET b 1 c 2 => +OK
			SET a 3 => +OK
			MGET b c => ["1", "2"]
			EVAL "return redis.call('incrby', 'c', redis.call('get', KEYS[1]))" 1 b => :3
			EVAL "return redis.call('get', 'a')" 1 b => -ERR Script attempted to access a key of another shard...
			MULTI => +OK
			INCR a => +QUEUED
			SET d 1 => +QUEUED
			EXEC => [:4, +OK]
			WATCH a => +OK
			GET b => "1"
			MULTI => +OK
			INCR d => +QUEUED
			EXEC => [:2]
			MULTI => +OK
			INCR a => +QUEUED
			NONSENSE => -ERR unknown command...
			EXEC => -EXECABORT ...
			DBSIZE => :4
			GET a => "4"`)
	}
}

func TestAConnectionsStateHoldsOnEveryShard(t *testing.T) {
	s := onCluster(t, 0)
	converse(s.dial(), `ACL SETUSER app on >secret ~a ~b +@all => +OK`)
	c := s.dial()
	pipeline(c, `
		GET a => nil
		HELLO 3 AUTH app secret SETNAME worker => {..."mode": "standalone"...}
		SELECT 2 => +OK
		SET a 1 => +OK
		GET b => _
		GET d => -NOPERM ...
		CLIENT REPLY SKIP =>
		INCR a =>
		INCR b => :1
		CLIENT REPLY OFF =>
		INCR a =>
		DBSIZE =>
		CLIENT REPLY ON => +OK
		GET a => "3"
		RESET => +RESET
		GET a => nil
		GET d => nil`)
	converse(s.direct("a"), "SELECT 2 => +OK \n GET a => \"3\"")
}

func TestAWatchSeesAChangeWhileItsSessionUsesAnotherShard(t *testing.T) {
	s := onCluster(t, 0)
	c := s.dial()
	converse(c, "WATCH a => +OK \n CLIENT SETNAME other => +OK \n GET b => nil")
	converse(s.dial(), "SET a 1 => +OK")
	pipeline(c, "MULTI => +OK \n SET a 2 => +QUEUED \n EXEC => *nil")
}

func TestEitherOrderGivesALongPipelineItsReplies(t *testing.T) {
	for _, order := range []string{"session", "key"} {
		t.Run(order, func(t *testing.T) {
			c := onCluster(t, 0, "pipeline-order "+order).dial()
			var commands, replies []string
			large, counts := strings.Repeat("x", 100<<10), map[string]int{}
			c.Expect("SET d "+large, "+OK")
			for i := range 3000 {
				key := string("abcb"[i*7/3%4])
				switch counts[key]++; {
				case i%100 == 0:
					commands, replies = append(commands, "GET d"), append(replies, `"`+large+`"`)
				case i%333 == 0:
					commands, replies = append(commands, "PING"), append(replies, "+PONG")
				}
				commands, replies = append(commands, "INCR "+key), append(replies, fmt.Sprint(":", counts[key]))
			}
			c.Send(commands...)
			for i, want := range replies {
				if got := c.Receive(); got != want {
					t.Fatalf("command %d, %s: got %.40s, want %.40s", i, commands[i], got, want)
				}
			}
		})
	}
}

func TestABlockedSessionHoldsUpNeitherItsLinkNorItsEarlierReplies(t *testing.T) {
	s := onShard(t, 0)
	var blocked []*nodetest.Conn
	for i := range 8 {
		c := s.dial()
		c.Send("INCR before", "BLPOP jobs 0", "PING")
		c.Expect("", fmt.Sprint(":", i+1))
		s.awaitBlocked("jobs", fmt.Sprint(i+1))
		blocked = append(blocked, c)
	}
	blocked[0].Close()
	s.awaitBlocked("jobs", "7")
	s.dial().Expect("RPUSH jobs 1 2 3 4 5 6 7", ":7")
	for i, c := range blocked[1:] {
		c.Expect("", fmt.Sprintf(`["jobs", "%d"]`, i+1))
		c.Expect("", "+PONG")
	}
}

func TestAScriptThatRunsOnCanBeKilledThroughTheSameProxy(t *testing.T) {
	s := onShard(t, 0)
	others := []*nodetest.Conn{s.dial(), s.dial()}
	others[0].Expect("CONFIG SET busy-reply-threshold 20", "+OK")
	c := s.dial()
	c.Send(`EVAL "while true do end" 0`)
	for _, other := range others {
		other.Await("GET a", "-BUSY ...")
	}
	others[0].Expect("SCRIPT KILL", "+OK")
	c.Expect("", "-ERR Script killed...")
}

func TestAClientThatStopsSendingGetsItsRepliesAndThenAnyProtocolError(t *testing.T) {
	s := onCluster(t, 0)
	c := s.dial()
	if _, err := c.Write([]byte("INCR a\r\nINCR b\r\nINCR a\r\n*1\r\n?\r\n")); err != nil {
		t.Fatal(err)
	}
	converse(c, "=> :1 \n => :1 \n => :2 \n => -ERR Protocol error... \n => "+nodetest.Closed)
	c = s.dial()
	c.Send("INCR a", "INCR b", "BLPOP c 0")
	if err := c.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	converse(c, "=> :3 \n => :2 \n => "+nodetest.Closed)
	pipeline(s.dial(), "INCR a => :4 \n QUIT => +OK \n INCR a => "+nodetest.Closed)
	s.dial().Expect("GET a", `"4"`)
}

func TestAPipelineMayBeWrittenWholeBeforeAnyReplyIsRead(t *testing.T) {
	c := onShard(t, 0).dial()
	value := strings.Repeat("v", 64<<10)
	var commands [][]string
	for range 1500 {
		commands = append(commands, []string{"SET", "a", value, "GET"})
	}
	c.SendWords(commands...)
	c.Expect("", "nil")
	for range len(commands) - 1 {
		if got, err := c.ReadValue(); err != nil || got.Text != value {
			t.Fatalf("got %.40s, %v", got.Text, err)
		}
	}
}

func TestAStrangerHasTheLimitsOfANodeUntilItLogsIn(t *testing.T) {
	s := onShard(t, 0)
	s.dial().Expect("ACL SETUSER default >secret", "+OK")
	large := strings.Repeat("x", 20<<10)
	// The proxy hears of the password with the master's next beat.
	for refused := false; !refused; {
		c := s.dial()
		refused = strings.HasPrefix(c.Do("SET a "+large), "-ERR Protocol error: unauthenticated")
		c.Close()
	}
	pipeline(s.dial(), "GET a => -NOAUTH ... \n AUTH secret => +OK \n SET a "+large+" => +OK")
}

func TestRenamedCommandsAreRoutedByTheirNewNames(t *testing.T) {
	t.Parallel()
	g := holdfasttest.Cluster(t, 2, 0, "rename-command get fetch", "rename-command dbsize count")
	pipeline(nodetest.Dial(t, g.Proxy()), `
		SET a 1 => +OK
		SET b 2 => +OK
		FETCH a => "1"
		FETCH b => "2"
		GET a => -ERR unknown command...
		COUNT => :2`)
}

func TestAScriptOfOneShardCanBeCalledOnAnotherOnlyByAUserWhoMaySendScripts(t *testing.T) {
	s := onCluster(t, 0)
	const sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db" // Of "return 1".
	converse(s.dial(), `ACL SETUSER caller on nopass ~* +@all -eval -script => +OK`)
	converse(s.dial(), `
		AUTH caller any => +OK
		EVAL "return 1" 1 a => -NOPERM ...
		EVALSHA `+sha+` 1 a => -NOSCRIPT ...`)
	converse(s.dial(), `
		EVAL "return 1" 1 a => :1
		EVALSHA `+sha+` 1 b => :1
		SCRIPT FLUSH => +OK
		EVALSHA `+sha+` 1 b => -NOSCRIPT ...`)
}

package server_test

import (
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestBrokenInputEndsOnlyItsOwnConnection(t *testing.T) {
	node := nodetest.Start(t)
	bystander := node.Dial()
	for i, broken := range []string{"*1\r\n$1099511627776\r\n", "*x\r\n", "*1\r\n+a\r\n", "GET \"a\r\n"} {
		conn := node.Dial()
		fmt.Fprint(conn, "INCR n\r\n"+broken)
		conn.Expect("", fmt.Sprint(":", i+1))
		conn.Expect("", "-ERR Protocol error: ...")
		conn.Expect("", nodetest.Closed)
	}
	bystander.Expect("GET n", `"4"`)
}

func TestAClientThatStopsWritingStillGetsItsReplies(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	large := strings.Repeat("v", 1<<20)
	conn.SendWords([]string{"SET", "k", large})
	// More than the socket's buffers hold, all sent before any is read.
	for range 30 {
		conn.Send("GET k")
	}
	if err := conn.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	replies, err := io.ReadAll(conn)
	if want := "+OK\r\n" + strings.Repeat("$1048576\r\n"+large+"\r\n", 30); err != nil || string(replies) != want {
		t.Errorf("got %d bytes and %v, want %d", len(replies), err, len(want))
	}
}

func TestASubscriberThatDoesNotReadIsClosedAtItsLimit(t *testing.T) {
	node := nodetest.Start(t, "--client-output-buffer-limit", "pubsub 1mb 0 0")
	node.Dial().Expect("SUBSCRIBE c", `["subscribe", "c", :1]`)
	publisher := node.Dial()
	publisher.Await("PUBLISH c "+strings.Repeat("m", 100_000), ":0")
	publisher.Expect("INFO stats", `...client_output_buffer_limit_disconnections:1\r...`)
}

func TestQueuedInputIsBounded(t *testing.T) {
	node := nodetest.Start(t, "--client-query-buffer-limit", "1mb")
	for _, start := range []string{"BLPOP k 0", "MULTI"} {
		conn := node.Dial()
		conn.Send(start)
		for range 30 {
			conn.Send("SET k " + strings.Repeat("v", 100_000))
		}
		for conn.Receive() != nodetest.Closed {
		}
	}
	node.Dial().Expect("EXISTS k", ":0")
}

func TestAClientPastMaxclientsIsTold(t *testing.T) {
	node := nodetest.Start(t, "--maxclients", "1")
	node.Dial().Expect("PING", "+PONG")
	node.Dial().Expect("", "-ERR max number of clients reached")
}

func TestOnlyIdleClientsTimeOut(t *testing.T) {
	node := nodetest.Start(t)
	blocked, subscribed := node.Dial(), node.Dial()
	blocked.Send("BLPOP k 0")
	subscribed.Do("SUBSCRIBE c")
	idle := node.Dial()
	idle.Expect("CONFIG SET timeout 1", "+OK")
	idle.Expect("", nodetest.Closed)
	node.Dial().Expect("RPUSH k v", ":1")
	blocked.Expect("", `["k", "v"]`)
	subscribed.Expect("PING", `["pong", ""]`)
}

func TestAClientThatReadsALongReplyIsNotIdle(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	node := nodetest.Start(t)
	reading := node.Dial()
	reading.Expect(fmt.Sprint("SETRANGE k ", size-1, " x"), ":...")
	reading.Send("GET k")
	idle := node.Dial()
	idle.Expect("CONFIG SET timeout 1", "+OK")
	timedOut := make(chan struct{})
	go func() {
		defer close(timedOut)
		_, _ = io.ReadAll(idle)
	}()
	for left := int64(size); left > 0; left -= 1 << 20 {
		select {
		case <-timedOut:
		case <-time.After(50 * time.Millisecond):
		}
		if _, err := io.CopyN(io.Discard, reading, 1<<20); err != nil {
			t.Fatalf("with %d bytes to go: %v", left, err)
		}
	}
}

func TestAPortInUseIsNamedWithTheWayOut(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	settings := &config.Common{Bind: []string{"127.0.0.1"}, Port: taken.Addr().(*net.TCPAddr).Port}
	_, err = server.Listen(server.Options{Settings: func() *config.Common { return settings }})
	if err == nil || !strings.Contains(err.Error(), taken.Addr().String()) || !strings.Contains(err.Error(), "--port") {
		t.Errorf("got %v", err)
	}
}

func TestAnIdleClientGivesUpItsBuffersAndKeepsItsState(t *testing.T) {
	node := nodetest.Start(t)
	large := strings.Repeat("v", 30_000)
	queuing, subscribed, halfway, leaving := node.Dial(), node.Dial(), node.Dial(), node.Dial()
	fmt.Fprint(halfway, "ECHO hal")
	leaving.Expect("PING", "+PONG")
	subscribed.Do("SUBSCRIBE c")
	queuing.Expect("SELECT 3", "+OK")
	queuing.Expect("MULTI", "+OK")
	queuing.Expect("SET k "+large, "+QUEUED")

	operator := node.Dial()
	for _, id := range []string{"1", "2", "4"} {
		operator.Await("CLIENT LIST ID "+id, "... qbuf=0 qbuf-free=0 ...")
	}
	leaving.Close()
	operator.Await("INFO clients", `...connected_clients:4\r...`)
	operator.Expect("PUBLISH c news", ":1")
	subscribed.Expect("", `["message", "c", "news"]`)
	fmt.Fprint(halfway, "f\r\n")
	halfway.Expect("", `"half"`)
	queuing.Expect("EXEC", "[+OK]")
	operator.Expect("SELECT 3", "+OK")
	operator.Expect("STRLEN k", ":30000")
}

func TestASubscriberThatDoesNotReadDelaysNoOther(t *testing.T) {
	node := nodetest.Start(t)
	// Of so many, two share a courier.
	subscribers := make([]*nodetest.Conn, runtime.GOMAXPROCS(0)+1)
	for i := range subscribers {
		subscribers[i] = node.Dial()
		subscribers[i].Do("SUBSCRIBE c")
	}
	stalled, reading := subscribers[0], subscribers[len(subscribers)-1]
	for _, other := range subscribers[1 : len(subscribers)-1] {
		other.Do("UNSUBSCRIBE")
	}
	publisher := node.Dial()
	message := func(i int) string { return fmt.Sprint(i, strings.Repeat("m", 200_000)) }
	const count = 60 // That is more than a socket's buffers hold.
	for i := range count {
		publisher.Expect("PUBLISH c "+message(i), ":2")
		reading.Expect("", `["message", "c", "`+message(i)+`"]`)
	}
	for i := range count {
		stalled.Expect("", `["message", "c", "`+message(i)+`"]`)
	}
}

func TestManySubscribersHearAPublisherThatNeverPauses(t *testing.T) {
	node := nodetest.Start(t)
	// On two cores, that is enough for each courier to wait for more messages.
	subscribers := make([]*nodetest.Conn, 600)
	for i := range subscribers {
		subscribers[i] = node.Dial()
		subscribers[i].Do("SUBSCRIBE c")
	}
	publisher := node.Dial()
	publisher.Send("CLIENT REPLY OFF")
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer publisher.Close()
	publishing.Go(func() {
		for i, err := 0, error(nil); err == nil; i++ {
			_, err = fmt.Fprintf(publisher, "PUBLISH c %d\r\n", i)
		}
	})
	for _, subscriber := range subscribers {
		for i := range 3 {
			subscriber.Expect("", fmt.Sprintf(`["message", "c", "%d"]`, i))
		}
	}
}

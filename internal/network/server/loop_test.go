package server_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A staller answers each command with its name, after waiting in the way that this names.
type staller struct {
	conn *server.Conn
	*stall
}

type stall struct {
	entered chan struct{}
	over    context.Context
	gate    log.Gate
	counted atomic.Int64
}

func (s staller) Run(command resp.Command) {
	await := func(context.Context) {
		s.entered <- struct{}{}
		<-s.over.Done()
	}
	switch string(command.Args[0]) {
	case "unannounced":
		await(s.over)
	case "aside":
		s.conn.StepAside()
		await(s.over)
	case "wait":
		s.conn.Wait(await)
	case "count":
		s.counted.Add(1)
	case "count-slowly":
		time.Sleep(20 * time.Millisecond) // The watchdog takes its loop away meanwhile.
		s.counted.Add(1)
	case "follow":
		s.conn.AwaitEarlierInput()
		s.conn.Reply.Int(int(s.counted.Load()))
		return
	case "hold":
		s.conn.Hold(server.Hold{Gate: &s.gate, Offset: 1})
		s.entered <- struct{}{}
	}
	s.conn.Reply.Status(string(command.Args[0]))
}

func (staller) Authenticated() bool { return true }
func (staller) Close()              {}

func startStallers(t *testing.T) (s *stall, dial func() *nodetest.Conn, end func()) {
	settings := config.CommonOf(config.Default[config.Node]())
	settings.Bind, settings.Port = []string{"127.0.0.1"}, freeport.For(t)
	s = &stall{entered: make(chan struct{}, 1)}
	s.over, end = context.WithCancel(t.Context())
	clients, err := server.Listen(server.Options{
		Settings: func() *config.Common { return settings }, Logger: slog.New(slog.DiscardHandler), SharesProcess: true, AwaitsInput: true,
		Open: func(conn *server.Conn) server.Handler { return staller{conn, s} },
	})
	if err != nil {
		t.Fatal(err)
	}
	clients.Start()
	t.Cleanup(clients.Close)
	return s, func() *nodetest.Conn { return nodetest.Dial(t, clients.Addr().String()) }, end
}

func TestACommandCanFollowWhatOtherConnectionsHaveSent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere a loop hears of input from other goroutines")
	}
	s, dial, _ := startStallers(t)
	for _, way := range []string{"aside", "wait"} {
		dial().Send("count-slowly", way)
		<-s.entered
	}
	s.counted.Store(0)
	follower, others := dial(), []*nodetest.Conn{dial(), dial(), dial()}
	for _, other := range others {
		other.Expect("ping", "+ping")
		follower.Expect("follow", ":0")
	}
	for round := 1; round <= 2000; round++ {
		other, command := others[round%len(others)], "count"
		if round%200 == 0 {
			command = "count-slowly"
		}
		other.Send(command)
		follower.Expect("follow", fmt.Sprint(":", round))
		other.Expect("", "+"+command)
	}
}

func TestCommandsThatWaitHoldUpNoOtherConnection(t *testing.T) {
	s, dial, end := startStallers(t)
	ways := []string{"unannounced", "aside", "wait", "hold"}
	// Of so many, each loop gets several.
	stalled := make([]*nodetest.Conn, 4*len(ways)*runtime.GOMAXPROCS(0))
	bystander := dial()
	for i := range stalled {
		stalled[i] = dial()
		stalled[i].Send("before", ways[i/3%len(ways)], "after")
		<-s.entered
		bystander.Expect("ping", "+ping")
		stalled[i].Send("meanwhile")
	}
	end()
	s.gate.Open()
	for i, conn := range stalled {
		for _, want := range []string{"before", ways[i/3%len(ways)], "after", "meanwhile"} {
			conn.Expect("", "+"+want)
		}
		conn.Expect("again", "+again")
	}
}

func TestHeldRepliesAreDroppedWithTheirGate(t *testing.T) {
	s, dial, _ := startStallers(t)
	held := make([]*nodetest.Conn, 4*runtime.GOMAXPROCS(0))
	for i := range held {
		held[i] = dial()
		held[i].Expect(fmt.Sprint("first", i), fmt.Sprint("+first", i))
		held[i].Send("hold")
		<-s.entered
	}
	s.gate.SetDropping(true)
	for _, conn := range held {
		conn.Expect("", nodetest.Closed)
	}
}

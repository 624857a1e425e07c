package node_test

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// A standIn plays a proxy that has one link to a master.
type standIn struct {
	master   *process
	greeting session.Greeting
	frame    session.Frame
	reader   *link.Reader
	writer   *link.Writer
}

// linkTo makes a shard of a spare.
func (g *group) linkTo(master *process) *standIn {
	g.create([]*process{master})
	wait.Until(g.t, "the feature level has risen", func() bool { return master.topology().Level >= topology.LevelSessions })
	s := &standIn{master: master, greeting: session.Greeting{Account: 1, Epoch: master.shard().Epoch, Keep: time.Hour, Silence: time.Hour}}
	s.relink()
	return s
}

func (s *standIn) must(err error) {
	s.master.t.Helper()
	if err != nil {
		s.master.t.Fatal(err)
	}
}

// relink takes all that the last link has not brought for lost.
func (s *standIn) relink() {
	t, id := s.master.t, s.master.id()
	conn, err := control.Dialer{}.Dial(t.Context(), s.master.topology().Node(id).ControlAddr(), string(id), link.Stream)
	s.must(err)
	t.Cleanup(func() { conn.Close() })
	s.must(conn.SetReadDeadline(time.Now().Add(patience)))
	s.reader, s.writer = link.NewReader(conn, new(timeline.Clock)), link.NewWriter(conn, new(timeline.Clock))
	s.greeting.Generation++
	hello, err := json.Marshal(s.greeting)
	s.must(err)
	s.send(session.Message{Kind: session.Hello, Body: hello})
	s.must(s.reader.Expect(session.Welcome, new(session.Reception)))
}

func (s *standIn) send(m session.Message) {
	s.writer.Add(&m)
	s.writer.Flush()
}

// next passes over messages of other kinds. Its bytes last until the next call.
func (s *standIn) next(kind session.Kind) session.Message {
	s.master.t.Helper()
	for {
		s.must(s.reader.Next())
		if s.must(s.reader.ReadBody()); s.reader.Message.Kind == kind {
			return s.reader.Message
		}
	}
}

// Sessions have ids that no direct client has.
const firstSession, secondSession session.ID = 1<<40 + 1, 1<<40 + 2

// run sends a frame, for a session that need not exist, and returns its answer.
func (s *standIn) run(id session.ID, commands ...string) session.Message {
	s.master.t.Helper()
	var text resp.Writer
	for _, command := range commands {
		words := strings.Fields(command)
		text.Array(len(words))
		for _, word := range words {
			text.BulkString(word)
		}
	}
	s.frame++
	s.send(session.Message{Kind: session.Attach, Session: id, Body: []byte("{}")})
	s.send(session.Message{Kind: session.Run, Session: id, Frame: s.frame, Body: text.Buffer})
	return s.next(session.Answer)
}

// expectNoReplies loses the last answer, and demands that the master neither gives it again nor denies that its frame ran.
func (s *standIn) expectNoReplies() {
	s.master.t.Helper()
	s.relink()
	s.send(session.Message{Kind: session.Inquire, Session: firstSession, Frame: s.frame})
	if answer := s.next(session.Answer); answer.Outcome != session.Unknown {
		s.master.t.Errorf("frame %d is answered with %q", s.frame, answer.Body)
	}
}

func TestAReceiptHoldsNoReplyThatWasCutShort(t *testing.T) {
	g := startGroup(t, calm)
	s := g.linkTo(g.addNode("--appendonly", "yes", "--client-output-buffer-limit", "normal 100000 0 0"))
	for _, commands := range [][]string{{"GETDEL large"}, {"GETDEL small", "GETDEL large", "GETDEL small"}} {
		s.master.connect().story("SET small v", "+OK", "SETRANGE large 200000 v", ":200001")
		s.run(firstSession, commands...)
		s.master.expect("EXISTS large", ":0")
		s.expectNoReplies()
	}
}

// Its receipt would give the next master the new subscriptions, for messages from before they changed.
func TestNoWriteSharesAFrameWithAnEarlierChangeOfSubscriptions(t *testing.T) {
	g := startGroup(t, calm)
	s := g.linkTo(g.addNode())
	s.run(firstSession, "HELLO 3")
	for _, command := range []string{"SUBSCRIBE a", "PSUBSCRIBE b*", "UNSUBSCRIBE a", "RESET"} {
		if answer := s.run(firstSession, command, "INCR n"); answer.Count != 1 {
			t.Errorf("the frame went on after %s", command)
		}
	}
	s.run(firstSession, "MULTI", "SUBSCRIBE a", "INCR n", "EXEC")
	s.expectNoReplies()
}

func TestAMessageThatCannotCommitBreaksNoLink(t *testing.T) {
	g := startGroup(t, calm)
	master, d := startOnTestDisk(t, append([]string{"--appendonly", "yes", "--appendfsync", "always"}, g.args...)...)
	master.awaitInfo("holdfast_role", "spare")
	s := g.linkTo(master)
	s.run(secondSession, "SET a 1")
	s.run(firstSession, "SUBSCRIBE news")
	mend := d.fail("write", "", syscall.ENOSPC)
	master.expect("PUBLISH news "+strings.Repeat("x", 60_000), "-closed")
	master.await("SET b 1", "-MISCONF")
	if answer := s.run(secondSession, "GET a"); string(answer.Body) != "$1\r\n1\r\n" {
		t.Errorf("GET is answered with %q", answer.Body)
	}
	mend()
	master.await("SET b 1", "+OK")
	s.send(session.Message{Kind: session.Beat})
	if push := s.next(session.Push); len(push.Body) < 60_000 {
		t.Errorf("the subscriber gets %q", push.Body)
	}
}

func TestAKeyLeavesOnlyOnceItsWritesAreCommitted(t *testing.T) {
	g := startGroup(t, calm, "--cluster-enabled", "yes")
	source, v := g.addNodeBehindValve()
	m := move{group: g, source: source, target: g.addNode(), sourceReplica: g.addNode()}
	g.create([]*process{m.source, m.sourceReplica}, []*process{m.target})
	m.open()
	open := v.shut(t)
	writer := hold(source, "APPEND {b}1 +")
	migrating := hold(source, "MIGRATE "+m.target.words()+" {b}1 0 300")
	m.target.expectAsking("EXISTS {b}1", ":0")
	open()
	writer.expect("", ":4")
	migrating.expect("", "-TRYAGAIN the keys have writes that the replicas lack")
	source.expect("MIGRATE "+m.target.words()+" {b}1 0 60000", "+OK")
	m.target.expectAsking("GET {b}1", `"one+"`)
}

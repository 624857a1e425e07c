package session

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A stage is a Router with one session, whose masters a test plays. Commands and replies end with a semicolon.
type stage struct {
	// Divider is nil, as the simulator plays attempts.
	Divider
	t       *testing.T
	router  *Router
	session *Session
	now     clock.Instant
	// links and frames have the latest for each master.
	links  map[topology.NodeID]*Link
	frames map[topology.NodeID]Frame
	// story is what the router has done since the last expect.
	story      []string
	congested  bool
	backlogged topology.NodeID
}

// groupOf gives a, b and so on each a shard, with the slots whose numbers are the digits in a text.
func groupOf(owned ...string) *topology.Group {
	group := &topology.Group{Cluster: true, Level: topology.LevelSessions, DownAfter: time.Hour}
	for i, digits := range owned {
		id := topology.NodeID(rune('a' + i))
		shard := topology.Shard{ID: topology.ShardID(i + 1), Epoch: topology.Epoch(i + 1), Master: topology.Member{Node: id}}
		for _, slot := range slotsIn(digits) {
			shard.Slots = append(shard.Slots, slots.Range{First: slot, Last: slot})
		}
		group.Nodes, group.Shards = append(group.Nodes, topology.Node{ID: id, Port: 7000 + i}), append(group.Shards, shard)
	}
	return group
}

func slotsIn(text string) (found []slots.Slot) {
	for _, c := range text {
		if '0' <= c && c <= '9' {
			found = append(found, slots.Slot(c-'0'))
		}
	}
	return found
}

func newStage(t *testing.T, options Options, group *topology.Group) *stage {
	s := &stage{t: t, session: &Session{ID: 1}, links: map[topology.NodeID]*Link{}, frames: map[topology.NodeID]Frame{}}
	options.HoldTimeout, options.Precedence = time.Second, cmp.Or(options.Precedence, new(Precedence))
	s.router = NewRouter(0, options, s)
	s.router.Learn(group)
	for _, node := range group.Nodes {
		s.welcome(node.ID)
	}
	s.router.Open(s.session)
	s.expect("a: attach")
	return s
}

func (s *stage) welcome(master topology.NodeID) {
	s.router.Welcomed(s.links[master], Reception{Opening: 1})
}

// breakLink leaves a new one dialled.
func (s *stage) breakLink(master topology.NodeID) {
	s.router.Broken(s.links[master])
	s.wait(10 * time.Millisecond)
}

func (s *stage) wait(span time.Duration) {
	for end := s.now.Add(span); s.now < end; s.router.Tick(s.now) {
		s.now = s.now.Add(10 * time.Millisecond)
	}
}

var stagedCommands = map[string]Command{
	"get": {}, "set": {Writes: true}, "xread": {Role: Waits}, "blpop": {Role: Waits, Writes: true}, "tracking": {Role: Stateful},
	"watch": {Role: Watches}, "multi": {Role: Begins}, "discard": {Role: Discards}, "exec": {Role: Executes, Writes: true},
	"keys": {Reach: AllSlots}, "subscribe": {Reach: AllShards, Role: Subscribes},
}

// send takes commands whose digits are their slots.
func (s *stage) send(commands ...string) {
	for _, text := range commands {
		s.session.Add(stagedCommands[strings.Fields(text)[0]], []byte(text+";"), slotsIn(text))
	}
	s.router.Advance(s.session)
}

// say has a master send a message about its latest frame.
func (s *stage) say(master topology.NodeID, m Message) {
	m.Session, m.Frame = s.session.ID, s.frames[master]
	s.router.Receive(s.links[master], &m)
}

func (s *stage) answer(master topology.NodeID, replies string, state State) {
	s.say(master, Message{Kind: Answer, Count: strings.Count(replies, ";"), Body: []byte(replies), Note: state})
}

func (s *stage) expect(story ...string) {
	s.t.Helper()
	if !slices.Equal(s.story, story) {
		s.t.Fatalf("the router did\n%q\nand should have done\n%q", s.story, story)
	}
	s.story = nil
}

func (s *stage) Dial(link *Link) { s.links[link.Master.ID] = link }

func (s *stage) Drop(*Link) {}

func (s *stage) Send(link *Link, _ *Session, m *Message) {
	line := fmt.Sprintf("%s: %s", link.Master.ID, map[Kind]string{Attach: "attach", Run: "run ", Inquire: "inquire", Interrupt: "interrupt", Conclude: "conclude"}[m.Kind])
	switch m.Kind {
	case Beat, Detach:
		return
	case Run:
		s.frames[link.Master.ID], line = m.Frame, line+string(m.Body)
	}
	note := func(has bool, text string) {
		if has {
			line += " " + text
		}
	}
	note(m.Flags&Lost != 0, "lost")
	note(m.Flags&Asking != 0, "asking")
	note(m.Flags&Inherited != 0, "inherited")
	note(m.Kind == Run && m.Count > 0, fmt.Sprint("refill=", m.Count))
	note(m.Waited > 0, fmt.Sprint("waited=", m.Waited))
	s.story = append(s.story, line)
}

func (s *stage) Deliver(_ *Session, output []byte) {
	if len(output) > 0 {
		s.story = append(s.story, "client: "+string(output))
	}
}

func (s *stage) Merge(to *Session, _ []byte, replies [][]byte) {
	s.Deliver(to, bytes.Join(replies, []byte("&")))
}

func (s *stage) Congested(*Session) bool { return s.congested }

func (s *stage) Backlogged(link *Link, _ int) bool { return link.Master.ID == s.backlogged }

func (s *stage) Hurry() { s.story = append(s.story, "hurry") }

func (s *stage) Names(_ *Session, commands []byte, visit func([]byte)) {
	for command := range bytes.SplitSeq(commands, []byte(";")) {
		if _, name, named := bytes.Cut(command, []byte(" ")); named {
			visit(name)
		}
	}
}

func (s *stage) End(_ *Session, why Ending) {
	s.story = append(s.story, [...]string{Finished: "finished", InDoubt: "in doubt", MissedMessages: "missed messages"}[why])
}

func (s *stage) ReplyBytes(replies []byte) int { return bytes.IndexByte(replies, ';') + 1 }

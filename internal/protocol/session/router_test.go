package session

import (
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// These are stories that the simulator does not tell, or seldom.

func stateOf(traits Traits, queued int) State { return AppendState(nil, traits, queued, nil) }

func TestAskSendsOneCommandToTheImporter(t *testing.T) {
	s, ask := newStage(t, Options{}, groupOf("1", "2")), Message{Kind: Answer, Outcome: Ask, Slot: 1, Body: []byte("TRYAGAIN")}
	s.send("set 1 x", "get 1")
	s.say("a", ask)
	s.expect("a: run set 1 x;get 1;")

	open := groupOf("1", "2")
	open.Shards[0].Migrating = topology.OpenSlots{{Slot: 1, Peer: 2}}
	s.router.Learn(open)
	s.say("a", ask)
	s.expect("a: run set 1 x;get 1;", "b: attach", "b: run set 1 x; asking")

	s.breakLink("b")
	s.welcome("b")
	s.expect("b: inquire")
	s.answer("b", "ok;", nil)
	s.expect("client: ok;", "b: attach lost", "a: run get 1;")
}

func TestADrainGivesTheRepliesOfWhatRanAndRunsNoMore(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "2"))
	s.send("set 1", "set 2")
	s.router.Dismiss()
	s.breakLink("a")
	s.welcome("a")
	s.answer("a", "ok;", nil)
	s.expect("a: run set 1;", "a: inquire", "client: ok;", "a: attach lost", "finished")
}

func TestAPopThatWasHeldDoesNotRunOnceItsClientHasLeft(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1"))
	s.breakLink("a")
	s.send("set 1", "blpop 1", "get 1")
	s.router.Leave(s.session)
	s.welcome("a")
	s.answer("a", "ok;", nil)
	s.expect("a: attach lost", "a: run set 1;", "client: ok;", "finished")
}

func TestAPopBehindASlowCommandDoesNotRunOnceItsClientHasLeft(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "2"))
	s.send("set 1", "blpop 2")
	s.router.Leave(s.session)
	s.wait(2 * parting)
	s.answer("a", "ok;", nil)
	s.expect("a: run set 1;", "client: ok;", "finished")
}

func TestAPopRunsAtOnceForAClientThatHasOnlyStoppedSending(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "2"))
	s.send("set 1", "blpop 2")
	s.router.Leave(s.session)
	s.answer("a", "ok;", nil)
	s.answer("b", "element;", nil)
	s.expect("a: run set 1;", "client: ok;", "b: attach", "b: run blpop 2;", "client: element;", "finished")
}

func TestADrainEndsAWait(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1"))
	s.send("blpop 1")
	s.router.Dismiss()
	s.expect("a: run blpop 1;")
	s.say("a", Message{Kind: Waiting, Flags: Blocked})
	s.say("a", Message{Kind: Answer, Outcome: Ended})
	s.expect("a: interrupt", "finished")
}

func TestADrainWaitsForACommandIfALaterOneHasRun(t *testing.T) {
	s := newStage(t, Options{KeyOrder: true}, groupOf("1", "2"))
	s.send("set 1", "set 2")
	s.answer("b", "second;", nil)
	s.router.Dismiss()
	s.say("a", Message{Kind: Waiting})
	s.say("a", Message{Kind: Answer, Outcome: Later, Body: []byte("TRYAGAIN")})
	s.wait(10 * time.Millisecond)
	s.say("a", Message{Kind: Waiting})
	s.answer("a", "first;", nil)
	s.expect("a: run set 1;", "b: attach", "b: run set 2;", "a: run set 1;", "client: first;", "client: second;", "finished")
}

func TestABlockedReadGoesOnFromWhereItWaited(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1"))
	s.send("xread 1 $", "get 1")
	s.say("a", Message{Kind: Waiting, Flags: Blocked, Body: []byte("xread 1 last-id;")})
	s.wait(2 * time.Second)
	s.breakLink("a")
	s.welcome("a")
	s.answer("a", "entry;value;", nil)
	s.expect("a: run xread 1 $;get 1;", "a: attach lost", "a: run xread 1 last-id;get 1; waited=2.01s", "client: entry;value;")
}

func TestATransactionFollowsItsKeys(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "23"))
	s.send("multi")
	s.answer("a", "ok;", stateOf(InMulti, 0))
	s.send("set 2", "set 3")
	s.answer("b", "queued;queued;", stateOf(InMulti, 2))
	s.expect("a: run multi;", "client: ok;", "b: attach", "b: run set 2;set 3;", "client: queued;queued;")

	s.send("exec")
	s.say("b", Message{Kind: Answer, Outcome: Later, Body: []byte("TRYAGAIN")})
	s.router.Learn(groupOf("123", ""))
	s.answer("a", "done;", stateOf(0, 0))
	s.send("get 2")
	s.expect("b: run exec;", "a: attach", "a: run set 2;set 3;exec; refill=2", "client: done;", "a: run get 2;")
}

func TestAnEarlierTransactionsQueueDoesNotRun(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "2"))
	s.send("multi", "set 2")
	s.answer("b", "ok;queued;", stateOf(InMulti, 1))
	s.expect("b: attach", "b: run multi;set 2;", "client: ok;queued;")
	s.send("discard", "multi", "set 1")
	s.answer("a", "ok;ok;queued;", nil)
	s.expect("a: attach", "a: run set 2;discard;multi;set 1; refill=1", "client: ok;ok;queued;")
	s.router.Learn(groupOf("", "12"))
	s.send("exec")
	s.expect("b: attach", "b: run set 1;exec; refill=1")
}

func TestATransactionWhoseWatchedKeyHasMovedRunsNothing(t *testing.T) {
	s := newStage(t, Options{}, groupOf("12", "3"))
	s.send("watch 1", "multi", "set 2")
	s.answer("a", "ok;ok;queued;", stateOf(InMulti|Watching, 1))
	s.router.Learn(groupOf("2", "13"))
	s.send("exec")
	s.expect("a: run watch 1;multi;set 2;", "client: ok;ok;queued;", "a: conclude")
}

func TestASubscriberIsClosedIfAShardIsAddedWhileItSubscribes(t *testing.T) {
	s := newStage(t, Options{}, groupOf("12"))
	s.send("subscribe")
	s.router.Learn(groupOf("12", ""))
	s.answer("a", "subscribed;", stateOf(Listens, 0))
	s.expect("a: run subscribe;", "client: subscribed;", "missed messages")
}

func TestASubscriberIsClosedIfAShardThatItCouldNotHearIsGone(t *testing.T) {
	passing := groupOf("1", "2")
	passing.LastShard = 3
	for name, next := range map[string]*topology.Group{"without a link": groupOf("12"), "never seen": passing} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, Options{}, groupOf("1", "2"))
			s.send("subscribe")
			for _, master := range []topology.NodeID{"a", "b"} {
				s.say(master, Message{Kind: Push, Heard: 1})
				s.answer(master, "ok;", AppendState(nil, Listens, 0, nil))
			}
			s.story = nil
			s.breakLink("b")
			s.expect()
			s.router.Learn(next)
			s.expect("missed messages")
		})
	}
}

func TestAFrameOfAnEarlierEpochStaysInDoubtUntilTheNewMasterHasCommittedItsSeal(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1"))
	s.send("set 1")
	next := groupOf("1")
	next.Shards[0].Epoch++
	s.router.Learn(next)
	s.welcome("a")
	s.expect("a: run set 1;", "a: inquire inherited")

	var l Ledger
	mustApply(t, &l, appendOpen(nil, 1, 1, time.Minute))
	mustApply(t, &l, Seal(1))
	inquiry := &Message{Flags: Inherited, Frame: 1}
	s.say("a", l.Answer(1, inquiry, Standing{Committed: true, InSync: true}))
	s.wait(1)
	s.expect("a: inquire inherited")
	s.say("a", l.Answer(1, inquiry, Standing{true, true, true}))
	s.expect("a: attach lost", "a: run set 1;")
}

func TestAFrameWaitsForItsLinksBacklog(t *testing.T) {
	s := newStage(t, Options{KeyOrder: true}, groupOf("1", "2"))
	s.backlogged = "b"
	s.send("set 1", "set 2")
	s.answer("a", "ok;", nil)
	s.expect("a: run set 1;", "client: ok;")
	s.backlogged = ""
	s.wait(1)
	s.expect("b: attach", "b: run set 2;")
}

func TestPushesOutliveTheReplyOfAShardThatMustAnswerAgain(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "2"))
	s.send("keys")
	s.answer("b", "ok;", nil)
	s.say("b", Message{Kind: Push, Body: []byte("news;")})
	s.expect("a: run keys;", "b: attach", "b: run keys;")

	open := groupOf("1", "2")
	open.Shards[0].Migrating, open.Shards[1].Importing = topology.OpenSlots{{Slot: 1, Peer: 2}}, topology.OpenSlots{{Slot: 1, Peer: 1}}
	s.router.Learn(open)
	s.answer("a", "ok;", nil)
	s.expect("client: news;", "a: run keys;")
}

func TestOnlySoManyPushesWaitForTheRepliesOfOtherShards(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "2"))
	s.send("keys")
	s.answer("b", "ok;", nil)
	s.say("b", Message{Kind: Push, Body: make([]byte, maxHeldPushBytes+1)})
	s.expect("a: run keys;", "b: attach", "b: run keys;")
	s.say("b", Message{Kind: Push, Body: []byte("news;")})
	s.expect("missed messages")
}

func TestABrokenLinkInvalidatesWhatAClientHasCached(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1"))
	s.send("tracking", "get 1")
	s.answer("a", "ok;value;", stateOf(Tracks|RESP3, 0))
	s.breakLink("a")
	s.welcome("a")
	s.expect("a: run tracking;get 1;", "client: ok;value;", "client: "+nullInvalidation, "a: attach lost")
}

func TestOtherShardsGoOnAfterAHoldTimeout(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1", "2"))
	s.breakLink("b")
	s.send("set 2", "keys", "set 1")
	s.wait(990 * time.Millisecond)
	s.expect()
	s.wait(10 * time.Millisecond)
	s.expect("client: -"+errNoMaster+"\r\n", "client: -"+errNoMaster+"\r\n", "a: run set 1;")

	// That command has its own patience, since it has got somewhere.
	s.breakLink("a")
	s.welcome("a")
	s.expect("a: inquire")
}

func TestAPauseOfTheProxyCostsNoPatience(t *testing.T) {
	s := newStage(t, Options{}, groupOf("1"))
	s.send("set 1")
	s.breakLink("a")
	s.now = s.now.Add(time.Minute)
	s.wait(900 * time.Millisecond)
	s.expect("a: run set 1;")
	s.wait(100 * time.Millisecond)
	s.expect("in doubt")
}

// A loop is an Outlet whose master answers each frame with a receipt for every command.
type loop struct {
	stage
	ledger   Ledger
	progress Progress
	record   Record
	replies  []byte
	answer   *Message
}

func (l *loop) Send(_ *Link, _ *Session, m *Message) {
	if m.Kind != Run {
		return
	}
	l.progress.Begin(0, m)
	for l.replies = l.replies[:0]; l.progress.Count() < len(m.Body) && l.progress.Admits(true, len(l.replies)); l.progress.Ran(len(l.replies)) {
		start := len(l.replies)
		l.replies = append(l.replies, "+OK\r\n"...)
		l.record = l.progress.Sign(l.record[:0], &l.ledger, l.replies[:start], l.replies[start:], nil)
	}
	l.answer = l.progress.Answer(l.replies, nil)
}

func (l *loop) Deliver(*Session, []byte) {}

func TestPipelinesOfWritesDoNotAllocate(t *testing.T) {
	l := &loop{stage: stage{links: map[topology.NodeID]*Link{}}}
	mustApply(t, &l.ledger, appendOpen(nil, 0, 1, time.Minute))
	l.router = NewRouter(0, Options{HoldTimeout: time.Second, Precedence: new(Precedence)}, l)
	l.router.Learn(groupOf("1", "2"))
	l.welcome("a")
	l.welcome("b")
	sessions, text, first, second := []*Session{{ID: 1}, {ID: 2}}, []byte("w"), slotsIn("1"), slotsIn("2")
	for _, s := range sessions {
		l.router.Open(s)
	}
	allocations := testing.AllocsPerRun(100, func() {
		for _, s := range sessions {
			for range 8 {
				s.Add(Command{Writes: true}, text, first)
			}
			s.Add(Command{Writes: true}, text, second)
			l.router.Advance(s)
			l.router.Receive(l.links["a"], l.answer)
			l.router.Receive(l.links["b"], l.answer)
		}
	})
	if commands := l.router.Counts.Commands; allocations > 0 || commands != 101*2*9 {
		t.Errorf("%d commands were answered, and each round allocates %v times", commands, allocations)
	}
}

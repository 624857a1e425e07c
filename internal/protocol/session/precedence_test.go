package session

import "testing"

// twoLanes returns two Routers of one proxy.
func twoLanes(t *testing.T, options Options, owned ...string) (one, other *stage) {
	options.Precedence = new(Precedence)
	return newStage(t, options, groupOf(owned...)), newStage(t, options, groupOf(owned...))
}

func TestACommandWaitsForASubscriptionOfItsNameThoughItCameFirst(t *testing.T) {
	subscriber, reader := twoLanes(t, Options{}, "12")
	subscriber.breakLink("a")
	reader.breakLink("a")
	reader.send("get 1")
	subscriber.send("subscribe 1")
	reader.welcome("a")
	reader.expect("a: attach lost")

	subscriber.welcome("a")
	subscriber.answer("a", "subscribed;", nil)
	subscriber.expect("a: attach lost", "a: run subscribe 1;", "client: subscribed;", "hurry")
	reader.wait(1)
	reader.expect("a: run get 1;")
}

func TestOtherNamesDoNotWaitForASubscription(t *testing.T) {
	subscriber, reader := twoLanes(t, Options{}, "12")
	subscriber.send("subscribe 1")
	reader.send("get 2")
	reader.expect("a: run get 2;")
}

func TestAPipelineInKeyOrderWaitsForASubscriptionToo(t *testing.T) {
	subscriber, reader := twoLanes(t, Options{KeyOrder: true}, "1", "2")
	subscriber.send("subscribe 2")
	reader.send("get 1", "get 2")
	reader.answer("a", "one;", nil)
	reader.expect("a: run get 1;", "client: one;")
}

func TestLaterSubscriptionsDoNotStarveACommand(t *testing.T) {
	subscriber, reader := twoLanes(t, Options{}, "1")
	subscriber.send("subscribe 1")
	reader.send("get 1")
	subscriber.send("subscribe 1")
	reader.send("set 1")
	subscriber.answer("a", "subscribed;", nil)
	reader.wait(1)
	reader.answer("a", "one;", nil)
	reader.expect("a: run get 1;", "client: one;")
}

func TestASubscriptionThatCannotRunHoldsUpNobody(t *testing.T) {
	for name, stall := range map[string]func(*stage){
		"behind a blocked command": func(s *stage) { s.send("blpop 2", "subscribe 1") },
		"of a client that reads nothing": func(s *stage) {
			s.send("subscribe 2")
			s.send("subscribe 1")
			s.congested = true
			s.answer("a", "subscribed;", nil)
		},
		"of a client that has gone": func(s *stage) {
			s.send("subscribe 1")
			s.router.Close(s.session)
		},
	} {
		t.Run(name, func(t *testing.T) {
			subscriber, reader := twoLanes(t, Options{}, "12")
			stall(subscriber)
			reader.send("get 1")
			reader.expect("a: run get 1;")
		})
	}
}

func TestAReadThatMetAClaimMakesItsLikeWait(t *testing.T) {
	var p Precedence
	claimed := p.add([]string{"celery-task-meta-1"})
	for _, key := range []string{"another key", "celery-task-meta-2", "celery-task-meta-1"} {
		if p.MayFollow([]byte(key)) {
			t.Errorf("%q waits, and no read has met a claim before", key)
		}
	}
	p.remove([]claim{claimed})
	if !p.MayFollow([]byte("celery-task-meta-2")) || p.MayFollow([]byte("another key")) {
		t.Error("only keys that begin alike should wait")
	}
}

package session

import "slices"

// A Turn is a place among those who wait for reserved keys. No later reservation of those keys is
// granted while it lasts, so nobody starves. The zero Turn is not queued.
type Turn struct {
	// Ready receives a token when it is worth asking again. It is set once the turn has been queued.
	Ready chan struct{}

	// arrival is zero unless it is queued.
	arrival  uint64
	scope    Scope
	reserves bool
	// bars says that it also holds back the turns that came before it.
	bars bool
}

// Queued reports whether Leave is due. Only its owner may ask.
func (turn *Turn) Queued() bool { return turn.arrival != 0 }

func (turn *Turn) nudge() {
	select {
	case turn.Ready <- struct{}{}:
	default:
	}
}

// turns are in the order of their arrival.
type turns struct {
	arrivals uint64
	byKey    map[Key][]*Turn
	whole    []*Turn
}

// Admit reports whether a command on some keys may run now. If not, it queues the turn, unless that is nil.
func (t *Reservations) Admit(scope Scope, turn *Turn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.judge(!t.conflicts(scope), scope, turn, false)
}

// Bar queues a turn that stays until Leave. Meanwhile no reservation is granted, even to one who
// has waited for longer. It reports whether the shard has none left.
func (t *Reservations) Bar(turn *Turn) (drained bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	turn.bars = true
	t.judge(false, Scope{Whole: true}, turn, false)
	return len(t.byAttempt) == 0
}

// Leave takes a turn out of the queue, if it is there.
func (t *Reservations) Leave(turn *Turn) {
	if turn.Queued() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.judge(true, Scope{}, turn, false)
	}
}

// judge queues a turn that may not go, takes out one that may, and returns goes.
func (t *Reservations) judge(goes bool, scope Scope, turn *Turn, reserves bool) bool {
	switch {
	case turn == nil || goes != turn.Queued():
	case goes:
		t.turns.remove(turn)
		t.turns.wake(turn.scope, len(t.byAttempt) == 0)
		turn.arrival, turn.scope = 0, Scope{}
		t.busy.Add(-1)
	default:
		turn.scope, turn.reserves = Scope{slices.Compact(slices.Sorted(slices.Values(scope.Keys))), scope.Whole}, reserves
		t.turns.add(turn)
		t.busy.Add(1)
	}
	return goes
}

func (q *turns) add(turn *Turn) {
	if q.arrivals++; turn.Ready == nil {
		turn.Ready = make(chan struct{}, 1)
	}
	if turn.arrival = q.arrivals; turn.scope.Whole {
		q.whole = append(q.whole, turn)
		return
	}
	if q.byKey == nil {
		q.byKey = map[Key][]*Turn{}
	}
	for _, key := range turn.scope.Keys {
		q.byKey[key] = append(q.byKey[key], turn)
	}
}

func (q *turns) remove(turn *Turn) {
	without := func(list []*Turn) []*Turn {
		at := slices.Index(list, turn)
		return slices.Delete(list, at, at+1)
	}
	if turn.scope.Whole {
		q.whole = without(q.whole)
		return
	}
	for _, key := range turn.scope.Keys {
		if q.byKey[key] = without(q.byKey[key]); len(q.byKey[key]) == 0 {
			delete(q.byKey, key)
		}
	}
}

// precede reports whether any of them wants some of these keys, and bars or came before a turn, which may be nil.
func (q *turns) precede(scope Scope, turn *Turn) bool {
	earlier := func(list []*Turn) bool {
		return len(list) > 0 && (turn == nil || !turn.Queued() || list[0].arrival < turn.arrival)
	}
	if earlier(q.whole) || slices.ContainsFunc(q.whole, func(other *Turn) bool { return other.bars }) {
		return true
	} else if !scope.Whole {
		return slices.ContainsFunc(scope.Keys, func(key Key) bool { return earlier(q.byKey[key]) })
	}
	for _, list := range q.byKey {
		if earlier(list) {
			return true
		}
	}
	return false
}

// wake follows the end of a reservation or a turn. drained says that no reservation is left.
func (q *turns) wake(scope Scope, drained bool) {
	// Of those who will reserve a key, only the first can.
	wakeAmong := func(list []*Turn) {
		for i, turn := range list {
			if i == 0 || !turn.reserves {
				turn.nudge()
			}
		}
	}
	if drained {
		wakeAmong(q.whole)
	}
	if scope.Whole {
		for _, list := range q.byKey {
			wakeAmong(list)
		}
	} else if len(q.byKey) > 0 {
		for _, key := range scope.Keys {
			wakeAmong(q.byKey[key])
		}
	}
}

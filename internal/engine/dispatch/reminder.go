package dispatch

import "time"

// RetryIn follows each Block of a command that the mere passing of time can give something to
// answer. It runs again after a delay, unless a key makes it run before that.
func (c *Call) RetryIn(delay time.Duration) {
	if w := c.client.blockedOn; w.reminder == nil {
		w.reminder = time.NewTimer(delay)
	} else {
		w.reminder.Reset(delay)
	}
}

// reminded needs no lock, because the first attempt makes the timer, on the client's own goroutine.
func (w *waiter) reminded() <-chan time.Time {
	if w.reminder == nil {
		return nil
	}
	return w.reminder.C
}

// keys returns those whose serving gives the waiter a turn, after those who have waited longer.
func (w *waiter) keys() (keys readyKeys) {
	for _, listing := range w.listings[:len(w.Keys)] {
		keys = append(keys, listing.key)
	}
	return keys
}

// ChangedForWaiters is ChangedQuietly for bookkeeping that blocked clients must learn of.
func (c *Call) ChangedForWaiters(name []byte) {
	c.changed = true
	if slot := c.countChange(name); c.engine.Blocker.concerns(slot) {
		c.engine.Blocker.touched(slot, c.DB(), name, &c.ready)
	}
}

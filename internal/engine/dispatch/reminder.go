package dispatch

import "time"

// RetryIn follows Block, for a command that the mere passing of time can give something to
// answer. It runs again after a delay, unless a key makes it run before that.
func (c *Call) RetryIn(delay time.Duration) {
	w, blocker := c.client.blockedOn, &c.engine.Blocker
	// Any of its keys will do, and those who have waited longer for that one get their turns first.
	key := w.listings[0].key
	w.stopReminder()
	w.reminder = time.AfterFunc(delay, func() { blocker.serve(readyKeys{key}) })
}

func (w *waiter) stopReminder() {
	if w.reminder != nil {
		w.reminder.Stop()
	}
}

// ChangedForWaiters is ChangedQuietly for bookkeeping that blocked clients must learn of.
func (c *Call) ChangedForWaiters(name []byte) {
	c.changed = true
	if slot := c.countChange(name); c.engine.Blocker.concerns(slot) {
		c.engine.Blocker.touched(slot, c.DB(), name, &c.ready)
	}
}

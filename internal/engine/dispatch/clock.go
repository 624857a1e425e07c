package dispatch

import "time"

// Now returns the time in Unix milliseconds. It stands still during a transaction or
// script, so no key expires halfway through one. It is never earlier than the time of a
// command that held any of the stripes before, unless the system's clock is set back.
func (c *Call) Now() int64 {
	if c.now == 0 {
		c.startClock()
	}
	return c.now
}

func (c *Call) startClock() {
	reading := c.client.beganNanos + int64(c.client.elapsed)
	if uint64(reading-c.engine.latestMillisecond.Load()*int64(time.Millisecond)) >= uint64(time.Millisecond) {
		reading = c.engine.readClock()
	}
	c.setClock(reading)
}

// readClock returns Unix nanoseconds, and outdates each client's reading of an earlier millisecond.
func (e *Engine) readClock() int64 {
	for {
		latest, reading := e.latestMillisecond.Load(), time.Now().UnixNano()
		if now := reading / int64(time.Millisecond); now == latest || e.latestMillisecond.CompareAndSwap(latest, now) {
			return reading
		}
	}
}

func (c *Call) setClock(reading int64) {
	c.instant = reading + c.engine.clockAhead.Load()
	if reading = c.instant; c.state.Role == Replica {
		reading += c.engine.clockSkew.Load()
	}
	c.now = reading / int64(time.Millisecond)
}

// stopClock fixes the time of a transaction or script, in which TIME shows it to the microsecond.
func (c *Call) stopClock() {
	if !c.nested {
		c.setClock(c.engine.readClock())
	}
}

// Passed reports whether a deadline that the command sets is over already, so
// that it deletes instead. On a replica none is: its master says when. Nor is
// any in import-mode, if it can be stored.
func (c *Call) Passed(deadline int64) bool {
	return c.state.Role == Master && deadline <= c.Now() && !c.Replayed() && (deadline <= 0 || !c.settings.ImportMode)
}

// Time returns the time of this node, which stands still as Now does.
func (c *AdminCall) Time() time.Time {
	if c.nested {
		return time.Unix(0, c.instant)
	}
	return c.engine.Now()
}

// Now returns the time by which this node judges deadlines as a master.
func (e *Engine) Now() time.Time { return time.Now().Add(time.Duration(e.clockAhead.Load())) }

// AdvanceClock moves the time that deadlines, idle times and TIME follow, for tests. Timeouts keep to real time.
func (e *Engine) AdvanceClock(d time.Duration) { e.clockAhead.Add(int64(d)) }

// SetClockSkew sets how far the master's wall clock is ahead of this node's, so
// that a replica judges deadlines as its master does.
func (e *Engine) SetClockSkew(skew time.Duration) { e.clockSkew.Store(int64(skew)) }
